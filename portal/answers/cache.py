"""Keeps the stored slices in step with the jobs, a bounded piece of work at a time.

Nothing tells it of a change. Each slice carries a stamp of its jobs' rows, taken before they were
read, and counts only while they still have that stamp.
"""

import threading
import zlib
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from portal.db import write
from portal.jobs import sql
from portal.jobs.models import Batch, Step, job_id
from roost.answer_records import Progress

from .budget import Budget
from .cells import Tally, tally
from .extraction import NOT_READ, Columns, Jobs, Mark
from .models import SLICE_JOBS, Sheet, Slice, Strip

FACTS, PARAMETERS = "facts", "parameters"
MARKS = ""  # the name of the strip whose texts are a source's Marks
_SOURCE = "source:"
_AS_SUBMITTED = "as submitted"
_turns = [threading.Lock() for _ in range(64)]
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder().decode
decode_marks = msgspec.msgpack.Decoder(list[Mark]).decode
_decode_tallies = msgspec.json.Decoder(dict[str, tuple[int, int, int]]).decode

Key = tuple[str, int]  # a part, and a slice's number


class _Head(NamedTuple):
    stamp: str
    unread: int
    tallies: str


class _Made(NamedTuple):
    head: _Head
    strips: list[tuple[str, bytes, bytes]]


def part_of(source: str) -> str:
    return _SOURCE + source


def source_of(part: str) -> str:
    return part.removeprefix(_SOURCE) if part.startswith(_SOURCE) else ""


class Cache:
    """These parts of a batch, after reading for about `seconds`."""

    def __init__(self, batch: Batch, parts: Sequence[str], seconds: float) -> None:
        self.batch, self.parts = batch, parts
        self._stamps = _current_stamps(batch)
        self._was_fixed = batch.versions.exists()
        self._heads = self._stored_heads()
        if any(map(self._due, range(len(self._stamps)))):
            self._take_a_turn(seconds)
        # Only these slices may be shown.
        self.numbers = [
            number
            for number in range(len(self._stamps))
            if all(self._is_current(part, number) for part in parts)
        ]
        unread = (max(self._heads[part, n].unread for part in parts) for n in self.numbers)
        read = sum(len(self.procs(number)) for number in self.numbers) - sum(unread)
        self.progress = Progress(read, batch.total)

    def procs(self, number: int) -> range:
        return range(number * SLICE_JOBS, min((number + 1) * SLICE_JOBS, self.batch.total))

    def tallies(self, part: str) -> dict[str, Tally]:
        """The part's columns, in the order in which they were met."""
        found: dict[str, Tally] = {}
        for number in self.numbers:
            for name, counts in _decode_tallies(self._heads[part, number].tallies).items():
                found[name] = found[name].plus(counts) if name in found else Tally(*counts)
        return found

    def column(self, part: str, name: str, side: str) -> list[Any]:
        """Its "numbers" or "texts", by proc. They are None outside `numbers`."""
        cells: list[Any] = [None] * self.batch.total
        shown = set(self.numbers)
        strips = Strip.objects.filter(batch=self.batch, part=part, name=name)
        for number, data in strips.values_list("number", side):
            if number in shown:
                cells[number * SLICE_JOBS : (number + 1) * SLICE_JOBS] = _decode(data)
        return cells

    def strips(self, part: str, names: Iterable[str], numbers: Iterable[int]) -> list[Any]:
        """Each one's name, slice, and encoded numbers and texts."""
        strips = Strip.objects.filter(
            batch=self.batch, part=part, name__in=list(names), number__in=list(numbers)
        )
        return list(strips.values_list("name", "number", "numbers", "texts"))

    def _stamp(self, part: str, number: int) -> str:
        if part != PARAMETERS:
            return self._stamps[number]
        # Only a fix changes a job's parameters, and it need not touch the job's row.
        return f"{self._stamps[number]} {self.batch.revision}" if self._was_fixed else _AS_SUBMITTED

    def _is_current(self, part: str, number: int) -> bool:
        head = self._heads.get((part, number))
        return head is not None and head.stamp == self._stamp(part, number)

    def _stored_heads(self) -> dict[Key, _Head]:
        stored = Slice.objects.filter(batch=self.batch, part__in=self.parts)
        rows = stored.values_list("part", "number", *_Head._fields)
        return {(part, number): _Head(*head) for part, number, *head in rows}

    def _due(self, number: int) -> list[str]:
        return [
            part
            for part in self.parts
            if not self._is_current(part, number) or self._heads[part, number].unread
        ]

    def _take_a_turn(self, seconds: float) -> None:
        """Two readers at once would be right too, but would each read the same files."""
        turn = _turns[self.batch.pk % len(_turns)]
        if turn.acquire(timeout=max(seconds, 0)):
            try:
                self._heads = self._stored_heads()
                self._catch_up(Budget(seconds))
            finally:
                turn.release()

    def _catch_up(self, budget: Budget) -> None:
        made: dict[Key, _Made] = {}
        for number in range(len(self._stamps)):
            due = self._due(number)
            jobs = Jobs(self.batch, self.procs(number))
            made |= {(part, number): self._make(jobs, part, number, budget) for part in due}
            if made and budget.is_spent():
                break
        if made:
            _store(self.batch, made)
            self._heads |= {key: each.head for key, each in made.items()}

    def _make(self, jobs: Jobs, part: str, number: int, budget: Budget) -> _Made:
        strips, unread = [], 0
        if source := source_of(part):
            columns, marks = jobs.values(source, *self._earlier(part, number), budget)
            # A column that only an earlier attempt had goes with it.
            named = {name for mark in marks for name in mark.gaps}
            columns = {
                name: cells
                for name, cells in columns.items()
                if name in named or any(text is not None for text, _ in cells)
            }
            strips.append((MARKS, b"", _encode(marks)))
            unread = sum(mark.problem == NOT_READ for mark in marks)
        else:
            columns = jobs.facts() if part == FACTS else jobs.parameters()
        tallies = {}
        for name, cells in columns.items():
            texts, numbers = zip(*cells, strict=True)
            tallies[name] = tally(texts, numbers)
            strips.append((name, _encode(numbers), _encode(texts)))
        encoded = msgspec.json.encode(tallies).decode()
        return _Made(_Head(self._stamp(part, number), unread, encoded), strips)

    def _earlier(self, part: str, number: int) -> tuple[Columns, list[Mark]]:
        if (part, number) not in self._heads:
            return {}, []
        names = [*_decode_tallies(self._heads[part, number].tallies), MARKS]
        # Without `names`: another reader may have stored further columns since.
        stored = Strip.objects.filter(batch=self.batch, part=part, number=number)
        rows = {row[0]: row[1:] for row in stored.values_list("name", "numbers", "texts")}
        marks = decode_marks(rows.pop(MARKS)[1]) if MARKS in rows else []
        return {
            name: list(zip(_decode(rows[name][1]), _decode(rows[name][0]), strict=True))
            for name in dict.fromkeys([*names, *rows])
            if name in rows
        }, marks


