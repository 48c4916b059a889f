"""Writes a zip as it is sent, in memory that does not grow with its size."""

import itertools
import pickle
import re
import stat
import time
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple, cast

from portal.storage import blobs
from portal.storage.store import spool

_ENTRIES_PER_QUERY = 128
_DOS_DIRECTORY = 0x10
# Windows takes a backslash for a separator, "C:" for a drive, and ".. " for "..".
_LEADS_OUT = re.compile(r"\\|(?<=\A.):|(?<![^/])\.\.[. ]*(?![^/])")


class ZipEntry(NamedTuple):
    path: str
    sha256: str | None = None  # None: an empty file, or a directory
    size: int = 0
    executable: bool = False
    is_directory: bool = False
    job: str = ""  # whose result it is, for a refusal


class _Outbox:
    """Where zipfile writes. It cannot seek here, so it puts each checksum after its member."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.write, self.flush = file.write, file.flush

    def take(self) -> Iterator[bytes]:
        self._file.seek(0)
        while chunk := self._file.read(blobs.READ_BYTES):
            yield chunk
        self._file.seek(0)
        self._file.truncate()

    def take_if_full(self) -> Iterable[bytes]:
        return self.take() if self._file.tell() >= blobs.READ_BYTES else ()


class _Index:
    """Stands in for ZipFile.filelist, which would keep an object for every member until the end."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._count = 0

    def append(self, member: zipfile.ZipInfo) -> None:
        pickle.dump(member, self._file)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[zipfile.ZipInfo]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))


def stream(entries: Iterable[ZipEntry]) -> Iterator[bytes]:
    """Members are stored, not compressed: the portal's CPU is scarcer than a lab's network."""
    moment = time.localtime()[:6]
    with spool() as pending, spool() as index:
        outbox = _Outbox(pending)
        with zipfile.ZipFile(cast(IO[bytes], outbox), "w") as archive:
            archive.filelist = cast(list[zipfile.ZipInfo], _Index(index))
            for entry, content in _with_contents(entries):
                member = _member(entry, moment)
                if entry.is_directory:
                    archive.mkdir(member)
                else:
                    with archive.open(member, "w") as target:
                        for chunk in content:
                            target.write(chunk)
                            yield from outbox.take_if_full()
                archive.NameToInfo.clear()
                yield from outbox.take_if_full()
        yield from outbox.take()


def _with_contents(entries: Iterable[ZipEntry]) -> Iterator[tuple[ZipEntry, Iterable[bytes]]]:
    remaining = iter(entries)
    while some := list(itertools.islice(remaining, _ENTRIES_PER_QUERY)):
        rows = blobs.row_contents(entry.sha256 for entry in some if entry.sha256)
        for entry in some:
            sha256 = entry.sha256 or blobs.EMPTY
            yield entry, [rows[sha256]] if sha256 in rows else blobs.chunks(sha256)


def name_of(path: str) -> str:
    """A member's name, which no unpacker can take for a place outside its folder."""
    return _LEADS_OUT.sub("_", "/".join(part for part in path.split("/") if part not in ("", ".")))


def _member(entry: ZipEntry, moment: tuple[int, int, int, int, int, int]) -> zipfile.ZipInfo:
    path = name_of(entry.path)
    member = zipfile.ZipInfo(f"{path}/" if entry.is_directory else path, moment)
    member.create_system = 3  # Unix, or else unpackers ignore the mode
    member.CRC = 0
    if entry.is_directory:
        member.external_attr = (stat.S_IFDIR | 0o755) << 16 | _DOS_DIRECTORY
    else:
        member.external_attr = (stat.S_IFREG | (0o755 if entry.executable else 0o644)) << 16
        member.file_size = entry.size  # tells zipfile when to use zip64
    return member
