"""Works out the cells of one slice: its jobs' facts, their parameters, or one source's values."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import F, FilteredRelation, Q
from msgspec import Struct

from portal.jobs.models import LOST, PROC_MASK, Batch, Job, job_id
from portal.pages.templatetags.ui import size
from portal.storage import blobs
from roost.protocol import Outcome
from roost.records import Result
from roost.submit.findings import DescriptionError, Mistake

from . import readers, sources
from .budget import Budget
from .cells import EMPTY, Cell, typed
from .readers import Found, Gap, Unreadable

FACTS = ("state", "exit_code", "machine", "seconds", "memory_mb", "requested_mb", "ended")
NOT_READ = "It is being read."
_NO_RESULT = {
    "idle": "The job is waiting.",
    "running": "The job is running.",
    "held": "The job is held, and has no result.",
    "removed": "The job was removed.",
}
_ALWAYS_READ = 64 * 2**10  # bytes: finding the files again would cost more
_ENDED = ("completed", "failed", "removed")

Columns = dict[str, list[Cell]]


class Mark(Struct, array_like=True, omit_defaults=True, gc=False):
    """What came of reading one job's file."""

    attempt: int = 0  # whose file it was; 0 if none was read
    problem: str = ""  # for each of the source's columns that it lacks
    gaps: dict[str, str] = {}

    def reason(self, name: str, source: str) -> str:
        return self.gaps.get(name) or self.problem or f"{source} has no {name}."


class _Job(NamedTuple):
    state: str
    result: int = 0  # the attempt whose outputs count now
    facts: Sequence[Any] = (None,) * (len(FACTS) - 1)


