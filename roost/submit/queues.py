"""The queue statement: its count, its variables and its list of items."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from . import limits
from .findings import Mistake, shown
from .lines import Line
from .macro_functions import number
from .reader import check_readable
from .values import Items

_KEYWORD = re.compile(r"(?<![^\s,])(in|from|matching)(?![^\s(\[])", re.I)
_VARIABLE = re.compile(r"[A-Za-z_][\w.]*")
_KIND = re.compile(r"(files|dirs|any)(?![^\s(\[])", re.I)
# A copy of a sheet is named like "Sheet1 (2)".
TABLE_OPTIONS = re.compile(r'(?:"[^"]*+"|\([^()]*+\)|[^()])*+')
_TABLE = re.compile(rf"table(?:\(({TABLE_OPTIONS.pattern})\)\s*|\s+|(?=\[))(?=\S)", re.I)
_SLICE = re.compile(r"\[([-+:\d\s]*)\](?![^\s(])")
_FIELD_SEPARATOR = re.compile(r"[ \t]*,[ \t]*|[ \t]+")
_UNIT_SEPARATOR = "\x1f"


class Statement(NamedTuple):
    per_row: int
    keyword: str = ""  # in, from, matching or table
    names: tuple[str, ...] = ()
    options: str = ""  # files or dirs; or what stands in table(...)
    selection: slice = slice(None)
    target: str = ""  # a file or a command, unless the items stand in the description
    lines: list[str] | None = None


def parse(text: str, following: Iterator[Line]) -> Statement:
    """`text` is what follows the word queue, with its macros expanded."""
    keyword = _KEYWORD.search(text)
    if not keyword:
        return Statement(_count(text))
    per_row, names = _count_and_names(text[: keyword.start()])
    word, options, rest = keyword[1].lower(), "", text[keyword.end() :].strip()
    if word == "matching" and (match := _KIND.match(rest)):
        options, rest = match[1].lower(), rest[match.end() :].strip()
    selection, rest = _sliced(rest, slice(None))
    if word == "from" and (match := _TABLE.match(rest)):
        word, options = "table", match[1] or ""
        selection, rest = _sliced(rest[match.end() :], selection)
    if not rest:
        raise Mistake("queue", f'Nothing follows "{keyword[1]}". Give the items, or a file.')
    statement = Statement(per_row, word, names, options, selection)
    if rest.startswith("("):
        return statement._replace(lines=_enclosed(rest[1:], following))
    if word in ("in", "matching"):
        return statement._replace(lines=[rest])
    return statement._replace(target=rest)


def _count(text: str) -> int:
    value = number(text) if text.strip() else 1
    if value is None:
        hint = "A comment needs a line of its own." if "#" in text else 'Write it like "queue 10".'
        raise Mistake("queue", f"{shown(text.strip())} is not a number of jobs. {hint}")
    if value < 0:
        raise Mistake("queue", f"The number of jobs is {int(value)}; it cannot be negative.")
    return int(value)


def _count_and_names(text: str) -> tuple[int, tuple[str, ...]]:
    names: list[str] = []
    end = len(text)
    for word in reversed(list(re.finditer(r"[^\s,]+", text))):
        if not _VARIABLE.fullmatch(word[0]):
            break
        names.append(word[0])
        end = word.start()
    if len({name.lower() for name in names}) < len(names):
        raise Mistake("queue", "A variable is named twice.")
    return _count(text[:end].rstrip(", \t")), tuple(reversed(names))


def _sliced(text: str, otherwise: slice) -> tuple[slice, str]:
    """The slice with which the text starts, and the rest."""
    match = _SLICE.match(text)
    return (_slice(match[1]), text[match.end() :].strip()) if match else (otherwise, text)


def _slice(text: str) -> slice:
    bounds = [each.strip() for each in text.split(":")]
    if len(bounds) > 3 or not all(re.fullmatch(r"([-+]?\d{1,18})?", each) for each in bounds):
        raise Mistake("queue", f"{shown(f'[{text}]')} is not a slice like [start:end:step].")
    start, end, step = (int(each) if each else None for each in [*bounds, "", ""][:3])
    if step is not None and step < 1:
        raise Mistake("queue", "A slice's step must be at least 1.")
    return slice(start, end, step)


def _enclosed(first: str, following: Iterator[Line]) -> list[str]:
    if first.endswith(")"):
        return [first[:-1].strip()]
    lines = [first.strip()]
    for line in following:
        if line.text.startswith(")"):
            return lines
        check_readable(line.text)
        lines.append(line.text)
    raise Mistake("queue", 'The list of items is never closed. Put ")" on a line of its own.')


def words(lines: list[str]) -> list[str]:
    return [word for line in lines for word in re.findall(r"[^, \t\n]+", line)]


def split_rows(rows: list[str], names: tuple[str, ...], *, literal: bool = False) -> Items:
    """Each row shared out among the variables, of which the last takes the rest."""
    check_size(len(rows), len(names))
    if len(names) < 2:
        return Items(list(names or ["Item"]), [rows], len(rows), literal=literal)
    columns: list[list[str]] = [[] for _ in names]
    for row in rows:
        if _UNIT_SEPARATOR in row:
            fields = [each.strip() for each in row.split(_UNIT_SEPARATOR, len(names) - 1)]
        else:
            fields = _FIELD_SEPARATOR.split(row, len(names) - 1)
        for position, column in enumerate(columns):
            column.append(fields[position] if position < len(fields) else "")
    return Items(list(names), columns, len(rows), literal=literal)


def check_size(rows: int, columns: int) -> None:
    if rows > limits.ITEMS or rows * columns > limits.CELLS:
        raise limits.TooLarge(
            f"A list or table may have at most {limits.ITEMS:,} rows and {limits.CELLS:,} values. "
            f"Split it into several batches."
        )


def select(items: Items, selection: slice) -> Items:
    chosen = range(items.rows)[selection]
    columns = [column[selection] for column in items.columns]
    return replace(
        items, columns=columns, rows=len(chosen), first_index=chosen.start, stride=chosen.step
    )
