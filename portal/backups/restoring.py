"""Fills an empty portal from a backup, or from another portal's data folder."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from portal.accounts.models import User
from portal.backups import tables
from portal.backups.blob_files import BlobFolder, put_in_store, stored_in, with_progress
from portal.backups.folder import Backup, explaining_errors
from portal.backups.taking import IDENTITY, SETUP, Copied, copy_files
from portal.data_folder import DataFolder
from portal.refusals import Refusal
from portal.schema import Schema
from portal.storage.models import Upload
from portal.storage.store import store, sync_directory, sync_file


def restore(backup: Backup) -> Copied:
    """The database comes last and in one piece, so after a failure it can simply run again."""
    with explaining_errors(backup.path):
        backup.require_whole()
        with backup.database() as source:
            Schema(source)
            with empty_portal():
                copied = copy_blobs(source, backup.blobs)
                adopt_files(backup.data, IDENTITY + SETUP)
                copy_database(source)
    return copied


@contextmanager
def empty_portal() -> Iterator[None]:
    folder = DataFolder(settings.ROOST_DATA)
    folder.create()
    try:
        lock = filelock.FileLock(folder.path / "portal.lock", mode=0o600).acquire(timeout=0)
    except filelock.Timeout:
        raise Refusal(f"A portal is running on {folder.path}. Stop it first.") from None
    with lock:
        Schema()
        if User._meta.db_table in connection.introspection.table_names() and User.objects.exists():
            raise Refusal(f"This portal has users already, and nothing is overwritten. {_advice()}")
        if connection.vendor == "postgresql" and _has_other_sessions():
            raise Refusal(
                "Other programs are connected to this database. Stop the portal's services first."
            )
        try:
            yield
        finally:
            give_to_owner(folder.path, folder.path)
            if not settings.ROOST_BLOBS.is_relative_to(folder.path):
                give_to_owner(settings.ROOST_BLOBS, settings.ROOST_BLOBS)


def give_to_owner(path: Path, of: Path) -> None:
    """Root may be the only account that can read the source, and the portal runs as another."""
    if sys.platform == "win32" or os.geteuid() != 0 or not path.exists():
        return
    if (owner := of.stat()).st_uid != 0:
        os.lchown(path, owner.st_uid, owner.st_gid)
        for directory, folders, files in os.walk(path):
            for each in (Path(directory, name) for name in folders + files):
                if each.lstat().st_uid == 0:
                    os.lchown(each, owner.st_uid, owner.st_gid)


def _advice() -> str:
    if connection.vendor == "sqlite":
        return f"Set ROOST_DATA to a new folder, in place of {settings.ROOST_DATA}."
    return "Set ROOST_DATABASE_URL to a new, empty database."


def _has_other_sessions() -> bool:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() "
            "AND usename = current_user AND pid <> pg_backend_pid()"
        )
        return cursor.fetchone() is not None


def copy_blobs(source: BaseDatabaseWrapper, blobs: BlobFolder) -> Copied:
    """Those that the source's rows name, and the store does not have yet."""
    copied = Copied()
    for sha256, size in with_progress(stored_in(source)):
        if store().exists(sha256):
            continue
        if put_in_store(sha256, blobs.open):
            copied.files += 1
            copied.bytes += size
        else:
            copied.lacking.append(sha256)
    return copied


def adopt_files(source: DataFolder, names: tuple[str, ...]) -> None:
    folder = DataFolder(settings.ROOST_DATA)
    copy_files(source, folder, names)
    for name in names:
        if (folder.path / name).exists():
            sync_file(folder.path / name)
    sync_directory(folder.path)


def copy_database(source: BaseDatabaseWrapper) -> None:
    """Into tables of the source's version, which are then upgraded like any others."""
    written = Schema(source)
    if not set(written.applied).issuperset(Schema().applied):
        _drop_tables()
    Schema().migrate(written.applied)
    with transaction.atomic():
        tables.copy(written.models(), source, connections[DEFAULT_DB_ALIAS])
    Schema().migrate()
    Upload.objects.all().delete()  # their bytes stayed behind, so they start again
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("ANALYZE")  # until then it plans every query as if for empty tables


def _drop_tables() -> None:
    cascade = " CASCADE" if connection.vendor == "postgresql" else ""
    models = Schema().models(with_record=True)
    with connection.schema_editor() as editor:
        for model in models:
            editor.execute(f'DROP TABLE "{model._meta.db_table}"{cascade}')
