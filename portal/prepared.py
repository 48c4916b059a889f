"""Models read and stored by SQL that is built once.

The ORM builds a query anew each time, which costs ten times as much as running it. These are for
the few that every API request or every submit makes. They send no signals.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models

M = TypeVar("M", bound=models.Model)


class Lookup(Generic[M]):
    """`condition` is the SQL after WHERE. The fields in `defer` are read only when used."""

    def __init__(self, model: type[M], condition: str, defer: Sequence[str] = ()) -> None:
        self._model, self._condition, self._defer = model, condition, defer

    @cached_property
    def _plan(self) -> tuple[str, list[str], list[tuple[int, Any, Any]]]:
        database, meta = connections[DEFAULT_DB_ALIAS], self._model._meta
        fields: list[Any] = [each for each in meta.concrete_fields if each.name not in self._defer]
        converters = [
            (place, convert, column)
            for place, column in enumerate(field.cached_col for field in fields)
            for convert in database.ops.get_db_converters(column)
            + column.get_db_converters(database)
        ]
        statement = f"SELECT {_columns(fields)} FROM {meta.db_table} WHERE {self._condition}"
        return statement, [field.attname for field in fields], converters

    def all(self, *parameters: object) -> list[M]:
        statement, names, converters = self._plan
        database = connections[DEFAULT_DB_ALIAS]
        with database.cursor() as cursor:
            cursor.execute(statement, parameters)  # type: ignore[arg-type]
            rows = list(map(list, cursor.fetchall()))
        for row in rows:
            for place, convert, column in converters:
                row[place] = convert(row[place], column, database)
        return [self._model.from_db(DEFAULT_DB_ALIAS, names, row) for row in rows]

    def first(self, *parameters: object) -> M | None:
        return next(iter(self.all(*parameters)), None)


def insert(row: models.Model) -> None:
    """Stores a new row whose key the database gives. Each field must hold a plain value."""
    statement, fields = _insertion(type(row))
    database = connections[DEFAULT_DB_ALIAS]
    values = [field.get_db_prep_save(field.pre_save(row, True), database) for field in fields]
    with database.cursor() as cursor:
        cursor.execute(statement, values)
        ((row.pk,),) = cursor.fetchall()
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


@cache
def _insertion(model: type[models.Model]) -> tuple[str, list[Any]]:
    meta = model._meta
    fields = [field for field in meta.concrete_fields if not field.primary_key]
    marks = ", ".join(["%s"] * len(fields))
    statement = f"INSERT INTO {meta.db_table} ({_columns(fields)}) VALUES ({marks}) RETURNING id"
    return statement, fields


def _columns(fields: Sequence[Any]) -> str:
    return ", ".join(f'"{field.column}"' for field in fields)
