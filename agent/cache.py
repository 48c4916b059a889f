"""The blobs that this machine has fetched. Each is fetched once, and checked before use."""

import asyncio
import contextlib
import hashlib
import os
import shutil
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from agent.files import write_file
from roost.protocol import LARGE_INPUT_BYTES, MAX_CACHE_KEYS, InputFile, cache_key
from roost.transfer import hash_file

SMALL_BYTES = 256 * 2**10
HEAD_BYTES = 4096
# A disk's faults leave no trace on a file's times, so a hash is good for only this long.
TRUSTED_SECONDS = 60
EMPTY = hashlib.sha256().hexdigest()

Download = Callable[[dict[str, int], Callable[[str], Path]], Awaitable[None]]


class Damaged(Exception):
    """A cached blob is gone, or is no longer what its name says."""

    def __init__(self, sha256: str) -> None:
        self.sha256 = sha256


class _Checked(NamedTuple):
    fingerprint: tuple[int, ...]
    at: float


class Cache:
    def __init__(self, folder: Path, limit_bytes: int, download: Download) -> None:
        self._folder, self._limit, self._download = folder, limit_bytes, download
        self._sizes: OrderedDict[str, int] = OrderedDict()  # least recently used first
        self._pins: Counter[str] = Counter()
        self._arriving: dict[str, asyncio.Task[None]] = {}
        self._large_arriving: set[str] = set()
        self._verified: dict[str, _Checked] = {}
        self._checking: dict[str, threading.Lock] = {}
        for path in sorted(folder.iterdir(), key=lambda path: path.stat().st_atime):
            if path.suffix:
                path.unlink()
            else:
                self._sizes[path.name] = path.stat().st_size
        self._total = sum(self._sizes.values())
        self.trim(limit_bytes)

    def pin(self, files: Iterable[InputFile]) -> None:
        """Keep these blobs, or the room for them, until `unpin`."""
        for file in files:
            self._pins[file.sha256] += 1
            if file.sha256 in self._sizes:
                self._sizes.move_to_end(file.sha256)

    def unpin(self, files: Iterable[InputFile]) -> None:
        for file in files:
            self._pins[file.sha256] -= 1
            if not self._pins[file.sha256]:
                del self._pins[file.sha256]
        self.trim(self._limit)

    def lacking(self, files: Iterable[InputFile]) -> dict[str, int]:
        return {f.sha256: f.size for f in files if f.size and f.sha256 not in self._sizes}

    def large_keys(self) -> list[str]:
        """For the portal, which sends a job to where its inputs are. The last used come first."""
        held = (sha for sha, size in reversed(self._sizes.items()) if size >= LARGE_INPUT_BYTES)
        return list(map(cache_key, islice(chain(self._large_arriving, held), MAX_CACHE_KEYS)))

    async def fetch(self, files: Sequence[InputFile]) -> None:
        """Cancelling this leaves the download going, for the other jobs that wait for it."""
        while lacking := self.lacking(files):
            if mine := {sha: size for sha, size in lacking.items() if sha not in self._arriving}:
                task = asyncio.create_task(self._arrive(mine))
                task.add_done_callback(lambda done: done.cancelled() or done.exception())
                self._arriving |= dict.fromkeys(mine, task)
                await asyncio.shield(task)
            else:
                # Another job's download may fail for reasons of its own; then it is our turn.
                await asyncio.wait({self._arriving[sha] for sha in lacking})

    async def _arrive(self, wanted: dict[str, int]) -> None:
        self.trim(self._limit - sum(wanted.values()))
        self._large_arriving |= {sha for sha, size in wanted.items() if size >= LARGE_INPUT_BYTES}
        try:
            await self._download(wanted, self._folder.joinpath)
        finally:
            self._large_arriving -= wanted.keys()
            for sha256, size in wanted.items():
                del self._arriving[sha256]
                try:
                    found = _fingerprint(self._folder / sha256)
                except OSError:
                    with contextlib.suppress(OSError):
                        (self._folder / f"{sha256}.part").unlink()
                else:
                    self._verified[sha256] = _Checked(found, time.monotonic())
                    self._sizes[sha256] = size
                    self._total += size
            self.trim(self._limit)

    def resize(self, limit_bytes: int) -> None:
        self._limit = limit_bytes
        self.trim(limit_bytes)

    def trim(self, size: int) -> None:
        excess, victims = self._total - size, []
        for sha256, its_size in self._sizes.items():
            if excess <= 0:
                break
            if sha256 not in self._pins:
                victims.append(sha256)
                excess -= its_size
        for sha256 in victims:
            self.forget(sha256)

    def forget(self, sha256: str) -> None:
        if sha256 in self._sizes:
            self._total -= self._sizes.pop(sha256)
            self._verified.pop(sha256, None)
            self._checking.pop(sha256, None)
            with contextlib.suppress(OSError):
                (self._folder / sha256).unlink()

    def copy(self, file: InputFile, target: str) -> bytes:
        """Write a copy of a pinned blob, and return its first bytes. Any thread may call this."""
        source = f"{self._folder}/{file.sha256}"
        if file.size <= SMALL_BYTES:
            with _reading(file.sha256):
                content = _checked_content(source, file.sha256)
            write_file(target, content)
            return content[:HEAD_BYTES]
        with _reading(file.sha256), self._checking.setdefault(file.sha256, threading.Lock()):
            fingerprint = self._check(source, file.sha256)
        try:
            shutil.copyfile(source, target)
        finally:
            with _reading(file.sha256):
                if _fingerprint(source) != fingerprint:
                    raise Damaged(file.sha256)
        with open(target, "rb") as copy:
            return copy.read(HEAD_BYTES)

    def _check(self, source: str, sha256: str) -> tuple[int, ...]:
        """Hashes a large blob, unless that was done just now and nothing has touched it since."""
        last = self._verified.get(sha256)
        fresh = last and time.monotonic() - last.at < TRUSTED_SECONDS
        if last and fresh and last.fingerprint == _fingerprint(source):
            return last.fingerprint
        fingerprint = _fingerprint(source)
        if hash_file(Path(source)) != sha256:
            raise Damaged(sha256)
        self._verified[sha256] = _Checked(fingerprint, time.monotonic())
        return fingerprint


@contextlib.contextmanager
def _reading(sha256: str) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise Damaged(sha256) from None


@lru_cache(maxsize=4)  # a batch of short jobs asks for the same few again and again
def _checked_content(source: str, sha256: str) -> bytes:
    if sha256 == EMPTY:
        return b""
    with open(source, "rb") as blob:
        content = blob.read(SMALL_BYTES + 1)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise Damaged(sha256)
    return content


def _fingerprint(path: str | Path) -> tuple[int, ...]:
    found = os.stat(path)
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
