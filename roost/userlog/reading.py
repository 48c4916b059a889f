"""Reads a user log in HTCondor's text format, while it grows."""

import os
import re
from datetime import datetime
from enum import IntEnum
from time import localtime
from typing import NamedTuple

_END = re.compile(rb"^\.\.\.\r?\n", re.M)
# Before version 8.8, HTCondor wrote a date as month/day.
_HEADER = re.compile(
    r"^(\d{3}) \((\d+)\.(-?\d+)\.-?\d+\) (?:(\d{4})-)?(\d\d)[-/](\d\d)[ T](\d\d):(\d\d):(\d\d)\S* ",
    re.M,
)
_PIECE_BYTES = 2**22
UNDELIVERED = "Error from follower on"  # how the event about a missing output starts


class Code(IntEnum):
    SUBMIT = 0
    EXECUTE = 1
    EVICTED = 4
    TERMINATED = 5
    IMAGE_SIZE = 6
    ABORTED = 9
    SUSPENDED = 10
    UNSUSPENDED = 11
    HELD = 12
    RELEASED = 13
    REMOTE_ERROR = 21
    FILE_TRANSFER = 40


class LogEvent(NamedTuple):
    code: int  # a Code, or another of HTCondor's
    batch: int
    proc: int
    time: datetime  # local
    text: str  # the rest of its first line
    lines: list[str]  # those that follow
    raw: str  # all of it, with the closing "..."


class LogReader:
    """Text that is no event is passed over. A log that is cut short is read from its start."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path, self._offset = path, 0

    def read(self) -> list[LogEvent]:
        """The whole events that are new since the last call. Raises OSError."""
        events: list[LogEvent] = []
        with open(self._path, "rb") as file:
            if os.fstat(file.fileno()).st_size < self._offset:
                self._offset = 0
            file.seek(self._offset)
            rest = b""
            while piece := file.read(max(_PIECE_BYTES, len(rest))):
                data = rest + piece
                *blocks, rest = _END.split(data)
                events += filter(None, map(_event, blocks))
                self._offset += len(data) - len(rest)
        return events


def _event(block: bytes) -> LogEvent | None:
    text = block.decode(errors="replace").replace("\r\n", "\n")
    headers = list(_HEADER.finditer(text))
    if not headers:
        return None
    header = headers[-1]  # an earlier one began an event that its writer never finished
    code, batch, proc, year, month, day, hour, minute, second = map(int, header.groups("0"))
    try:
        year = year or localtime().tm_year
        time = datetime(year, month, day, hour, minute, second)  # noqa: DTZ001 - a log has no zone
    except ValueError:
        return None
    first, *lines = text[header.end() :].removesuffix("\n").split("\n")
    return LogEvent(code, batch, proc, time, first, lines, f"{text[header.start() :]}...\n")