class Jobs:
    """The jobs of one slice, loaded once for all its parts."""

    def __init__(self, batch: Batch, procs: range) -> None:
        self.batch, self.procs = batch, procs
        self._listed: dict[int, list[Result]] = {}
        self._listing: Iterator[tuple[int, list[Result]]] = iter(())
        self._listing_from = procs.stop

    @cached_property
    def _steps(self) -> sources.Steps:
        return sources.Steps(self.batch, self.procs)

    def _results(self, proc: int) -> list[Result]:
        """The listing goes on from where it was, unless that is past this job."""
        if proc not in self._listed and proc < self._listing_from:
            self._listing = sources.by_job(self.batch, range(proc, self.procs.stop))
            self._listing_from = proc
        while proc not in self._listed:
            self._listed.update([next(self._listing)])
        return self._listed[proc]

    @cached_property
    def _jobs(self) -> list[_Job]:
        keys = [job_id(self.batch.pk, proc) for proc in (self.procs.start, self.procs.stop)]
        last = FilteredRelation("tries", condition=Q(tries__number=F("attempts")))
        rows = Job.objects.filter(pk__gte=keys[0], pk__lt=keys[1]).annotate(last=last)
        columns = rows.values_list(
            *("pk", "state", "result", "attempts", "changed", "last__outcome", "last__exit_code"),
            *("last__machine__name", "last__run_seconds", "last__peak_memory_kb"),
            "last__memory_mb",
        )
        stored = {row[0] & PROC_MASK: self._job(*row[1:]) for row in columns}
        return [
            stored.get(proc) or _Job(self._steps.rows[self._steps.index(proc)].rest_state)
            for proc in self.procs
        ]

    def _job(self, state: str, result: int, attempts: int, changed: Any, *last: Any) -> _Job:
        outcome, code, machine, seconds, peak_kb, requested = last
        ended = (
            round((changed - self.batch.created).total_seconds(), 3) if state in _ENDED else None
        )
        if state in ("idle", "running") or outcome in (None, LOST, Outcome.STOPPED):
            on = machine if state == "running" else None
            return _Job(state, 0, (None, on, None, None, None, ended))
        peak = round(peak_kb / 1024, 1) if peak_kb else None
        counts = result if result == attempts and state != "removed" else 0
        return _Job(state, counts, (code, machine, round(seconds, 3), peak, requested, ended))

    def facts(self) -> Columns:
        rows = [(job.state, *job.facts) for job in self._jobs]
        return {
            name: [_fact(value) for value in column]
            for name, column in zip(FACTS, zip(*rows, strict=True), strict=True)
        }

    def parameters(self) -> Columns:
        """The variables of the queue statement or, where it has none, the arguments."""
        columns: Columns = {}
        for offset, proc in enumerate(self.procs):
            step = self._steps.of(proc)
            try:
                named = step.variables(self.batch.pk, proc) or {
                    "arguments": " ".join(step.job(self.batch.pk, proc).arguments)
                }
            except (DescriptionError, Mistake):
                continue  # the job is held for it, and says why
            for name, text in named.items():
                if text:
                    self._put(columns, name[: readers.MAX_NAME], offset, typed(text))
        return columns

    def values(
        self, source: str, columns: Columns, marks: list[Mark], budget: Budget
    ) -> tuple[Columns, list[Mark]]:
        """Brings what was read earlier up to date. It reads at least one file."""
        marks = marks or [Mark() for _ in self.procs]
        due, byte_count = self._due(source, self._forget_old(columns, marks), marks, budget), 0
        small = blobs.row_contents(file.sha256 for file in due.values())
        for offset, file in due.items():
            found, problem = read_result(file, small)
            marks[offset] = Mark(file.attempt, problem, self._place(columns, offset, found))
            byte_count += file.size
            if byte_count > _ALWAYS_READ and budget.is_spent():
                break
        return columns, marks

    def _forget_old(self, columns: Columns, marks: list[Mark]) -> list[int]:
        """Empties the cells that are not of a job's present result. Returns the jobs to read."""
        unread = []
        for offset, job in enumerate(self._jobs):
            if job.result and marks[offset].attempt == job.result:
                continue
            for column in columns.values():
                column[offset] = EMPTY
            marks[offset] = Mark(
                0, NOT_READ if job.result else _NO_RESULT.get(job.state, "It has no result.")
            )
            if job.result:
                unread.append(offset)
        return unread

    def _due(
        self, source: str, unread: list[int], marks: list[Mark], budget: Budget
    ) -> dict[int, Result]:
        due = {}
        for offset in unread:
            file = self._file(source, self.procs[offset])
            if isinstance(file, str):
                marks[offset] = Mark(self._jobs[offset].result, file)
            else:
                due[offset] = file
            if budget.is_spent():
                break
        return due

    def _file(self, source: str, proc: int) -> Result | str:
        name = self._steps.expand(source, proc)
        files = sources.matching(name, self._results(proc))
        if len(files) > 1:
            return (
                f"{len(files):,} files match {name}, such as {files[0].path} and {files[1].path}."
            )
        if not files:
            return f"{name} is empty." if name in sources.STREAMS else f"The job wrote no {name}."
        return files[0]

    def _place(self, columns: Columns, offset: int, found: Found) -> dict[str, str]:
        gaps = {}
        for name, value in found.items():
            if isinstance(value, Gap):
                gaps[name] = value.reason
            self._put(columns, name, offset, EMPTY if isinstance(value, Gap) else value)
        return gaps

    def _put(self, columns: Columns, name: str, offset: int, cell: Cell) -> None:
        if name not in columns:
            if len(columns) > readers.MAX_VALUES:
                return
            columns[name] = [EMPTY] * len(self.procs)
        columns[name][offset] = cell


def _fact(value: float | str | None) -> Cell:
    if value is None or isinstance(value, str):
        return value, None
    return str(value), float(value)


def read_result(file: Result, small: Mapping[str, bytes]) -> tuple[Found, str]:
    """Its values, and why any may be missing. `small` has the contents that are loaded already."""
    name = file.path if file.kind == "file" else file.kind
    try:
        if file.size <= readers.MAX_BYTES:
            data = small[file.sha256] if file.sha256 in small else blobs.read(file.sha256)
            return readers.read(name, data), ""
        if not readers.is_read_from_its_end(name):
            raise Unreadable(readers.too_large(file.size))
        tail = blobs.read(file.sha256, None, file.size - readers.MAX_BYTES // 8)
        note = f"{name} is {size(file.size)}, and only its last {size(len(tail))} is read."
        try:
            return readers.read(name, tail.partition(b"\n")[2]), note
        except Unreadable:
            return {}, note
    except Unreadable as error:
        return {}, f"{name} {error}."
    except (blobs.Damaged, OSError):
        return {}, f"{name} cannot be read from the portal's storage."
