"""A backup folder: numbered backups of the database, and one copy of each blob that they name."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import filelock
import msgspec
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import timezone

import roost
from portal.backups import sqlite_files
from portal.backups.blob_files import BlobFolder, stored_in
from portal.data_folder import DataFolder
from portal.refusals import Refusal
from portal.storage.store import sync_directory, sync_file

FORMAT = 1
_LABEL = "backup.json"
_MARK = "roost-backups.lock"
_UNFINISHED = "unfinished"
_NAME = re.compile(r"(\d+)-\d{4}-\d\d-\d\dT\d{6}Z")


class Label(msgspec.Struct):
    format: int
    version: str
    made: datetime
    files: dict[str, str]  # name -> SHA-256


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal(f"Cannot use {error.filename or path}: {error.strerror or error}.") from None


@dataclass(frozen=True)
class Backup:
    path: Path

    @classmethod
    def find(cls, path: Path) -> Self:
        """The backup at `path`, or the newest one in it."""
        path = path.expanduser().resolve()
        if (path / _LABEL).is_file():
            return cls(path)
        if found := BackupFolder(path).backups():
            return cls(found[-1].path)
        raise Refusal(f'{path} holds no backup. Name a folder that "roost manage backup" wrote.')

    @property
    def data(self) -> DataFolder:
        """It is laid out like one."""
        return DataFolder(self.path)

    @property
    def blobs(self) -> BlobFolder:
        return BackupFolder(self.path.parent).blobs

    @contextmanager
    def database(self) -> Iterator[BaseDatabaseWrapper]:
        with sqlite_files.opened(self.data.database, "backup") as database:
            yield database

    def require_whole(self) -> None:
        """Apart from its blobs."""
        try:
            label = msgspec.json.decode((self.path / _LABEL).read_bytes(), type=Label)
        except (msgspec.DecodeError, ValueError):
            raise self._damaged(_LABEL) from None
        if label.format > FORMAT:
            raise Refusal(f"Roost {label.version} made this backup. Upgrade Roost to use it.")
        for name, sha256 in label.files.items():
            if not (self.path / name).is_file() or _sha256(self.path / name) != sha256:
                raise self._damaged(name)

    def _damaged(self, name: str) -> Refusal:
        return Refusal(f"{self.path / name} is damaged or missing. Use another backup.")


@dataclass(frozen=True)
class BackupFolder:
    path: Path

    @property
    def blobs(self) -> BlobFolder:
        return BlobFolder(self.path / "blobs")

    def backups(self) -> list[Backup]:
        """Oldest first, by number: a wrong clock must not decide which are kept."""
        named = (_NAME.fullmatch(each.name) for each in self.path.glob("*"))
        ordered = sorted((int(match[1]), match[0]) for match in named if match)
        return [Backup(self.path / name) for _, name in ordered]

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Pruning deletes under blobs/, which in a data folder would be the portal's own.
        names = {each.name for each in self.path.iterdir()} - {"lost+found"}
        if names and _MARK not in names and not self.backups():
            raise Refusal(f"{self.path} holds other files. Name an empty folder for backups.")
        (self.path / _MARK).touch(0o600)
        try:
            lock = filelock.FileLock(self.path / f"{_MARK}.held", mode=0o600).acquire(timeout=0)
        except filelock.Timeout:
            raise Refusal(f"Another backup into {self.path} is under way.") from None
        with lock:
            try:
                yield
            finally:
                self._drop_unfinished()

    def begin(self) -> Backup:
        self._drop_unfinished()
        (self.path / _UNFINISHED).mkdir(mode=0o700)
        return Backup(self.path / _UNFINISHED)

    def finish(self, begun: Backup) -> Backup:
        """Only now does it count as a backup."""
        files = {each.name: _sha256(each) for each in begun.path.iterdir()}
        label = Label(FORMAT, roost.__version__, timezone.now(), files)
        (begun.path / _LABEL).write_bytes(msgspec.json.format(msgspec.json.encode(label)))
        for file in begun.path.iterdir():
            file.chmod(0o600)
            sync_file(file)
        sync_directory(begun.path)
        last = max((int(each.path.name.partition("-")[0]) for each in self.backups()), default=0)
        done = begun.path.rename(self.path / f"{last + 1:04}-{label.made:%Y-%m-%dT%H%M%SZ}")
        sync_directory(self.path)
        return Backup(done)

    def prune(self, keep: int) -> None:
        for old in self.backups()[:-keep]:
            old.path.rename(self.path / _UNFINISHED)  # half of one must not pass for a backup
            self._drop_unfinished()
        with ExitStack() as stack:
            kept = [stack.enter_context(each.database()) for each in self.backups()]
            self.blobs.keep_only(
                lambda prefix: {sha256 for each in kept for sha256, _ in stored_in(each, prefix)}
            )

    def _drop_unfinished(self) -> None:
        shutil.rmtree(self.path / _UNFINISHED, ignore_errors=True)
