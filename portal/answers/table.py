"""The results table: its columns, and its rows in any order and under any filter."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from portal.jobs.models import Batch
from portal.refusals import Refusal
from roost.answer_records import Column, Origin, TableRow, Value

from . import cache, filters, sheets
from .cells import EMPTY, Cell, Tally, exported
from .models import SLICE_JOBS
from .readers import MAX_VALUES

_SHOWN_FACTS = ("exit_code", "seconds", "memory_mb", "machine")
_CELLS_AT_A_TIME = 500_000
_NUMBERS, _WORDS = Tally(numbers=1), Tally(words=1)
_decode = msgspec.msgpack.Decoder().decode


class Field(NamedTuple):
    """A column, and where its cells are stored. One with no part follows from the proc."""

    name: str
    origin: Origin
    tally: Tally
    part: str = ""
    key: str = ""

    @property
    def source(self) -> str:
        return cache.source_of(self.part)

    def described(self) -> Column:
        numeric = self.tally.is_numeric
        return Column(name=self.name, origin=self.origin, source=self.source, numeric=numeric)

    def value(self, cell: Cell) -> Value:
        return exported(*cell) if self.tally.exports_numbers else cell[0]


class Row(NamedTuple):
    proc: int
    cells: list[Cell]
    gaps: dict[str, str]


JOB, PROCESS = Field("job", "job", _WORDS), Field("process", "job", _NUMBERS)


class Table:
    """It has the rows that have been read so far, after reading for about `seconds` more."""

    def __init__(self, batch: Batch, seconds: float) -> None:
        self.batch, self.sheet = batch, sheets.of(batch)
        self._cache = sheets.read(batch, self.sheet, seconds)
        self.progress = self._cache.progress
        self.crowded: list[str] = []  # sources with more values than get a column
        self._loaded: dict[tuple[str, str], Sequence[Any]] = {}
        self.fields = self._fields()

    def _fields(self) -> list[Field]:
        def fact(name: str) -> Field:
            tally = _WORDS if name in ("state", "machine") else _NUMBERS
            return Field(name, "job", tally, cache.FACTS, name)

        first, last = [JOB, PROCESS, fact("state")], [fact(name) for name in _SHOWN_FACTS]
        taken, own = {field.name for field in first + last}, []
        for part in self._cache.parts[1:]:
            source, tallies = cache.source_of(part), self._cache.tallies(part)
            if len(tallies) > MAX_VALUES:
                self.crowded.append(source or "The queue statement")
            for key, tally in islice(tallies.items(), MAX_VALUES):
                name = key
                while name in taken:
                    name = f"{source or 'parameter'}:{name}"
                taken.add(name)
                own.append(Field(name, "output" if source else "parameter", tally, part, key))
        return first + own + last

    def field(self, name: str) -> Field:
        """By its name, or that in any letter case."""
        names = {field.name.casefold(): field for field in reversed(self.fields)}
        exact = (field for field in self.fields if field.name == name)
        if found := next(exact, None) or names.get(name.casefold()):
            return found
        if not self.progress.is_complete:
            return Field(name, "output", Tally(), cache.FACTS, "?")  # it may yet turn up
        if close := difflib.get_close_matches(name.casefold()[:200], names, 1):
            hint = f'Did you mean "{names[close[0]].name}"?'
        else:
            hint = f"It has {', '.join(field.name for field in self.fields[:30])}."
        raise Refusal(f'The table has no column "{name[:100]}". {hint}', code="no_such_column")

    def chosen(self, names: Sequence[str]) -> list[Field]:
        """All of them, if none is named."""
        return list(dict.fromkeys(map(self.field, names))) or self.fields

    def column(self, field: Field, side: str) -> Sequence[Any]:
        """Its "numbers" or "texts", by proc."""
        if (field.name, side) not in self._loaded:
            cells: Sequence[Any] = range(self.batch.total)
            if field.part:
                cells = self._cache.column(field.part, field.key, side)
            elif side == "texts":
                prefix = f"{self.batch.pk}." if field == JOB else ""
                cells = [f"{prefix}{proc}" for proc in cells]
            self._loaded[field.name, side] = cells
        return self._loaded[field.name, side]

    def select(self, where: str = "", sort: str = "") -> Sequence[int]:
        """The procs that pass. `sort` is a column, after "-" to descend; empty cells come last."""
        procs: Sequence[int] = range(self.batch.total)
        if not self.progress.is_complete:
            procs = list(chain.from_iterable(map(self._cache.procs, self._cache.numbers)))
        for condition in filters.parse(where):
            field = self.field(condition.name)
            procs = condition.keep(procs, field.tally.is_numeric, partial(self.column, field))
        if not sort:
            return procs
        field, descending = self.field(sort.removeprefix("-")), sort.startswith("-")
        if not field.part:
            return procs[::-1] if descending else procs
        if field.tally.is_numeric:
            keys = self.column(field, "numbers")
        else:
            keys = [text and text.casefold() for text in self.column(field, "texts")]
        filled = [proc for proc in procs if keys[proc] is not None]
        filled.sort(key=keys.__getitem__, reverse=descending)
        if len(filled) < len(procs):
            filled += [proc for proc in procs if keys[proc] is None]
        return filled

    def rows(self, procs: Sequence[int], fields: Sequence[Field]) -> Iterator[Row]:
        step = max(SLICE_JOBS, _CELLS_AT_A_TIME // len(fields))
        for start in range(0, len(procs), step):
            yield from self._rows(procs[start : start + step], fields)

    def records(self, procs: Sequence[int], fields: Sequence[Field]) -> Iterator[TableRow]:
        for proc, cells, gaps in self.rows(procs, fields):
            values = [field.value(cell) for field, cell in zip(fields, cells, strict=True)]
            yield TableRow(f"{self.batch.pk}.{proc}", values, gaps)

    def _rows(self, procs: Sequence[int], fields: Sequence[Field]) -> list[Row]:
        rows = [Row(proc, [self._implied(field, proc) for field in fields], {}) for proc in procs]
        by_slice = defaultdict(list)
        for row in rows:
            by_slice[row.proc // SLICE_JOBS].append(row)
        for part in self._cache.parts:
            places = {field.key: at for at, field in enumerate(fields) if field.part == part}
            if not places:
                continue
            marks = {}
            for key, number, *data in self._cache.strips(part, [*places, cache.MARKS], by_slice):
                if key == cache.MARKS:
                    marks[number] = data[1]
                    continue
                numbers, texts, place = _decode(data[0]), _decode(data[1]), places[key]
                for row in by_slice[number]:
                    offset = row.proc % SLICE_JOBS
                    row.cells[place] = texts[offset], numbers[offset]
            for number, encoded in marks.items():
                _explain(by_slice[number], [(at, fields[at]) for at in places.values()], encoded)
        return rows

    def _implied(self, field: Field, proc: int) -> Cell:
        if field.part:
            return EMPTY
        return (f"{self.batch.pk}.{proc}", None) if field is JOB else (str(proc), proc)

    def why_empty(self, source: str) -> str:
        """Of a source that gives no column: what became of one of its first jobs."""
        for strip in self._cache.strips(cache.part_of(source), [cache.MARKS], [0]):
            return max(cache.decode_marks(strip[3]), key=lambda mark: mark.attempt > 0).problem
        return ""


def _explain(rows: list[Row], fields: list[tuple[int, Field]], encoded: bytes) -> None:
    empty = [(row, field) for row in rows for at, field in fields if row.cells[at][0] is None]
    marks = cache.decode_marks(encoded) if empty else []
    for row, field in empty:
        row.gaps[field.name] = marks[row.proc % SLICE_JOBS].reason(field.key, field.source)
