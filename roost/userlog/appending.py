"""Adds events to a log exactly once, though others write to it too and any writer may be killed.

A writer first stores, somewhere safe, its events and the log's `mark`. After a crash it appends
them `again`, and those that the log already has past the mark are left out.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import BinaryIO

from roost import locks

_END = b"\n...\n"
_LONGEST_EVENT = 2**16
_LOCK_SECONDS = 10
_AFTER_AN_EVENT = re.compile(rb"(?<=\n\.\.\.\n)")
_EVENTS_START = re.compile(rb"\d{1,3} ?\Z|\d{3} \((?:[\d.-]*\Z|\d+\.)")


def mark(path: str) -> int:
    """Where the next event will start, at the earliest."""
    try:
        with open(path, "rb") as file:
            return _sound_end(file)[0]
    except FileNotFoundError:
        return 0


def append(path: str, events: Sequence[str], again_from: int | None = None) -> None:
    """`again_from` is the mark, if an earlier try may have written some of them."""
    wanted = [event.encode(errors="replace") for event in events]
    with (
        locks.holding(path, _LOCK_SECONDS, os.O_APPEND, optional=True) as descriptor,
        open(descriptor, "a+b", closefd=False) as file,
    ):
        end, separator = _sound_end(file)
        if end < file.seek(0, os.SEEK_END):
            file.truncate(end)
        if again_from is not None:
            file.seek(again_from if again_from <= end else 0)
            wanted = _missing(wanted, file.read())
        file.write(separator + b"".join(wanted))


def _sound_end(file: BinaryIO) -> tuple[int, bytes]:
    """The size without an event that was cut short; and what closes any other text at the end."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - len(_END)))
    if file.read() in (_END, b""):
        return size, b""
    file.seek(max(0, size - _LONGEST_EVENT))
    rest = file.read(_LONGEST_EVENT).rpartition(_END)[2]
    if rest.endswith(b"\n...\r\n"):  # as HTCondor on Windows ends an event
        return size, b""
    if len(rest) < _LONGEST_EVENT and b"\r\n" not in rest and _EVENTS_START.match(rest):
        return size - len(rest), b""
    return size, _END[1:] if rest.endswith(b"\n") else _END


def _missing(wanted: Sequence[bytes], written: bytes) -> list[bytes]:
    found = Counter(each.removeprefix(_END[1:]) for each in _AFTER_AN_EVENT.split(written))
    missing = []
    for event in wanted:
        found[event] -= 1
        if found[event] < 0:
            missing.append(event)
    return missing
