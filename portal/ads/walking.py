"""Goes through the queue or the history in order, a bounded number of rows at a time."""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import NamedTuple, TypeVar

from django.db.models import F, Q, QuerySet

from portal.accounts.models import User
from portal.jobs import access
from portal.jobs.models import PROC_BITS, PROC_MASK, Batch, Job, State, Step, job_id

T = TypeVar("T")
OPEN = (State.IDLE, State.RUNNING, State.HELD)
ENDED = (State.COMPLETED, State.FAILED, State.REMOVED)
_BATCHES_AT_A_TIME = 100
_ROWS_AT_A_TIME = 500
_HISTORY_AT_A_TIME = 5000  # each read sorts all that is left
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_ID_BITS = 63


class Stretch(NamedTuple):
    """One job with a row, or consecutive jobs without."""

    step: Step
    procs: range
    row: Job | None

    @property
    def state(self) -> str:
        return self.row.state if self.row else self.step.rest_state

    @property
    def changed(self) -> datetime:
        return self.row.changed if self.row else self.step.rest_changed

    def place(self, proc: int, in_history: bool) -> int:
        """Rises along the queue, and with the time at which a job ended."""
        moment = max(0, (self.changed - _EPOCH) // _TICK) if in_history else 0
        return moment << _ID_BITS | job_id(self.step.batch_id, proc)


class Choice(NamedTuple):
    """A job is chosen if any of these names it. With none, all that the user may see are."""

    user: User
    batches: set[int]
    jobs: dict[int, set[int]]
    owners: set[str]

    def candidates(self) -> QuerySet[Batch]:
        found = access.visible(self.user).defer("findings")
        if not (self.batches or self.jobs or self.owners):
            return found
        return found.filter(
            Q(pk__in=[*self.batches, *self.jobs]) | Q(owner__username__in=self.owners)
        )

    def only(self, batch: Batch) -> set[int] | None:
        """The procs that are chosen, unless the whole batch is."""
        if batch.pk in self.batches or batch.owner.username in self.owners:
            return None
        return self.jobs.get(batch.pk)


def queue(choice: Choice, after: int) -> Iterator[list[Stretch]]:
    """By ID. Jobs that have ended are among them where their batch lingers."""
    candidates = choice.candidates().filter(pk__gte=after >> PROC_BITS)
    # Two queries, since each has an index of its own.
    numbers = candidates.values_list("pk", flat=True)
    listed = sorted({*numbers.filter(finished=None), *numbers.filter(lingers=True)})
    for some in _chunks(listed, _BATCHES_AT_A_TIME):
        steps = _steps(some)
        stretches = heapq.merge(
            chain.from_iterable(_stored(choice, group, after) for group in _read_together(steps)),
            _rests(choice, steps, after),
            key=lambda each: (each.step.batch_id, each.procs.start),
        )
        yield from _chunks(stretches, _ROWS_AT_A_TIME)


def _steps(batches: Iterable[int]) -> dict[int, list[Step]]:
    found = Batch.objects.defer("source", "findings").select_related("owner").in_bulk(batches)
    steps = Step.objects.filter(batch__in=found).defer("definition").order_by("batch", "first")
    by_batch = {key: list(own) for key, own in groupby(steps, attrgetter("batch_id"))}
    for key, own in by_batch.items():
        for step in own:
            step.batch = found[key]
    return by_batch


def _step_of(steps: Sequence[Step], proc: int) -> Step:
    return steps[bisect_right(steps, proc, key=attrgetter("first")) - 1]


def _read_together(steps: dict[int, list[Step]]) -> Iterator[dict[int, list[Step]]]:
    """A query of several batches sorts all their rows for each page, so a large one goes alone."""
    group: dict[int, list[Step]] = {}
    rows = 0
    for key, own in steps.items():
        size = sum(step.rows for step in own)
        if group and rows + size > _ROWS_AT_A_TIME:
            yield group
            group, rows = {}, 0
        if size:
            group[key], rows = own, rows + size
    if group:
        yield group


def _stored(choice: Choice, steps: dict[int, list[Step]], after: int) -> Iterator[Stretch]:
    while True:
        wanted = Q()
        for key, (step, *_) in steps.items():
            first, last = max(after + 1, job_id(key, 0)), job_id(key, PROC_MASK)
            jobs = Q(pk__range=(first, last))
            if only := choice.only(step.batch):
                jobs &= Q(pk__in=[job_id(key, proc) for proc in only])
            wanted |= jobs if step.batch.lingers else jobs & Q(state__in=OPEN)
        rows = list(Job.objects.filter(wanted).order_by("pk")[:_ROWS_AT_A_TIME])
        for row in rows:
            step = _step_of(steps[row.batch_id], row.proc)
            if row.proc not in step.rest:  # or else it got its row since the step was read
                yield Stretch(step, range(row.proc, row.proc + 1), row)
        if len(rows) < _ROWS_AT_A_TIME:
            return
        after = rows[-1].pk


def _rests(choice: Choice, steps: dict[int, list[Step]], after: int) -> Iterator[Stretch]:
    for key, own in steps.items():
        for step in own:
            procs = range(max(step.rest.start, after + 1 - job_id(key, 0)), step.stop)
            if procs and (step.rest_state in OPEN or step.batch.lingers):
                if only := choice.only(step.batch):
                    named = sorted(proc for proc in only if proc in procs)
                    yield from (Stretch(step, range(proc, proc + 1), None) for proc in named)
                else:
                    yield Stretch(step, procs, None)


def history(choice: Choice, after: int | None, oldest_first: bool) -> Iterator[list[Stretch]]:
    """By the time at which they ended, one job to a stretch."""
    order = _Order(after, oldest_first)
    rests = Step.objects.filter(
        batch__in=choice.candidates(), rest_state__in=ENDED, rows__lt=F("count")
    )
    stretches = heapq.merge(
        _ended_rows(choice, order),
        _ended_rests(choice, rests, order),
        key=lambda each: each.place(each.procs.start, in_history=True),
        reverse=not oldest_first,
    )
    return _chunks(stretches, _ROWS_AT_A_TIME)


class _Order:
    def __init__(self, after: int | None, oldest_first: bool) -> None:
        self.oldest_first = oldest_first
        self.sign, self.beyond = ("", "gt") if oldest_first else ("-", "lt")
        self.start: tuple[datetime, int] | None = None
        if after is not None:
            self.start = _EPOCH + (after >> _ID_BITS) * _TICK, after & (2**_ID_BITS - 1)


def _ended_rows(choice: Choice, order: _Order) -> Iterator[Stretch]:
    jobs = Job.objects.alias(batch=F("id").bitrightshift(PROC_BITS))
    jobs = jobs.filter(state__in=ENDED, batch__in=choice.candidates().values("pk"))
    if choice.jobs:
        whole = choice._replace(jobs={}).candidates().values("pk")
        named = Q(pk__in=[job_id(key, proc) for key, own in choice.jobs.items() for proc in own])
        jobs = jobs.filter(named | Q(batch__in=whole) if choice.batches or choice.owners else named)
    if (numbers := [*choice.batches, *choice.jobs]) and not choice.owners:
        jobs = jobs.filter(pk__range=(job_id(min(numbers), 0), job_id(max(numbers), PROC_MASK)))
    jobs, start = jobs.order_by(f"{order.sign}changed", f"{order.sign}pk"), order.start
    while True:
        left = jobs
        if start:
            later = Q(**{f"changed__{order.beyond}": start[0]})
            left = jobs.filter(later | Q(changed=start[0], **{f"pk__{order.beyond}": start[1]}))
        places = list(left.values_list("changed", "pk")[:_HISTORY_AT_A_TIME])
        for keys in _chunks((key for _, key in places), _ROWS_AT_A_TIME):
            rows = Job.objects.filter(state__in=ENDED).in_bulk(keys)
            steps = _steps({key >> PROC_BITS for key in keys})
            for row in (rows[key] for key in keys if key in rows and key >> PROC_BITS in steps):
                step = _step_of(steps[row.batch_id], row.proc)
                yield Stretch(step, range(row.proc, row.proc + 1), row)
        if len(places) < _HISTORY_AT_A_TIME:
            return
        start = places[-1]


def _ended_rests(choice: Choice, steps: QuerySet[Step], order: _Order) -> Iterator[Stretch]:
    if order.start:
        steps = steps.filter(**{f"rest_changed__{order.beyond}e": order.start[0]})
    steps = steps.select_related("batch__owner").defer("definition", "batch__source")
    ordered = steps.order_by(*(order.sign + name for name in ("rest_changed", "batch", "first")))
    for some in _chunks(list(ordered.values_list("pk", flat=True)), _BATCHES_AT_A_TIME):
        for step in ordered.filter(pk__in=some):
            first, stop = step.rest.start, step.stop
            if order.start and step.rest_changed == order.start[0]:
                seen = order.start[1] - job_id(step.batch_id, 0)
                first, stop = (
                    (max(first, seen + 1), stop) if order.oldest_first else (first, min(stop, seen))
                )
            procs: Sequence[int] = range(first, stop)
            if only := choice.only(step.batch):
                procs = sorted(proc for proc in only if proc in procs)
            for proc in procs[:: 1 if order.oldest_first else -1]:
                yield Stretch(step, range(proc, proc + 1), None)


def _chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
