"""Reads every byte of a portal or of a backup, and says what is wrong."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from portal import db
from portal.backups.blob_files import BlobFolder, put_in_store, stored_in, with_progress
from portal.backups.folder import Backup, BackupFolder, explaining_errors
from portal.jobs import invariants
from portal.space import damage
from portal.storage import blobs, integrity
from portal.storage.models import Blob, FolderEntry

_PAGE = 200
_USES_NAMED = 3


@dataclass
class Verdict:
    checked: int = 0
    repaired: int = 0
    faults: list[str] = field(default_factory=list)


def of_backup(backup: Backup) -> Verdict:
    verdict = Verdict()
    with explaining_errors(backup.path):
        backup.require_whole()
        with backup.database() as database:
            verdict.faults += _structure(database)
            for sha256, is_sound in _rows(database):
                verdict.checked += 1
                if not is_sound:
                    verdict.faults.append(f"The blob {sha256} is corrupt in the database.")
            for sha256, _ in with_progress(stored_in(database)):
                verdict.checked += 1
                if not backup.blobs.is_sound(sha256):
                    verdict.faults.append(f"{backup.blobs.path(sha256)} is corrupt or missing.")
    return verdict


def of_portal(spare: Path | None) -> Verdict:
    """`spare` is a backup, a folder of them or a data folder, with copies to repair from."""
    database = connections[DEFAULT_DB_ALIAS]
    copies = _Copies(spare.expanduser().resolve()) if spare else None
    verdict = Verdict(faults=[*_structure(database), *invariants.check(), *_entries()])

    def examine(sha256: str) -> None:
        if not (problem := integrity.check(sha256)):
            return
        if copies and copies.put_back(sha256) and not integrity.check(sha256):
            verdict.repaired += 1
        else:
            uses = damage.uses(sha256)
            named = "; ".join(uses[:_USES_NAMED]) + "; and more" * (len(uses) > _USES_NAMED)
            verdict.faults.append(f"The blob {sha256} is {problem}{named and f': {named}'}.")

    for sha256, is_sound in _rows(database):
        verdict.checked += 1
        if not is_sound:
            examine(sha256)
    for sha256, _ in with_progress(stored_in(database)):
        verdict.checked += 1
        examine(sha256)
    return verdict


def _structure(database: BaseDatabaseWrapper) -> list[str]:
    """PostgreSQL checks its pages as it reads them."""
    if database.vendor != "sqlite":
        return []
    with database.cursor() as cursor:
        cursor.execute("PRAGMA integrity_check")
        return [f"The database is damaged: {said}" for (said,) in cursor.fetchall() if said != "ok"]


def _entries() -> Iterator[str]:
    with db.snapshot():
        files = FolderEntry.objects.filter(folder__complete=True).exclude(blob=None)
        for entry in files.exclude(blob__in=Blob.objects.all()).exclude(blob=blobs.EMPTY):
            yield f"The file {entry.path!r} of folder {entry.folder_id} has no blob."


def _rows(database: BaseDatabaseWrapper) -> Iterator[tuple[str, bool]]:
    """Each blob that is a row, and whether it is what its hash says."""
    after = ""
    while True:
        with database.cursor() as cursor:
            cursor.execute(
                "SELECT sha256, data FROM storage_blob WHERE data IS NOT NULL AND sha256 > %s "
                "ORDER BY sha256 LIMIT %s",
                [after, _PAGE],
            )
            page = cursor.fetchall()
        if not page:
            return
        yield from ((sha256, hashlib.sha256(data).hexdigest() == sha256) for sha256, data in page)
        after = page[-1][0]


class _Copies:
    def __init__(self, path: Path) -> None:
        self._backups = BackupFolder(path).backups()
        self._files = BlobFolder(path / "blobs")
        if not self._files.root.is_dir():
            self._backups = [Backup.find(path)]
            self._files = self._backups[0].blobs

    def put_back(self, sha256: str) -> bool:
        if Blob.objects.filter(pk=sha256, data=None).exists():
            with explaining_errors(self._files.root):
                return put_in_store(sha256, self._files.open)
        for backup in reversed(self._backups):
            with backup.database() as database, database.cursor() as cursor:
                cursor.execute("SELECT data FROM storage_blob WHERE sha256 = %s", [sha256])
                data = (cursor.fetchone() or [None])[0]
            if data is not None and hashlib.sha256(data).hexdigest() == sha256:
                return Blob.objects.filter(pk=sha256).update(data=data) > 0
        return False
