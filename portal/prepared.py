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
    """`condition` is the SQL after WHERE.

    The fields in `defer` are read only when used. `related` names a foreign key, never null, whose
    row comes along.
    """

    def __init__(
        self, model: type[M], condition: str, defer: Sequence[str] = (), related: str = ""
    ) -> None:
        self._own, self._condition, self._related = _Columns(model, defer), condition, related

    @cached_property
    def _plan(self) -> tuple[str, "_Columns[Any] | None"]:
        meta, names, other = self._own.model._meta, self._own.names(), None
        tables = meta.db_table
        if self._related:
            key: Any = meta.get_field(self._related)
            other, table = _Columns(key.related_model), key.related_model._meta.db_table
            tables += f" JOIN {table} ON {table}.id = {meta.db_table}.{key.column}"
            names += other.names()
        return f"SELECT {', '.join(names)} FROM {tables} WHERE {self._condition}", other

    def all(self, *parameters: Any) -> list[M]:
        (statement, other), width = self._plan, len(self._own.fields)
        database, found = connections[DEFAULT_DB_ALIAS], []
        with database.cursor() as cursor:
            cursor.execute(statement, parameters)
            for row in cursor.fetchall():
                found.append(self._own.instance(row[:width], database))
                if other:
                    setattr(found[-1], self._related, other.instance(row[width:], database))
        return found

    def first(self, *parameters: Any) -> M | None:
        return next(iter(self.all(*parameters)), None)


class _Columns(Generic[M]):
    def __init__(self, model: type[M], defer: Sequence[str] = ()) -> None:
        self.model = model
        self.fields: list[Any] = [f for f in model._meta.concrete_fields if f.name not in defer]
        self._attributes = [field.attname for field in self.fields]

    def names(self) -> list[str]:
        return [f'{self.model._meta.db_table}."{field.column}"' for field in self.fields]

    @cached_property
    def _converters(self) -> list[tuple[int, Any, Any]]:
        database = connections[DEFAULT_DB_ALIAS]
        return [
            (place, convert, column)
            for place, column in enumerate(field.cached_col for field in self.fields)
            for convert in database.ops.get_db_converters(column)
            + column.get_db_converters(database)
        ]

    def instance(self, row: Sequence[Any], database: object) -> M:
        values = list(row)
        for place, convert, column in self._converters:
            values[place] = convert(values[place], column, database)
        return self.model.from_db(DEFAULT_DB_ALIAS, self._attributes, values)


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
    names = ", ".join(f'"{field.column}"' for field in fields)
    return f"INSERT INTO {meta.db_table} ({names}) VALUES ({marks}) RETURNING id", fields
