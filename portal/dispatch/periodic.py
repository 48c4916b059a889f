"""Applies the policies that time can trip: `periodic_*` and the allowed durations."""

import time
from collections.abc import Iterator

from portal.jobs import ads, models, moves, sql
from portal.jobs.models import State as JobState
from portal.jobs.models import job_id
from portal.jobs.moves import Cause, Move
from portal.matchmaking.projection import Projection
from roost.classad import Ad
from roost.protocol import AdText

from . import policy
from .attempts import Live
from .backlog import OpenBatch
from .state import State
from .steps import NO_PAST, OpenStep, pasts

ROUND_SECONDS = 1.0
_SLICE_SECONDS = 0.02
_REST_PER_SECOND_OF_WORK = 20
_JOBS_AT_A_TIME = 200
Due = dict[tuple[Move, Cause], list[int]]


class Periodic:
    """Goes round the jobs in slices, and rests longer the more work a round was."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.due_at = state.clock.now
        self._round: Iterator[None] | None = None
        self._worked = 0.0

    def work(self) -> None:
        now = self.state.clock.now
        if now < self.due_at:
            return
        self._round = self._round or self._visit_all()
        started = time.thread_time()
        for _ in self._round:
            if (spent := time.thread_time() - started) > _SLICE_SECONDS:
                self._worked += spent
                self.due_at = now + 3 * spent
                return
        self.due_at = now + max(ROUND_SECONDS, _REST_PER_SECOND_OF_WORK * self._worked)
        self._round, self._worked = None, 0

    def _visit_all(self) -> Iterator[None]:
        for live in list(self.state.watched.values()):
            self._visit_running(live)
            yield
        for batch in list(self.state.backlog.batches.values()):
            for step in batch.steps:
                if step.has_periodic_policy:
                    yield from self._visit_waiting(batch)
                    break
                if not step.row.gated:
                    yield

    def _visit_running(self, live: Live) -> None:
        if live.id not in self.state.lives or live.stopping:
            return
        now, options = self.state.clock.now, live.options
        decision = policy.overdue(
            options, now - live.hold.since, now - (live.stretch_started or now)
        )
        if options.periodic and not decision:
            decision = policy.periodic(Ad.from_text(live.ad(_usage(live, now))))
        if decision:
            self.state.lock(live.batch.id)
        if decision and not live.stopping:
            moves.apply(decision.move, live.batch.id, [live.proc], decision.cause)
            live.batch.queued.held_after_running += decision.move is Move.HOLD
            self.state.changed_batches.add(live.batch.id)
            self.state.stop([live])

    def _visit_waiting(self, batch: OpenBatch) -> Iterator[None]:
        steps, moved = batch.steps, 0
        for due in (due for step in steps if step.has_periodic_policy for due in _due(step)):
            if due:
                self.state.lock(batch.id)
            if batch.steps is not steps:  # a user has changed it
                break
            for (move, cause), procs in due.items():
                batch.make_rows(procs)
                moved += len(moves.apply(move, batch.id, procs, cause))
                self.state.changed_batches.add(batch.id)
            yield
        if moved:
            self.state.read(batch.id)


def _due(step: OpenStep) -> Iterator[Due]:
    """What is to be done to the step's idle and held jobs, a few of them at a time."""
    judge, rows_stop = step.periodic(), step.rows_stop
    for state in (JobState.IDLE, JobState.HELD):
        jobs = models.Job.objects.filter(state=state, pk__lt=job_id(step.batch, rows_stop))
        start = job_id(step.batch, step.row.first)
        while rows := list(jobs.filter(pk__gte=start).order_by("pk")[:_JOBS_AT_A_TIME]):
            known = pasts(step.batch, [row.proc for row in rows])
            for version in {row.version for row in rows}:
                owns = {
                    row.proc: known.get(row.proc, NO_PAST).own | _lowered(ads.row_status(row))
                    for row in rows
                    if row.version == version
                }
                own = judge if version is None else step.in_version(version).periodic()
                yield _judged(own, owns)
            start = rows[-1].pk + 1
    if step.row.rest_state not in (JobState.IDLE, JobState.HELD):
        return
    status = _lowered(ads.rest_status(step.row))
    for procs in sql.chunks(range(rows_stop, step.row.stop), _JOBS_AT_A_TIME):
        if judge.of(procs[0], status) is None and judge.uniform:
            return
        yield _judged(judge, dict.fromkeys(procs, status))


def _judged(judge: Projection[policy.Decision | None], owns: dict[int, AdText]) -> Due:
    due: Due = {}
    for proc, own in owns.items():
        if decision := judge.of(proc, own):
            due.setdefault((decision.move, decision.cause), []).append(proc)
    return due


def _lowered(ad: AdText) -> AdText:
    return {name.lower(): text for name, text in ad.items()}


def _usage(live: Live, now: float) -> AdText:
    ran = now - (live.started or now)
    if live.usage is None:
        return ads.usage(ran, 0, 0)
    figures = ads.usage(ran, live.usage.cpu_seconds, live.usage.peak_memory_kb)
    return figures | {"DiskUsage": str(live.usage.disk_kb)}
