"""Reads the event feed: walks each batch's entries from its cursor, a bounded page at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db.models import OuterRef, Subquery

from portal.accounts.models import User
from portal.workflows.clashes import mark_overwritten
from portal.workflows.queries import awaiting_verdict
from roost.feed_records import Cursor, EventKind, Feed, FeedRequest, JobEvent, News

from . import feed_logs, feed_runs
from .feed_logs import UserLogs
from .journal import Span
from .models import Batch, FeedEntry

PAGE_EVENTS = 1000
PAGE_BYTES = 2**28  # of results. A reader downloads a page's before it announces any
_JOBS_PER_EVENT = 10  # what a job costs its reader, where many share one event
_ENTRIES_PER_QUERY = 200
_EXITS = ("completed", "failed")


class _Entry(NamedTuple):
    id: int
    at: datetime
    kind: EventKind
    jobs: str
    reason_code: str = ""
    reason_subcode: int = 0
    message: str = ""


class _Told(NamedTuple):
    event: JobEvent
    attempt: int
    cursor: Cursor  # just after it


@dataclass
class _Room:
    events: float
    bytes: int

    @property
    def is_used_up(self) -> bool:
        return self.events <= 0 or self.bytes <= 0


def read(user: User, asked: FeedRequest) -> Feed:
    """Batches are served in the order asked for, until the page is full."""
    cursors = {cursor.batch: cursor for cursor in asked.cursors}
    batches = _batches(user, list(cursors))
    feed = Feed(user=user.username, news=[], gone=[], more=False)
    room = _Room(PAGE_EVENTS, PAGE_BYTES)
    for number, cursor in cursors.items():
        batch, last = batches.get(number, (None, None))
        if batch is None or last is None or cursor.created not in (None, batch.created):
            feed.gone.append(number)
        elif cursor == last and not batch.finished and not asked.only:
            continue
        elif room.is_used_up:
            feed.more = True
        else:
            feed.news.append(_news(batch, cursor, last, asked.only, room))
            feed.more |= feed.news[-1].more
    return feed


def _batches(user: User, numbers: Sequence[int]) -> dict[int, tuple[Batch, Cursor]]:
    """Each with the end of its events. One statement reads that and its counters, so they agree."""
    newest = FeedEntry.objects.filter(batch=OuterRef("pk")).order_by("-pk")[:1]
    found = Batch.objects.filter(owner=user, pk__in=numbers).annotate(
        last=Subquery(newest.values("pk")), last_at=Subquery(newest.values("at"))
    )
    return {
        each.pk: (each, Cursor(each.pk, each.created, each.last or 0, None, each.last_at))
        for each in found.only("created", "finished", "total", "idle", "running", "workflow")
    }


def _news(batch: Batch, cursor: Cursor, last: Cursor, only: str | None, room: _Room) -> News:
    cursor = _mended(batch, cursor)
    if only == "submitted":
        last = _end_of_submit(batch, cursor)
    logs, told, more = UserLogs(batch), [], False
    room.events -= 1
    for each in _walk(batch, cursor, last.entry, only, logs):
        told.append(each)
        room.events -= 1 + bool(each.event.logs) * (each.event.count - 1) / _JOBS_PER_EVENT
        if more := room.is_used_up:
            break
    if only == "results" and (decided := _count_decided(batch, told)) < len(told):
        told, more = told[:decided], False
        last = told[-1].cursor if told else cursor
    feed_runs.attach(batch, [(each.event, each.attempt) for each in told], only == "results")
    for index, each in enumerate(told):
        room.bytes -= sum(result.size for result in each.event.run.results) if each.event.run else 0
        if room.bytes <= 0:
            told, more = told[: index + 1], True
            break
    events = [each.event for each in told if each.event.run or only != "results"]
    for event in events if only == "results" else ():
        event.variables = logs.variables(event.proc)
    if batch.workflow and not only:
        mark_overwritten(batch.pk, events)
    finished = bool(batch.finished) and not more and only != "submitted"
    return News(
        cursor=told[-1].cursor if more else last,
        events=events,
        more=more,
        active=batch.idle + batch.running,
        finished=finished,
        workflow=feed_logs.of_workflow(batch, finished) if batch.workflow else None,
    )


def _count_decided(batch: Batch, told: Sequence[_Told]) -> int:
    """A failure that a POST script may yet forgive waits, and a cursor cannot leave a gap."""
    failed = [each.event.proc for each in told if each.event.kind == "failed"]
    is_open = failed and batch.workflow and batch.idle + batch.running
    undecided = awaiting_verdict(batch.pk, failed) if is_open else set()
    return next((at for at, each in enumerate(told) if each.event.proc in undecided), len(told))


def _end_of_submit(batch: Batch, cursor: Cursor) -> Cursor:
    """A workflow may grow, so even its first jobs are submitted by an entry."""
    entries = FeedEntry.objects.filter(batch=batch).order_by("pk").values_list("pk", "at")
    entry, at = (batch.workflow and entries.first()) or (0, None)
    return cursor if cursor.entry > entry else Cursor(batch.pk, batch.created, entry, None, at)


def _mended(batch: Batch, cursor: Cursor) -> Cursor:
    """After a restore, a cursor's entry may be lost. The last that was kept takes its place."""
    if not cursor.entry or cursor.at is None:
        return cursor
    earlier = FeedEntry.objects.filter(batch=batch, pk__lte=cursor.entry, at__lte=cursor.at)
    entry, at = earlier.order_by("-pk").values_list("pk", "at").first() or (0, None)
    is_intact = (entry, at) == (cursor.entry, cursor.at)
    return cursor if is_intact else Cursor(batch.pk, batch.created, entry, None, at)


