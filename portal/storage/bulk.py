"""Set-based SQL that both databases run. The ORM takes several times as long for each row."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import connection

T = TypeVar("T")

_ROWS_PER_STATEMENT = 500


def slices(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]


@contextmanager
def with_room(rows: int) -> Iterator[None]:
    """Around transactions of many rows, which outgrow SQLite's cache and its undo log in memory."""
    if rows < _ROWS_PER_STATEMENT or connection.vendor != "sqlite" or connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        cursor.executescript("PRAGMA cache_size = -32000; PRAGMA temp_store = MEMORY")
        try:
            yield
        finally:
            cursor.executescript("PRAGMA cache_size = -2000; PRAGMA temp_store = DEFAULT")


def insert(target: str, rows: Sequence[Sequence[Any]], on_conflict: str = "DO NOTHING") -> None:
    """`target` is "table (column, ...)"."""
    with connection.cursor() as cursor:
        for some in slices(rows, _ROWS_PER_STATEMENT):
            marks = ",".join([f"({_marks(some[0])})"] * len(some))
            cursor.execute(
                f"INSERT INTO {target} VALUES {marks} ON CONFLICT {on_conflict}",
                [value for row in some for value in row],
            )


def select_in(query: str, keys: Sequence[str], *leading: str | int) -> Iterator[tuple[Any, ...]]:
    """Runs a query that ends in "IN" over all the keys."""
    for some in slices(keys, _ROWS_PER_STATEMENT):
        with connection.cursor() as cursor:
            cursor.execute(f"{query} ({_marks(some)})", [*leading, *some])
            rows = cursor.fetchall()
        yield from rows


def change_in(statement: str, keys: Sequence[str], *leading: str) -> int:
    """Runs a statement that ends in "IN" over all the keys, and counts the rows changed."""
    changed = 0
    with connection.cursor() as cursor:
        for some in slices(keys, _ROWS_PER_STATEMENT):
            cursor.execute(f"{statement} ({_marks(some)})", [*leading, *some])
            changed += cursor.rowcount
    return changed


def _marks(values: Sequence[object]) -> str:
    return ",".join(["%s"] * len(values))
