"""Copies every row from one database to another, between SQLite and PostgreSQL in any direction."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from django.db import DataError
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import AutoField, DateTimeField, Model

from portal.refusals import Refusal

_ROWS = 200
_STATEMENT_BYTES = 4 * 2**20

Row = Sequence[Any]


def copy(
    models: Iterable[type[Model]], source: BaseDatabaseWrapper, target: BaseDatabaseWrapper
) -> None:
    """Replaces the target's rows. The caller holds a transaction on each side."""
    for model in models:
        table = model._meta.db_table
        try:
            _insert(model, _rows(model, source), target)
        except (DataError, ValueError) as error:  # SQLite takes overlong text, and NUL
            cause = str(error).strip()
            raise Refusal(f"The database refuses a value of the table {table}: {cause}") from None
        if isinstance(model._meta.pk, AutoField) and (key := model._meta.pk.column):
            _continue_numbers(target, table, key, _last_number(source, table, key))


def _columns(model: type[Model]) -> str:
    return ", ".join(f'"{field.column}"' for field in model._meta.local_concrete_fields)


def _rows(model: type[Model], source: BaseDatabaseWrapper) -> Iterator[Row]:
    with source.chunked_cursor() as cursor:
        cursor.execute(f'SELECT {_columns(model)} FROM "{model._meta.db_table}"')
        while some := cursor.fetchmany(_ROWS):
            yield from some


def _insert(model: type[Model], rows: Iterator[Row], target: BaseDatabaseWrapper) -> None:
    fields, table = model._meta.local_concrete_fields, model._meta.db_table
    times = [index for index, field in enumerate(fields) if isinstance(field, DateTimeField)]
    marks = f"({','.join(['%s'] * len(fields))})"

    def adapted(row: Row) -> list[Any]:
        values = list(row)
        for index in times:
            values[index] = target.ops.adapt_datetimefield_value(_aware(values[index]))
        return values

    with target.cursor() as cursor:
        cursor.execute(f'DELETE FROM "{table}"')
        for some in _statements(rows):
            cursor.execute(
                f'INSERT INTO "{table}" ({_columns(model)}) VALUES {",".join([marks] * len(some))}',
                [value for row in some for value in adapted(row)],
            )


def _aware(time: datetime | None) -> datetime | None:
    """SQLite's times are in UTC, and do not say so."""
    return time and time.replace(tzinfo=time.tzinfo or UTC)


def _statements(rows: Iterator[Row]) -> Iterator[list[Row]]:
    some: list[Row] = []
    size = 0
    for row in rows:
        some.append(row)
        size += sum(len(value) for value in row if isinstance(value, str | bytes | memoryview))
        if len(some) == _ROWS or size > _STATEMENT_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some


def _last_number(source: BaseDatabaseWrapper, table: str, column: str) -> int:
    """Deleted rows count too, so that a deleted batch's number is never given out again."""
    with source.cursor() as cursor:
        if source.vendor == "sqlite":
            cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [table])
        else:
            cursor.execute(
                "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))", [table, column]
            )
        given_out = cursor.fetchone()[0]
        cursor.execute(f'SELECT max("{column}") FROM "{table}"')
        return int(max(given_out or 0, cursor.fetchone()[0] or 0))


def _continue_numbers(target: BaseDatabaseWrapper, table: str, column: str, last: int) -> None:
    with target.cursor() as cursor:
        if target.vendor == "sqlite":
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, last])
        else:
            cursor.execute(
                "SELECT setval(pg_get_serial_sequence(%s, %s), %s, false)",
                [table, column, last + 1],
            )