def _walk(
    batch: Batch, cursor: Cursor, last: int, only: str | None, logs: UserLogs
) -> Iterator[_Told]:
    for entry in _entries(batch, cursor, last, only):
        skip, offset = (cursor.offset or 0) if entry.id == cursor.entry else 0, 0
        for first, count, attempt in msgspec.json.decode(entry.jobs, type=list[Span]):
            proc, stop = first + max(0, skip - offset), first + count
            while proc < stop:
                shared = logs.at(proc)
                most = PAGE_EVENTS * _JOBS_PER_EVENT if shared.logs or shared.node else count
                end = proc + 1 if attempt else min(stop, shared.stop, proc + most)
                event = JobEvent(
                    kind=entry.kind,
                    proc=proc,
                    count=end - proc,
                    at=entry.at,
                    logs=shared.logs,
                    notes=shared.notes if entry.kind == "submitted" else (),
                    node=shared.node,
                    in_place=shared.in_place,
                    reason_code=entry.reason_code,
                    reason_subcode=entry.reason_subcode,
                    message=entry.message,
                )
                after = Cursor(batch.pk, batch.created, entry.id, offset + end - first, entry.at)
                yield _Told(event, attempt, after)
                proc = end
            offset += count


def _entries(batch: Batch, cursor: Cursor, last: int, only: str | None) -> Iterator[_Entry]:
    start = cursor.entry + (cursor.offset is None)
    if start == 0 and only != "results" and not batch.workflow:
        yield _Entry(0, batch.created, "submitted", f"[[0,{batch.total},0]]")
    entries = FeedEntry.objects.filter(batch=batch, pk__lte=last).order_by("pk")
    if only == "results":
        entries = entries.filter(kind__in=_EXITS)
    while max(start, 1) <= last:
        rows = list(entries.filter(pk__gte=start).values_list(*_Entry._fields)[:_ENTRIES_PER_QUERY])
        yield from map(_Entry._make, rows)
        start = rows[-1][0] + 1 if len(rows) == _ENTRIES_PER_QUERY else last + 1
