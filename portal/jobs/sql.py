"""Set-based statements for the hot path, where the ORM would cost more than the database."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, TypeVar

from django.db import connection

T = TypeVar("T")
MAX_PARAMETERS = 20_000


def run(statement: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else []


def run_many(statement: str, rows: Sequence[Sequence[Any]]) -> None:
    if not rows:
        return
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # Its own executemany makes a round trip for each row.
            from psycopg2.extras import execute_batch

            with connection.wrap_database_errors:
                execute_batch(cursor.cursor, statement, rows, page_size=500)
        else:
            cursor.executemany(statement, rows)


def insert(table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    names = ", ".join(f'"{column}"' for column in columns)
    run_many(f"INSERT INTO {table} ({names}) VALUES ({marks(columns)})", rows)


def marks(values: Sequence[object]) -> str:
    return ", ".join(["%s"] * len(values))


def chunks(values: Sequence[T], size: int = MAX_PARAMETERS) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))


def moment(value: datetime) -> Any:
    return connection.ops.adapt_datetimefield_value(value)


def for_update() -> str:
    """SQLite's one writer needs no row lock."""
    return " FOR UPDATE" if connection.features.has_select_for_update else ""
