"""Writes the description of a sweep from Python values, as the submit form does from a table."""

import csv
import difflib
import io
import itertools
import math
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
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

_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)([:!][^{}]*)?\}")


def describe(
    program: File,
    arguments: str | Sequence[object],
    values: Values,
    directory: File,
    settings: Mapping[str, str],
) -> str:
    require_folder(directory)
    if not isinstance(arguments, str):
        arguments = shlex.join(map(str, arguments))
    table, rows = io.StringIO(), _cells(values)
    names = next(rows)
    _check_placeholders(arguments, names)
    # With every cell in quotes, no line is taken for a comment or for the table's end.
    writer = csv.writer(table, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows(itertools.chain([names], rows))
    form = Form(program=os.fspath(program), arguments=arguments)
    with refusing_errors():
        files = DiskView(Path(os.path.realpath(directory)))
        text = write_description(form, files, inline_table=table.getvalue())
    try:
        return with_settings(Source(text), settings).text
    except Mistake as mistake:
        raise RoostError(str(mistake), "invalid") from None


def _check_placeholders(arguments: str, names: list[str]) -> None:
    """Other braces stay as they are, for the sake of JSON and awk."""
    found = list(_PLACEHOLDER.finditer(arguments))
    known = {name.lower() for name in names}
    unused = sorted(known - {each[1].lower() for each in found})
    for each in found:
        if each[1].lower() not in known:
            if meant := difflib.get_close_matches(each[1].lower(), unused, 1, cutoff=0.7):
                raise _invalid(f"None is called {each[1]}. Did you mean {{{meant[0]}}}?")
        elif each[2]:
            raise _invalid(f"{each[0]} has a format. Write {{{each[1]}}}, and format the values.")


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
