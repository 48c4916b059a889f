"""Prints. A script gets text exactly as it is, and a terminal gets none that could steer it."""

import sys
import time
from collections.abc import Iterable
from itertools import islice
from typing import TextIO

from roost.terminal import inert

_PIECES_PER_WRITE = 500


class Failure(Exception):
    """Ends the command with this text on standard error, and exit code 1."""


def write(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    stream.write(inert(text) if stream.isatty() else text)


def write_all(pieces: Iterable[str]) -> None:
    remaining = iter(pieces)
    while some := list(islice(remaining, _PIECES_PER_WRITE)):
        write("".join(some))


def say(line: str = "") -> None:
    write(line + "\n")


def complain(line: str) -> None:
    sys.stdout.flush()
    write(line + "\n", sys.stderr)


def date(seconds: float) -> str:
    """As in " 3/7  09:05"."""
    moment = time.localtime(seconds)
    return f"{moment.tm_mon:2}/{moment.tm_mday:<2} {moment.tm_hour:02}:{moment.tm_min:02}"


def duration(seconds: float) -> str:
    """As in "1+02:03:04"."""
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24}+{hours % 24:02}:{minute:02}:{second:02}"
