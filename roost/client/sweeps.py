"""Writes the description of a sweep from Python values, as the submit form does from a table."""

import csv
import io
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from roost.submit import limits
from roost.submit.findings import Mistake
from roost.submit.form import Form, write_description
from roost.submit.rewriting import with_settings
from roost.submit.source import Source
from roost.submit.views import DiskView

from .calls.base import File, Values
from .describing import refusing_errors, require_folder
from .errors import RoostError


def describe(
    program: File, arguments: str, values: Values, directory: File, settings: Mapping[str, str]
) -> str:
    require_folder(directory)
    table = io.StringIO()
    # With every cell in quotes, no line is taken for a comment or for the table's end.
    csv.writer(table, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(_cells(values))
    form = Form(program=os.fspath(program), arguments=arguments)
    with refusing_errors():
        files = DiskView(Path(os.path.realpath(directory)))
        text = write_description(form, files, inline_table=table.getvalue())
    try:
        return with_settings(Source(text), settings).text
    except Mistake as mistake:
        raise RoostError(str(mistake), "invalid") from None


def _cells(values: Values) -> Iterator[list[str]]:
    names: list[str] = []
    for number, row in enumerate(_grid(values) if isinstance(values, Mapping) else values):
        if not isinstance(row, Mapping) or not row:
            raise _invalid('Give a dict of lists, or a dict for each job: to_dict("records").')
        if not number:
            yield (names := _names(row))
        if number >= limits.ITEMS:
            raise _too_many()
        if row.keys() != set(names):
            raise _invalid(f"Row {number} has {list(row)}, but the first has {names}.")
        cells = [_cell(name, row[name]) for name in names]
        if not any(cells):
            raise _invalid(f"Row {number} has only empty values.")
        yield cells
    if not names:
        raise _invalid("They make no job.")


def _grid(values: Mapping[str, object]) -> Iterator[dict[str, object]]:
    axes = [
        list(itertools.islice(each, limits.ITEMS + 1))
        if isinstance(each, Iterable) and not isinstance(each, str | bytes)
        else [each]
        for each in values.values()
    ]
    if math.prod(map(len, axes)) > limits.ITEMS:
        raise _too_many()
    return (dict(zip(values, row, strict=True)) for row in itertools.product(*axes))


def _names(row: Mapping[str, object]) -> list[str]:
    for name in row:
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise _invalid(f"{name!r} is no name. Use letters, digits and _.")
    if len({name.lower() for name in row}) < len(row):
        raise _invalid(f"Two of the names {list(row)} differ only in letter case.")
    return list(row)


def _cell(name: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        value = Path(value).as_posix()
    text = "" if value is None else str(value)
    if not text.isprintable() or text != text.strip():
        raise _invalid(
            f"{name} = {text[:60]!r} has a control character, or a space at an end. "
            "Put such text in a file of the folder."
        )
    return text


def _too_many() -> RoostError:
    return _invalid(f"They make more than {limits.ITEMS:,} jobs. Split them into several batches.")


def _invalid(what: str) -> RoostError:
    return RoostError(f"The sweep's values cannot be used. {what}", "invalid")
