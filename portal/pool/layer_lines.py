"""Reads and rewrites single settings in a layer's text, and leaves its other lines as typed.

Only lines outside any `if` count: the others hold on some machines and not on others.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from portal.refusals import Refusal
from roost.submit.findings import shown
from roost.submit.lines import Line, logical_lines

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_ASSIGNMENT = re.compile(rf"({_NAME.pattern})\s*(@?)=(.*)")
_BRANCH = re.compile(r"(if|endif)(\s.*)?", re.I)


class _Assignment(NamedTuple):
    name: str  # in upper case
    value: str
    rows: range  # of the physical lines, from 0
    branch: int | None  # the row of the outermost `if` around it


def values(text: str) -> dict[str, str]:
    """By upper-cased name."""
    return {each.name: each.value for each in _assignments(text) if each.branch is None}


def written(text: str, settings: Mapping[str, str]) -> str:
    """An empty value takes the setting's line away."""
    for name, value in settings.items():
        if not _NAME.fullmatch(name):
            raise Refusal(f"{shown(name)} is not a setting's name, as MAX_JOBS is.", code="invalid")
        if re.search(r"[\r\n]|\\$", value.strip()):
            message = f"The value of {name} must be one line, with no backslash at its end."
            raise Refusal(message, code="invalid")
        text = _written(text, name, value.strip())
    return text


def _written(text: str, name: str, value: str) -> str:
    rows = text.removesuffix("\n").split("\n") if text else []
    same = [each for each in _assignments(text) if each.name == name.upper()]
    plain = [each.rows for each in same if each.branch is None]
    line = f"{name} = {value}"
    if not value:
        gone = {row for each in plain for row in each}
        rows = [row for number, row in enumerate(rows) if number not in gone]
    elif plain:
        rows[plain[-1].start : plain[-1].stop] = [line]
    elif same:  # above the `if`, whose special case then still wins
        rows.insert(same[0].branch or 0, line)
    else:
        statements = [row.strip() for row in rows if not row.lstrip().startswith("#")]
        rows += ["", line] if statements and statements[-1].endswith("\\") else [line]
    return "".join(f"{row}\n" for row in rows)


def _assignments(text: str) -> Iterator[_Assignment]:
    rows, lines = text.split("\n"), logical_lines(text)
    branches: list[int] = []
    for line in lines:
        if branch := _BRANCH.fullmatch(line.text):
            branches = [*branches, line.number - 1] if branch[1].lower() == "if" else branches[:-1]
        elif found := _ASSIGNMENT.fullmatch(line.text):
            value, last = found[3].strip(), line
            if found[2]:
                value, last = _block(f"@{value}", line, lines)
            span = range(line.number - 1, _row_after(last, rows))
            yield _Assignment(found[1].upper(), value, span, branches[0] if branches else None)


def _block(end: str, last: Line, lines: Iterator[Line]) -> tuple[str, Line]:
    texts = []
    for last in lines:
        if last.text == end:
            break
        texts.append(last.text)
    return " ".join(texts), last


def _row_after(line: Line, rows: list[str]) -> int:
    row, left = line.number, len(line.continued)
    while left and row < len(rows):
        left -= not rows[row].lstrip().startswith("#")
        row += 1
    return row
