"""Remembers large files' hashes, so that an unchanged file is not read again."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
import platformdirs

MIN_BYTES = 64 * 2**10  # a smaller file is hashed about as fast as it is looked up
MAX_FILES = 50_000
# File times are coarse: a file written this recently could change again and keep its time.
SETTLING_SECONDS = 2.0

_Stamp = tuple[int, int, int, str]


class HashCache:
    """Only a shortcut: a cache that cannot be read or written is passed over."""

    def __init__(self) -> None:
        self._path = platformdirs.user_cache_path("roost", appauthor=False) / "hashes.msgpack"
        self._loaded: dict[bytes, tuple[_Stamp, str]] | None = None
        self._changed = False
        self._settled = time.time() - SETTLING_SECONDS

    @property
    def _known(self) -> dict[bytes, tuple[_Stamp, str]]:
        if self._loaded is None:
            try:
                content = self._path.read_bytes()
                self._loaded = msgspec.msgpack.decode(content, type=dict[bytes, tuple[_Stamp, str]])
            except (OSError, ValueError, msgspec.DecodeError):
                self._loaded = {}
        return self._loaded

    def get(self, path: Path, info: os.stat_result) -> str | None:
        if info.st_size < MIN_BYTES:
            return None
        stamp, sha256 = self._known.get(_key(path), (None, None))
        return sha256 if stamp == _stamp(info) else None

    def put(self, path: Path, info: os.stat_result, sha256: str) -> None:
        """`info` is from before the file was read, so a change during the reading shows later."""
        if info.st_size >= MIN_BYTES and max(info.st_mtime, info.st_ctime) < self._settled:
            self._known.pop(_key(path), None)
            self._known[_key(path)] = _stamp(info), sha256
            self._changed = True

    def forget(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._known.pop(_key(path), None)
        self._changed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._changed:
            return
        newest = dict(list(self._known.items())[-MAX_FILES:])
        draft = self._path.with_suffix(f".{os.urandom(8).hex()}")
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(msgspec.msgpack.encode(newest))
                draft.replace(self._path)
            finally:
                draft.unlink(missing_ok=True)


def _key(path: Path) -> bytes:
    return os.fsencode(os.path.abspath(path))


def _stamp(info: os.stat_result) -> _Stamp:
    # An inode's number may have 128 bits on Windows.
    return info.st_size, info.st_mtime_ns, info.st_ctime_ns, str(info.st_ino)
