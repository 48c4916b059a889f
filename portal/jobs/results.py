"""What jobs brought back. Callers have checked that the reader owns the batch."""

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db.models import F, Q, QuerySet
from django.http import HttpResponseBase
from msgspec.structs import replace

from portal.refusals import Refusal
from portal.storage import blobs, folders, zips
from portal.storage.downloads import ZipEntry, zip_response
from portal.workflows.folder import Folder
from roost.layout import Layout
from roost.protocol import Stream
from roost.records import Result

from .models import PROC_MASK, Attempt, Batch, OutputKind, State, job_id

_ROWS_PER_QUERY = 5000
_STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
_COLUMNS = (
    *("job_id", "number"),
    *(f"{stream}_{part}" for stream in _STREAMS for part in ("destination", "sha256", "size")),
    *(f"outputs__{part}" for part in ("kind", "path", "destination", "sha256", "size")),
    "outputs__executable",
)
# A job that was stopped has no accepted result, but its last attempt shows what went wrong.
_COUNTS = Q(number=F("job__result")) | Q(
    number=F("job__attempts"), job__state__in=[State.HELD, State.REMOVED]
)


def of_batch(batch: Batch, procs: range | None = None) -> Iterator[Result]:
    """Job by job, read as needed. No query stays open while the caller is slow."""
    procs = range(batch.total) if procs is None else procs
    start, stop = job_id(batch.pk, procs.start), job_id(batch.pk, procs.stop)
    attempts = Attempt.objects.filter(_COUNTS)
    while start < stop:
        rows = list(_rows(attempts.filter(job__gte=start, job__lt=stop))[:_ROWS_PER_QUERY])
        start = stop
        if len(rows) == _ROWS_PER_QUERY:
            cut = rows[-1][0]
            rows = [row for row in rows if row[0] != cut] + list(_rows(attempts.filter(job=cut)))
            start = cut + 1
        for _, of_job in groupby(rows, itemgetter(0)):
            by_attempt = [list(each) for _, each in groupby(of_job, itemgetter(1))]
            yield from _results(by_attempt[-1])


def laid_out(batch: Batch, procs: range | None = None) -> Iterator[Result]:
    """Those that make up its folder. In a workflow's, a later node may overwrite a file."""
    found = of_batch(batch, procs)
    if not batch.workflow:
        return found
    return Folder(batch.pk).laid_out(range(batch.total) if procs is None else procs, found)


def of_job(batch: Batch, proc: int, attempt: int | None = None) -> list[Result]:
    """The results that count, or those of one attempt."""
    if attempt is None:
        return list(of_batch(batch, range(proc, proc + 1)))
    rows = list(_rows(Attempt.objects.filter(job=job_id(batch.pk, proc), number=attempt)))
    return _results(rows) if rows else []


def of_attempts(batch: Batch, attempts: Collection[tuple[int, int]]) -> Iterator[Result]:
    """From pairs of proc and attempt."""
    found = Attempt.objects.filter(job__in=[job_id(batch.pk, proc) for proc, _ in attempts])
    for (key, number), rows in groupby(_rows(found), itemgetter(0, 1)):
        if (key & PROC_MASK, number) in attempts:
            yield from _results(list(rows))


def page(batch: Batch, after: int | None, limit: int) -> tuple[list[Result], int | None]:
    """Whole jobs' results, until there are `limit`; and the last job, if more follow."""
    first = 0 if after is None else min(after + 1, batch.total)
    found: list[Result] = []
    for result in laid_out(batch, range(first, batch.total)):
        if len(found) >= limit and result.proc != found[-1].proc:
            return found, found[-1].proc
        found.append(result)
    return found, None


def file(batch: Batch, proc: int, path: str, attempt: int | None = None) -> Result:
    """One file, by its path in the sandbox."""
    for result in of_job(batch, proc, attempt):
        if result.kind == "file" and result.path == path:
            return result
    raise Refusal(
        f'Job {batch.pk}.{proc} has brought back no file "{path}".', code="no_such_file", status=404
    )


def with_replaced_inputs(batch: Batch, results: Iterable[Result]) -> Iterator[Result]:
    """Says of each result which submitted file, if any, lies at its destination."""
    views = [folders.view(each) for each in set(batch.steps.values_list("folder", flat=True))]
    for result in results:
        place = result.destination
        view = next((each for each in views if place and each.kind(place) == "file"), None)
        yield replace(result, replaces=view.entry(place).sha256) if view and place else result


def zipped(batch: Batch, proc: int | None = None) -> HttpResponseBase:
    """The batch's results, or one job's, laid out as the job folder would be."""
    procs = None if proc is None else range(proc, proc + 1)
    label = f"batch-{batch.pk}" if proc is None else f"job-{batch.pk}.{proc}"
    return zip_response(f"{label}-results", lambda: _zip_entries(batch, procs))


def _zip_entries(batch: Batch, procs: range | None) -> Iterator[ZipEntry]:
    listed = laid_out if procs is None else of_batch
    layout = Layout(batch.pk, listed(batch, procs), zips.name_of)
    for result in listed(batch, procs):
        yield ZipEntry(
            layout.place(result),
            result.sha256 or None,
            result.size,
            result.executable,
            result.kind == "directory",
            f"{batch.pk}.{result.proc}",
        )
    if not Batch.objects.filter(pk=batch.pk).exists():  # or a part would look whole
        raise blobs.Gone


def _rows(attempts: QuerySet[Attempt]) -> QuerySet[Attempt, tuple[Any, ...]]:
    return attempts.filter(reported=True).order_by("job_id", "number").values_list(*_COLUMNS)


def _results(rows: list[tuple[Any, ...]]) -> list[Result]:
    """Of one attempt, whose own columns are repeated in each row."""
    proc, number = rows[0][0] & PROC_MASK, rows[0][1]
    results = sorted(
        (
            Result(proc, number, *row[8:])
            for row in rows
            if row[8] in (OutputKind.FILE, OutputKind.DIRECTORY)
        ),
        key=lambda result: (result.path, result.destination),
    )
    for stream, (destination, sha256, size) in zip(
        _STREAMS, (rows[0][2:5], rows[0][5:8]), strict=True
    ):
        if destination or size:
            place, content = destination or None, sha256 or blobs.EMPTY
            results.append(Result(proc, number, stream, f"{stream}.txt", place, content, size))
    return results
