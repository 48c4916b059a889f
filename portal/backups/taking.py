"""Takes a backup while the portal runs."""

import logging
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections, transaction

from portal import db
from portal.backups import sqlite_files, tables
from portal.backups.blob_files import stored_in, with_progress
from portal.backups.folder import Backup, BackupFolder, explaining_errors
from portal.data_folder import DataFolder
from portal.refusals import Refusal
from portal.schema import Schema
from portal.storage.locks import collection_paused
from portal.storage.store import store

log = logging.getLogger(__name__)

# What makes a portal this portal, beside its database. The rest is made again when needed.
IDENTITY = ("secret_key", "authority.json")
SETUP = ("address", "other_addresses", "announced_addresses", "serves_own_ca", "agent.conf")
KEPT_BEFORE_UPGRADES = 3


@dataclass
class Copied:
    files: int = 0
    bytes: int = 0
    lacking: list[str] = field(default_factory=list)  # damaged or missing at the source


def take(path: Path, keep: int | None) -> tuple[Backup, Copied]:
    folder, copied = BackupFolder(path.expanduser().resolve()), Copied()
    with explaining_errors(folder.path), folder.writing():
        with collection_paused():
            begun = _begin(folder)
            with begun.database() as database:
                for sha256, size in with_progress(stored_in(database)):
                    if folder.blobs.has(sha256, size):
                        continue
                    if folder.blobs.take(sha256, store().open):
                        copied.files += 1
                        copied.bytes += size
                    else:
                        copied.lacking.append(sha256)
        folder.blobs.sync()
        backup = folder.finish(begun)
        if keep:
            folder.prune(keep)
    return backup, copied


def take_before_upgrade(schema: Schema) -> None:
    """Leaves the blobs out, since no migration touches them."""
    if schema.is_current or not schema.applied:
        return
    folder = BackupFolder(settings.ROOST_DATA / "backups")
    try:
        with explaining_errors(folder.path), folder.writing():
            backup = folder.finish(_begin(folder))
            folder.prune(KEPT_BEFORE_UPGRADES)
    except Refusal as refusal:
        raise Refusal(
            f"The database was not upgraded, because it could not be backed up. {refusal.message}\n"
            'If you have a backup of your own, run "roost manage migrate --no-backup".'
        ) from None
    log.info("Upgrading the database. It is backed up in %s.", backup.path)


def _begin(folder: BackupFolder) -> Backup:
    begun = folder.begin()
    _copy_database(begun.data.database)
    copy_files(DataFolder(settings.ROOST_DATA), begun.data, IDENTITY + SETUP)
    return begun


def copy_files(source: DataFolder, target: DataFolder, names: tuple[str, ...]) -> None:
    for name in names:
        if (source.path / name).is_file():
            (target.path / name).touch(0o600)
            shutil.copyfile(source.path / name, target.path / name)


def _copy_database(to: Path) -> None:
    """As of one moment. No writer waits for it."""
    source = connections[DEFAULT_DB_ALIAS]
    if source.vendor == "sqlite":
        with source.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(to)])
        return
    with db.snapshot(), sqlite_files.opened(to, "new") as target:
        models = Schema().models(with_record=True)
        # Not by migrations: one that converts data would reach for the portal's own database.
        with target.schema_editor() as editor:
            for model in models:
                if not model._meta.auto_created:
                    editor.create_model(model)
        with transaction.atomic(target.alias):
            tables.copy(models, source, target)
