"""Tables for people, whose columns grow to fit their cells."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Generic, NamedTuple, TypeVar

from roost.classad import Ad

from .flags import Arguments
from .spelling import bare

T = TypeVar("T")
WIDE = {"w|ide:": "Do not cut lines to the terminal's width. -wide:N cuts them at N."}
_ROWS_FOR_WIDTHS = 10_000


class Column(NamedTuple, Generic[T]):
    heading: str  # as wide as the column is at least
    cell: Callable[[T], object]
    right: bool = False


def text(name: str) -> Callable[[Ad], str]:
    return lambda ad: bare(ad.evaluate(name))


def number(ad: Ad, name: str) -> float:
    value = ad.evaluate(name)
    return value if isinstance(value, int | float) else 0


def string(ad: Ad, name: str) -> str:
    value = ad.evaluate(name)
    return value if isinstance(value, str) else ""


def lines(columns: Sequence[Column[T]], rows: Iterable[T], gap: bool = False) -> Iterator[str]:
    """The first rows decide the widths. With `gap`, a blank line follows the headings."""
    cells = ([str(each.cell(row)).replace("\n", " ") for each in columns] for row in rows)
    headings, first = [each.heading for each in columns], list(islice(cells, _ROWS_FOR_WIDTHS))
    widths = [max(map(len, column)) for column in zip(headings, *first, strict=True)]
    if not columns[-1].right:
        widths[-1] = 0
    sides = (">" if column.right else "<" for column in columns)
    layout = " ".join(
        f"{{:{side}{width or ''}}}" for side, width in zip(sides, widths, strict=True)
    )
    yield layout.format(*headings) + "\n" + "\n" * gap
    yield from (layout.format(*row) + "\n" for row in chain(first, cells))


def fitted(table: Iterable[str], arguments: Arguments) -> Iterable[str]:
    wide = arguments.last("wide")
    if wide and wide.modifiers.isdecimal() and int(wide.modifiers):
        width = int(wide.modifiers)
    elif not wide and sys.stdout.isatty():
        width = shutil.get_terminal_size().columns
    else:
        return table
    return (line if len(line) <= width else line[: width - 1] + "\n" for line in table)
