"""Where large blobs' bytes live. Nothing else in the portal knows how they are laid out."""

import errno
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO, Protocol

from django.conf import settings
from django.db import OperationalError

from portal.refusals import Refusal

# Left free, so that the database can still record jobs when uploads have filled the disk.
RESERVE_BYTES = 128 * 2**20
_SPOOL_BYTES = 2**20
SHA256 = re.compile(r"[0-9a-f]{64}")


class Unavailable(Refusal):
    """The store did not answer, which says nothing about any blob. Clients try again."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The portal cannot use its file storage just now ({cause}). "
            "Try again, and tell its admin if this goes on.",
            code="storage_unavailable",
            status=503,
        )


class Store(Protocol):
    """Any method may raise Unavailable."""

    def adopt(self, files: Mapping[str, Path]) -> None:
        """Takes over files of `incoming()`, keyed by their hashes. They are durable on return."""

    def open(self, sha256: str) -> BinaryIO:
        """A seekable reader. Raises FileNotFoundError."""

    def exists(self, sha256: str) -> bool: ...

    def list(self) -> Iterator[tuple[str, int]]:
        """Each blob's hash and size, in the order of the hashes."""

    def delete(self, sha256: str) -> None:
        """Safe to repeat."""

    def tidy(self, sha256: str) -> None:
        """Removes what an `adopt` that never ended has left, apart from the blob itself."""


class DiskStore:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, sha256: str) -> Path:
        return self.root / sha256[:2] / sha256

    def adopt(self, files: Mapping[str, Path]) -> None:
        if not files:
            return
        for file in files.values():
            sync_file(file)
        directories = {self.path(sha256).parent for sha256 in files}
        for directory in directories:
            directory.mkdir(exist_ok=True)
        for sha256, file in files.items():
            file.replace(self.path(sha256))
        for directory in (*directories, self.root):
            sync_directory(directory)

    def open(self, sha256: str) -> BinaryIO:
        return self.path(sha256).open("rb")

    def exists(self, sha256: str) -> bool:
        return self.path(sha256).is_file()

    def list(self) -> Iterator[tuple[str, int]]:
        for directory in sorted(self.root.glob("[0-9a-f][0-9a-f]")):
            for path in sorted(directory.glob(f"{directory.name}*")):
                if SHA256.fullmatch(path.name):
                    with suppress(FileNotFoundError):
                        yield path.name, path.stat().st_size

    def delete(self, sha256: str) -> None:
        self.path(sha256).unlink(missing_ok=True)

    def tidy(self, sha256: str) -> None:
        """A rename leaves nothing half done."""


def store() -> Store:
    if settings.ROOST_S3:
        from portal.storage import s3  # needs the extra `production`

        return s3.connected(settings.ROOST_S3)
    return DiskStore(settings.ROOST_BLOBS)


def incoming() -> Path:
    """The directory for content that is still arriving."""
    directory: Path = settings.ROOST_BLOBS / "incoming"
    if not directory.is_dir():
        directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.mkdir(exist_ok=True)
        sync_directory(directory.parent.parent)
    return directory


def spool() -> IO[bytes]:
    """A scratch file, in memory while it is small. The system's /tmp may be memory too."""
    return SpooledTemporaryFile(_SPOOL_BYTES, dir=str(incoming()))


def sync_file(path: Path) -> None:
    with path.open("r+b", buffering=0) as file:
        os.fsync(file.fileno())


def sync_directory(path: Path) -> None:
    if os.name == "nt":  # Windows cannot open a directory, and journals its entries by itself
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_room(size: int, name: str) -> None:
    with reporting_full_disk(name):
        free = shutil.disk_usage(incoming()).free
    if size > free - RESERVE_BYTES:
        raise _full(name)


@contextmanager
def reporting_full_disk(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise _full(name) from error
    except OperationalError as error:
        # SQLite's code, and PostgreSQL's.
        cause = error.__cause__
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "pgcode", None)
        if code not in ("SQLITE_FULL", "53100"):
            raise
        raise _full(name) from error


def _full(name: str) -> Refusal:
    return Refusal(
        f"The portal's disk has no room for {name}. Ask an admin to free some space, "
        "then upload again: what has arrived is kept.",
        code="disk_full",
        status=507,
    )
