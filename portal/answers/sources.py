"""A source names one file of each job: "stdout", "stderr", or a path with `*` and macros."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby

from django.db.models import F

from portal.jobs import definitions, results
from portal.jobs.models import PROC_MASK, Batch, Job, State, Version, job_id
from portal.refusals import Refusal
from roost.records import Result
from roost.submit.findings import Mistake
from roost.submit.step import Step as Definition

MAX_LENGTH = 300
STREAMS = ("stdout", "stderr")


class Steps:
    """The definitions of a run of jobs. A job that has a result keeps the one that gave it."""

    def __init__(self, batch: Batch, procs: range) -> None:
        steps = batch.steps.filter(first__lt=procs.stop, first__gt=procs.start - F("count"))
        self.batch = batch.pk
        self.rows = list(steps.defer("definition").order_by("first"))
        self._firsts = [step.first for step in self.rows]
        self._procs = procs
        self._definitions: dict[tuple[int, int | None], Definition] = {}

    @cached_property
    def _versions(self) -> dict[int, int | None]:
        if not Version.objects.filter(batch=self.batch).exists():
            return {}
        keys = job_id(self.batch, self._procs.start), job_id(self.batch, self._procs.stop)
        jobs = Job.objects.filter(pk__gte=keys[0], pk__lt=keys[1])
        ran = jobs.filter(tries__number=F("result")).exclude(state__in=[State.IDLE, State.RUNNING])
        pairs = [*jobs.values_list("pk", "version"), *ran.values_list("pk", "tries__version")]
        return {key & PROC_MASK: version for key, version in pairs}

    def index(self, proc: int) -> int:
        return bisect_right(self._firsts, proc) - 1

    def of(self, proc: int) -> Definition:
        index, version = key = self.index(proc), self._versions.get(proc)
        if key not in self._definitions:
            self._definitions[key] = definitions.of(self.rows[index], version)
        return self._definitions[key]

    def expand(self, source: str, proc: int) -> str:
        """A source whose macros fail for this job stays as it is, and so names no file."""
        if "$" not in source:
            return source
        try:
            return self.of(proc).values(self.batch, proc).expand(source).replace("\\", "/")
        except Mistake:
            return source


def checked(batch: Batch, typed: str) -> str:
    source = typed.strip().replace("\\", "/").removeprefix("./")
    if not 0 < len(source) <= MAX_LENGTH or not source.isprintable():
        raise Refusal(
            f"Name a file in at most {MAX_LENGTH} characters, such as result.json, "
            "result-$(name).json, *.csv or stdout.",
            code="bad_source",
        )
    try:
        Steps(batch, range(1)).of(0).values(batch.pk, 0).expand(source)
    except Mistake as mistake:
        raise Refusal(f"{source}: {mistake}", code="bad_source") from None
    return source


def matching(name: str, found: Iterable[Result]) -> list[Result]:
    """`name` has its macros expanded. It is a path in the sandbox, or where a result is sent."""
    if name in STREAMS:
        return [each for each in found if each.kind == name]
    pieces = name.split("*")
    named = [each for each in found if each.kind != "directory"]
    return [each for each in named if each.kind == "file" and _fits(pieces, each.path)] or [
        each for each in named if each.destination and _fits(pieces, each.destination)
    ]


def by_job(batch: Batch, procs: range) -> Iterator[tuple[int, list[Result]]]:
    """Each of these jobs, read as needed: one job may have thousands of files."""
    done = procs.start
    for proc, found in groupby(results.of_batch(batch, procs), lambda result: result.proc):
        yield from ((bare, []) for bare in range(done, proc))
        yield proc, list(found)
        done = proc + 1
    yield from ((bare, []) for bare in range(done, procs.stop))


def _fits(pieces: list[str], path: str) -> bool:
    """Not fnmatch, which would compile a pattern for each job and read "[" in a parameter."""
    if len(pieces) == 1:
        return path == pieces[0]
    position, end = len(pieces[0]), len(path) - len(pieces[-1])
    if position > end or not path.startswith(pieces[0]) or not path.endswith(pieces[-1]):
        return False
    for piece in pieces[1:-1]:
        if (position := path.find(piece, position, end)) < 0:
            return False
        position += len(piece)
    return True
