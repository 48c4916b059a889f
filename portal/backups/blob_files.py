"""Blobs on their way between the portal's store and a plain folder. Every copy is hashed."""

import hashlib
import logging
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from django.db.backends.base.base import BaseDatabaseWrapper

from portal.storage.store import incoming, store, sync_directory, sync_file

log = logging.getLogger(__name__)
_READ_BYTES = 2**20
_PAGE = 1000
_PROGRESS_SECONDS = 10

Opener = Callable[[str], BinaryIO]


def stored_in(database: BaseDatabaseWrapper, prefix: str = "") -> Iterator[tuple[str, int]]:
    """The hash and size of each blob that is not a row."""
    after = prefix
    while True:
        with database.cursor() as cursor:
            cursor.execute(
                "SELECT sha256, size FROM storage_blob WHERE data IS NULL AND sha256 > %s "
                "AND sha256 < %s ORDER BY sha256 LIMIT %s",
                [after, f"{prefix}g", _PAGE],
            )
            page = cursor.fetchall()
        if not page:
            return
        yield from page
        after = page[-1][0]


def with_progress(blobs: Iterator[tuple[str, int]]) -> Iterator[tuple[str, int]]:
    told = time.monotonic()
    for blob in blobs:
        if time.monotonic() - told > _PROGRESS_SECONDS:
            told = time.monotonic()
            # They come in the order of their hashes, which are spread evenly.
            log.info("About %d%% of the files are done.", int(blob[0][:4], 16) * 100 // 2**16)
        yield blob


def _copy(sha256: str, source: Opener, to: Path) -> bool:
    """False, with nothing written, if the source lacks these very bytes."""
    digest = hashlib.sha256()
    is_whole = False
    try:
        try:
            original = source(sha256)
        except FileNotFoundError:
            return False
        to.touch(0o600)
        with original, to.open("wb") as file:
            while chunk := original.read(_READ_BYTES):
                digest.update(chunk)
                file.write(chunk)
        is_whole = digest.hexdigest() == sha256
        return is_whole
    finally:
        if not is_whole:
            to.unlink(missing_ok=True)


def put_in_store(sha256: str, source: Opener) -> bool:
    arriving = incoming() / f"restore-{secrets.token_hex(8)}"
    if is_whole := _copy(sha256, source, arriving):
        store().adopt({sha256: arriving})
    return is_whole


@dataclass(frozen=True)
class BlobFolder:
    """Laid out as the store on a disk is, so either can stand in for the other."""

    root: Path

    def path(self, sha256: str) -> Path:
        return self.root / sha256[:2] / sha256

    def open(self, sha256: str) -> BinaryIO:
        return self.path(sha256).open("rb")

    def has(self, sha256: str, size: int) -> bool:
        return self.path(sha256).is_file() and self.path(sha256).stat().st_size == size

    def is_sound(self, sha256: str) -> bool:
        if not self.path(sha256).is_file():
            return False
        with self.path(sha256).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == sha256

    def take(self, sha256: str, source: Opener) -> bool:
        self.root.mkdir(mode=0o700, exist_ok=True)
        arriving = self.root / "arriving"
        if is_whole := _copy(sha256, source, arriving):
            sync_file(arriving)
            self.path(sha256).parent.mkdir(exist_ok=True)
            arriving.replace(self.path(sha256))
        return is_whole

    def sync(self) -> None:
        if self.root.is_dir():
            for directory in (*self.root.glob("??"), self.root):
                sync_directory(directory)

    def keep_only(self, named: Callable[[str], set[str]]) -> None:
        """`named` gives the wanted hashes that begin with two digits."""
        for directory in self.root.glob("??"):
            wanted = named(directory.name)
            for file in directory.iterdir():
                if file.name not in wanted:
                    file.unlink()
