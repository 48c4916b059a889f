"""The logical lines of a description or a configuration file."""

import io
import json
from collections.abc import Iterator
from typing import NamedTuple

UNDECODABLE = "\ufffd"


class Line(NamedTuple):
    number: int  # of the first physical line
    text: str
    continued: tuple[str, ...] = ()  # the physical lines that a backslash joined to the first


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 as text. Other bytes become UNDECODABLE, harmless in a comment."""
    return data.decode(json.detect_encoding(data), "replace")


def physical_lines(text: str) -> Iterator[str]:
    # str.splitlines() would also split at form feeds and Unicode's separators.
    return map(str.strip, io.StringIO(text.removeprefix("\ufeff"), newline=None))


def logical_lines(text: str, first_line: int = 1) -> Iterator[Line]:
    """Trimmed and joined at trailing backslashes, without comments and blank lines."""
    first, pieces = 0, list[str]()
    for number, line in enumerate(physical_lines(text), first_line):
        if line.startswith("#") or not (line or pieces):
            continue
        if not pieces:
            first = number
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield from _joined(first, pieces)
            pieces = []
    yield from _joined(first, pieces)


def _joined(number: int, pieces: list[str]) -> Iterator[Line]:
    if text := "".join(pieces).strip():
        yield Line(number, text, tuple(pieces[1:]))
