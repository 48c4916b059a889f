"""Finds text in the logs of each job's newest attempt. Callers have checked who owns the batch."""

import time
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

from django.db.models import F

from portal.jobs.models import PROC_MASK, Attempt, Batch, LogChunk, job_id
from portal.refusals import Refusal
from portal.storage import blobs
from roost.answer_records import Hit, Search
from roost.protocol import Stream
from roost.submit.lines import decode

MAX_TEXT = 200
MAX_LOG_BYTES = 4 * 2**20
LINES_PER_LOG = 3
STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
_JOBS_AT_A_TIME = 500
_AROUND = 150  # characters on each side of a match


class _Log(NamedTuple):
    stream: Stream
    data: bytes
    is_whole: bool


def find(
    batch: Batch,
    text: str,
    streams: Sequence[Stream],
    after: int | None,
    limit: int,
    seconds: float,
) -> Search:
    """Plain text, in any letter case. It stops after `limit` hits or `seconds`, between jobs."""
    if not text.strip() or len(text) > MAX_TEXT:
        raise Refusal(f"Give text to look for, of at most {MAX_TEXT} characters.", "invalid")
    deadline, wanted = time.monotonic() + seconds, text.lower()
    found = Search(hits=[], after=None, partly_searched=0)
    for start in range(0 if after is None else after + 1, batch.total, _JOBS_AT_A_TIME):
        procs = range(start, min(start + _JOBS_AT_A_TIME, batch.total))
        for proc, logs in _logs(batch, procs, streams):
            for log in logs:
                found.partly_searched += not log.is_whole
                found.hits += islice(_hits(f"{batch.pk}.{proc}", log, wanted), LINES_PER_LOG)
            if proc + 1 < batch.total and (len(found.hits) >= limit or time.monotonic() > deadline):
                found.after = proc
                return found
    return found


def _logs(
    batch: Batch, procs: range, streams: Sequence[Stream]
) -> Iterator[tuple[int, list[_Log]]]:
    keys = job_id(batch.pk, procs.start), job_id(batch.pk, procs.stop)
    newest = Attempt.objects.filter(job__gte=keys[0], job__lt=keys[1], number=F("job__attempts"))
    chunks = LogChunk.objects.filter(attempt__in=newest.filter(reported=False), stream__in=streams)
    in_order = chunks.order_by("attempt__job", "offset")
    # Read as needed: each running job may have megabytes.
    rows = in_order.values_list("attempt__job", "stream", "offset", "data").iterator(64)
    tails = groupby(rows, itemgetter(0))
    live_key, live_rows = next(tails, (None, iter(())))
    names = [f"{stream}_{part}" for stream in streams for part in ("sha256", "size")]
    stored = {row[0]: row[1:] for row in newest.values_list("job", *names)}
    small = blobs.row_contents(each for row in stored.values() for each in row[::2] if each)
    for key in range(*keys):
        logs, row, live = [], stored.get(key, ()), []
        if key == live_key:
            live = list(live_rows)
            live_key, live_rows = next(tails, (None, iter(())))
        for stream, sha256, size in zip(streams, row[::2], row[1::2], strict=False):
            if sha256:
                skipped = max(0, size - MAX_LOG_BYTES)
                data = small.get(sha256) or blobs.read(sha256, None, skipped)
                logs.append(_Log(stream, data, not skipped))
            elif tail := [each[2:] for each in live if each[1] == stream]:
                logs.append(_Log(stream, b"".join(data for _, data in tail), not tail[0][0]))
        yield key & PROC_MASK, logs


def _hits(job: str, log: _Log, wanted: str) -> Iterator[Hit]:
    text = decode(log.data)
    if wanted not in text.lower():
        return
    for number, line in enumerate(text.split("\n"), 1):
        if (at := line.lower().find(wanted)) >= 0:
            shown = line[max(0, at - _AROUND) : at + len(wanted) + _AROUND].strip()
            yield Hit(job, log.stream, number if log.is_whole else None, shown)
