"""A job's standard output and error: the live tail while it runs, then the whole stream.

Offsets mean the same in both. Callers have checked that the reader owns the batch.
"""

from datetime import timedelta

from django.db.models import F, Max
from django.db.models.functions import Length
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone
from rest_framework.request import Request

from portal.refusals import Refusal
from portal.storage import blobs
from portal.storage.downloads import blob_response
from roost.protocol import Outcome, Stream
from roost.records import LogPiece

from . import job_queries
from .models import Attempt, Batch, LogChunk, job_id

MAX_BYTES = 2**20
# How long a job that was told to stop is expected to take to hand in its logs.
_LAST_WORDS = timedelta(seconds=60)


def read(
    batch: Batch,
    proc: int,
    stream: Stream,
    offset: int = 0,
    attempt: int | None = None,
    limit: int = MAX_BYTES,
) -> LogPiece:
    """From the newest attempt by default. A negative offset counts from the end."""
    # The job is read first: if it is finished, the stream that is read after it is whole.
    state, attempts = job_queries.progress(batch, proc)
    found = _attempt(batch, proc, attempt or attempts)
    data, size = b"", 0
    if found is None:
        if attempt and attempt > attempts + 1:
            raise _no_log(batch, proc, f"has no attempt {attempt}")
        offset = 0
    elif sha256 := getattr(found, f"{stream}_sha256"):
        size = getattr(found, f"{stream}_size")
        offset = _from_start(offset, size)
        data = blobs.read(sha256, limit, min(offset, size))
    else:
        offset, data, size = _live(found, stream, offset, limit)
    return LogPiece(
        attempt=found.number if found else 0,
        offset=offset,
        data=data,
        size=size,
        open=found is not None and _may_grow(found),
        job_state=state,
        job_attempts=attempts,
    )


def download(
    request: HttpRequest | Request,
    batch: Batch,
    proc: int,
    stream: Stream,
    attempt: int | None = None,
    inline: bool = False,
) -> HttpResponseBase:
    """The whole stream of an attempt that has ended."""
    found = _attempt(batch, proc, attempt or job_queries.progress(batch, proc)[1])
    if found is None or not found.reported:
        raise _no_log(batch, proc, f"has not handed in the whole {stream} of that attempt")
    sha256, size = getattr(found, f"{stream}_sha256"), getattr(found, f"{stream}_size")
    name = f"{batch.pk}.{proc}.{stream}.txt"
    return blob_response(request, sha256 or blobs.EMPTY, size, name, inline)


def _no_log(batch: Batch, proc: int, why: str) -> Refusal:
    return Refusal(f"Job {batch.pk}.{proc} {why}.", code="no_such_log", status=404)


def _attempt(batch: Batch, proc: int, number: int) -> Attempt | None:
    attempts = Attempt.objects.filter(job=job_id(batch.pk, proc), number=number)
    return attempts.select_related("machine").defer("machine__advert").first()


def _may_grow(attempt: Attempt) -> bool:
    if attempt.reported or attempt.ended is None:
        return not attempt.reported
    return (
        attempt.outcome == Outcome.STOPPED
        and attempt.machine.connected
        and timezone.now() - attempt.ended < _LAST_WORDS
    )


def _from_start(offset: int, size: int) -> int:
    return offset if offset >= 0 else max(0, size + offset)


def _live(attempt: Attempt, stream: Stream, offset: int, limit: int) -> tuple[int, bytes, int]:
    """The first unbroken run of bytes at or after the offset; where it starts; the size."""
    chunks = LogChunk.objects.filter(attempt=attempt, stream=stream)
    chunks = chunks.annotate(end=F("offset") + Length("data"))
    size: int = chunks.aggregate(size=Max("end"))["size"] or 0
    offset = _from_start(offset, size)
    data = bytearray()
    for start, chunk in (
        chunks.filter(end__gt=offset).order_by("offset").values_list("offset", "data")
    ):
        if not data:
            offset = max(offset, start)
        position = offset + len(data)
        if start > position or len(data) >= limit:
            break
        data += chunk[position - start :]
    del data[limit:]
    return offset, bytes(data), max(size, offset + len(data)) if data else size
