"""The ends of attempts that the portal has not acknowledged, one line each, on disk."""

import contextlib
import logging
import os
from io import FileIO
from pathlib import Path

import msgspec

from agent.files import private
from roost.protocol import Ended

log = logging.getLogger(__name__)
SLACK_BYTES = 2**20


def _open(path: Path) -> FileIO:
    return open(path, "a+b", buffering=0, opener=private)


class Journal:
    """A line that was acknowledged may be read again after a crash; a repeat does no harm."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[str, bytes] = {}
        self._file = _open(path)
        self._live_bytes = 0
        self._size = self._file.tell()
        self._torn = self._size > 0
        self._unsynced = False

    def recover(self) -> list[Ended]:
        self._file.seek(0)
        found = {}
        for line in self._file.read().split(b"\n"):
            with contextlib.suppress(ValueError, msgspec.DecodeError):  # a write that was cut off
                report = msgspec.json.decode(line, type=Ended)
                found[report.attempt] = report
                self._lines[report.attempt] = line + b"\n"
        self._live_bytes = sum(map(len, self._lines.values()))
        return list(found.values())

    def __contains__(self, attempt: str) -> bool:
        return attempt in self._lines

    def attempts(self) -> list[str]:
        return list(self._lines)

    def add(self, attempt: str, encoded: bytes) -> None:
        line = encoded + b"\n"
        self._live_bytes += len(line) - len(self._lines.get(attempt, b""))
        self._lines[attempt] = line
        data = b"\n" + line if self._torn else line
        self._size += len(data)
        self._torn = self._unsynced = True
        try:
            self._torn = self._file.write(data) != len(data)
        except OSError as error:
            log.warning("A result is only in memory until the portal has it: %s", error)

    def forget(self, attempts: list[str]) -> None:
        for attempt in attempts:
            self._live_bytes -= len(self._lines.pop(attempt, b""))
        if self._size > 2 * self._live_bytes + SLACK_BYTES:
            self.compact()

    def compact(self) -> None:
        if self._size == self._live_bytes:
            return
        with contextlib.suppress(OSError):
            if self._lines:
                self._rewrite()
            else:
                self._file.truncate(0)
            self._size, self._torn = self._live_bytes, False

    def _rewrite(self) -> None:
        fresh = self._path.with_suffix(".new")
        with open(fresh, "wb", opener=private) as file:
            file.writelines(self._lines.values())
            file.flush()
            os.fsync(file.fileno())
        self._file.close()
        try:
            fresh.replace(self._path)
        finally:
            self._file = _open(self._path)

    def needs_sync(self) -> bool:
        return self._unsynced and bool(self._lines)

    def sync(self) -> None:
        """Any thread may call this."""
        self._unsynced = False
        with contextlib.suppress(OSError), self._path.open("ab") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        self.compact()
        self.sync()
        self._file.close()