def lock(batch: Batch) -> Sheet:
    """Inside `write()`: makes this transaction the one writer of the batch's cache."""
    Sheet.objects.bulk_create([Sheet(batch=batch)], ignore_conflicts=True)
    return Sheet.objects.select_for_update().get(batch=batch)


def keep_only(batch: Batch, sources: Iterable[str]) -> None:
    kept = [FACTS, PARAMETERS, *map(part_of, sources)]
    for model in Slice, Strip:
        model._default_manager.filter(batch=batch).exclude(part__in=kept).delete()


def _store(batch: Batch, made: dict[Key, _Made]) -> None:
    with write():
        kept = {FACTS, PARAMETERS, *map(part_of, lock(batch).sources)}
        made = {key: each for key, each in made.items() if key[0] in kept}
        for part in {part for part, _ in made}:
            numbers = [number for each, number in made if each == part]
            for model in Slice, Strip:
                model._default_manager.filter(batch=batch, part=part, number__in=numbers).delete()
        sql.insert(
            "answers_slice",
            ("batch_id", "part", "number", *_Head._fields),
            [(batch.pk, *key, *each.head) for key, each in made.items()],
        )
        sql.insert(
            "answers_strip",
            ("batch_id", "part", "number", "name", "numbers", "texts"),
            [(batch.pk, *key, *strip) for key, each in made.items() for strip in each.strips],
        )


def _current_stamps(batch: Batch) -> list[str]:
    if batch.finished is None:
        return _stamps(batch.pk, batch.total)
    return _finished_stamps(batch.pk, batch.total, batch.revision, batch.finished)


@lru_cache(maxsize=64)
def _finished_stamps(batch: int, total: int, _revision: int, _finished: datetime) -> list[str]:
    """No job of a finished batch moves without a change to one of these."""
    return _stamps(batch, total)


def _stamps(batch: int, total: int) -> list[str]:
    """The sums tell of every new result, even if the clock has been set back."""
    measures = ("MAX(changed)", "SUM(attempts)", "SUM(result)", "SUM(LENGTH(state))", "COUNT(*)")
    stamp = " || ' ' || ".join(f"CAST({measure} AS text)" for measure in measures)
    rests = Step.objects.filter(batch=batch).order_by("first").values_list("rest_state", flat=True)
    rest = zlib.crc32(" ".join(rests).encode())
    rows = sql.run(
        "WITH RECURSIVE slices(low) AS (SELECT CAST(%s AS bigint)"
        f" UNION ALL SELECT low + {SLICE_JOBS} FROM slices WHERE low + {SLICE_JOBS} < %s)"
        f" SELECT (SELECT {stamp} FROM jobs_job WHERE id >= low AND id < low + {SLICE_JOBS})"
        " FROM slices ORDER BY low",
        [job_id(batch, 0), job_id(batch, total)],
    )
    full = f" {SLICE_JOBS}"  # no job of the slice takes its state from its step
    return [each if each and each.endswith(full) else f"{each} {rest}" for (each,) in rows]
