"""The open batches, read from the database into the pool's lanes."""

import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from portal.jobs import ads, models, moves, sql
from portal.jobs.models import PROC_MASK, State, job_id
from portal.matchmaking.lanes import Batch, Line, Waiter
from portal.matchmaking.machines import Hold
from portal.matchmaking.pool import Clock, Pool
from portal.matchmaking.sharing import Account
from portal.matchmaking.sizes import Request
from portal.prepared import Lookup
from portal.workflows.store import merged

from .roster import Roster
from .steps import NO_PAST, OpenStep, Past, pasts

if TYPE_CHECKING:
    from .attempts import Live

SCAN_SECONDS = 0.05  # of one cycle, so that a huge batch delays nobody's claims
_ROWS_PER_READ = 2000
_ROWS_AHEAD = 256
_BATCH = Lookup(models.Batch, "id = %s", defer=("source", "findings"))
_STEPS = Lookup(models.Step, 'batch_id = %s ORDER BY "first"', defer=("definition",))
_SOME_STEPS = Lookup(
    models.Step,
    'batch_id = %s AND "first" >= %s AND "first" < %s ORDER BY "first"',
    defer=("definition",),
)


class OpenBatch:
    def __init__(self, queued: Batch, owner_id: int) -> None:
        self.id, self.queued, self.owner_id = queued.id, queued, owner_id
        queued.large_inputs = lambda proc: self.step_of(proc).large_inputs(proc)
        self.revision = -1
        self.steps: list[OpenStep] = []
        self.scanned = 0  # the idle jobs below this proc are in lanes
        self.is_workflow = False
        self.lives: dict[str, Live] = {}
        self.max_failures = 0
        self.submitted = 0.0
        self.barred: set[int] = set()
        self.judged_version = 0  # failures before that fix say nothing of a machine

    def step_of(self, proc: int) -> OpenStep:
        return self.steps[bisect_right(self.steps, proc, key=lambda step: step.row.first) - 1]

    def describe(self, proc: int, past: Past = NO_PAST) -> tuple[Waiter, Request]:
        step, own = self.step_of(proc), None
        if past is not NO_PAST:
            step, own = step.in_version(past.version), past.own
        terms = step.terms.of(proc, own)
        group = self.queued.owner.group_for(terms.group)
        untried = bool(terms.max_idle) and not past.attempts
        after_trial = 0 < self.queued.trial_jobs <= proc
        return Waiter(self.queued, terms, group, untried, after_trial), step.request.of(proc, own)

    def make_rows(self, procs: Sequence[int]) -> None:
        for proc in sorted(procs, reverse=True):
            step = self.step_of(proc)
            if proc >= step.rows_stop:
                step.rows_stop = min(proc + _ROWS_AHEAD, step.row.stop)
                moves.make_rows(step.row.pk, step.rows_stop)


class Backlog:
    def __init__(self, pool: Pool, roster: Roster) -> None:
        self.pool, self.roster = pool, roster
        self.batches: dict[int, OpenBatch] = {}
        self.behind: set[int] = set()  # workflows that may have nodes whose files wait to be read
        self._scans: dict[int, Iterator[None]] = {}
        self._lines: WeakValueDictionary[object, Line] = WeakValueDictionary()

    @property
    def scanning(self) -> bool:
        return bool(self._scans or self.behind)

    def read(self, batch_id: int, clock: Clock, holds: Iterable[Hold]) -> OpenBatch | None:
        """Forgets which of its jobs wait, and starts to find out again."""
        row = _BATCH.first(batch_id)
        if row is None:
            return None
        owner = self.roster.user(row.owner_id, clock)
        line = self._lines.setdefault((row.owner_id, row.name) if row.named else row.pk, Line())
        if batch_id not in self.batches:
            self.batches[batch_id] = OpenBatch(Batch(batch_id, owner, line), row.owner_id)
            self._read_bars(self.batches[batch_id])
        batch = self.batches[batch_id]
        self.pool.close_all(batch.queued)
        if batch.owner_id != row.owner_id:
            batch.owner_id = row.owner_id
            self._hand_over(batch.queued, owner, line, holds, clock.now)
        identity = ads.identity(owner.name, [group.name for group in owner.groups], row.created)
        steps = _STEPS.all(batch_id)
        for step in steps:
            step.batch = row
        batch.steps = [OpenStep(step, identity, self.pool.machines_read) for step in steps]
        # A workflow's steps open in any order. A job that is in a lane twice is claimed once.
        batch.revision, batch.scanned = row.revision, PROC_MASK if row.workflow else 0
        batch.is_workflow = row.workflow
        self.behind.update([batch_id] * row.workflow)
        batch.max_failures, batch.submitted = row.max_failures, row.created.timestamp()
        batch.queued.trial_jobs = row.trial_jobs if row.trial == models.Trial.RUNNING else 0
        batch.queued.held_after_running = 0
        if row.held:
            self.count_held(batch)
        self._scans.pop(batch_id, None)
        if row.idle:
            self._scans[batch_id] = self._scan(batch, batch.steps)
        elif not row.workflow:
            batch.scanned = row.total
        return batch

    def read_steps(self, batch: OpenBatch, changed: Iterable[range]) -> None:
        """A workflow has opened, closed, rewritten or added the steps of these jobs."""
        known, opened = batch.steps[0], []
        for procs in merged(changed):
            for row in _SOME_STEPS.all(batch.id, procs.start, procs.stop):
                row.batch = known.row.batch
                step = OpenStep(row, known.identity, self.pool.machines_read)
                at = bisect_right(batch.steps, row.first - 1, key=lambda each: each.row.first)
                batch.steps[at : at + 1] = [step]
                opened += [] if row.gated else [step]
        if opened:
            self._scans[batch.id] = chain(self._scans.pop(batch.id, ()), self._scan(batch, opened))

    def _hand_over(
        self, queued: Batch, owner: Account, line: Line, holds: Iterable[Hold], now: float
    ) -> None:
        """Its running jobs count as the new owner's from now on."""
        own = [hold for hold in holds if hold.waiter.batch is queued]
        for hold in own:
            self.pool.release(hold, now)
        queued.owner, queued.line = owner, line
        for hold in own:
            hold.waiter = hold.waiter._replace(group=owner.group_for(hold.waiter.terms.group))
            self.pool.take(hold, now)

    def _read_bars(self, batch: OpenBatch) -> None:
        bars = sql.run("SELECT machine_id FROM jobs_bar WHERE batch_id = %s", [batch.id])
        batch.barred = {machine for (machine,) in bars}
        batch.queued.shuns = set(batch.barred)

    def count_held(self, batch: OpenBatch) -> None:
        keys = (job_id(batch.id, 0), job_id(batch.id, PROC_MASK))
        held = models.Job.objects.filter(pk__range=keys, state=State.HELD, attempts__gt=0)
        batch.queued.held_after_running = held.count()

    def close(self, batch: OpenBatch) -> None:
        """None of its jobs waits any more, and no match made so far is claimed."""
        self.pool.close_all(batch.queued)
        self._scans.pop(batch.id, None)
        batch.revision = -1

    def forget(self, batch: OpenBatch) -> None:
        self.close(batch)
        del self.batches[batch.id]

    def scan(self) -> None:
        """Takes the batches in turn, the newest first: it is the one that somebody waits for."""
        deadline = time.thread_time() + SCAN_SECONDS
        while self._scans and time.thread_time() < deadline:
            batch_id, scan = self._scans.popitem()
            if next(scan, StopIteration) is not StopIteration:
                self._scans = {batch_id: scan, **self._scans}

    def requeue(self, batch: OpenBatch, procs: Sequence[int]) -> None:
        known = pasts(batch.id, procs)
        for proc in sorted(procs, reverse=True):
            if proc < batch.scanned:
                self._wait(batch, range(proc, proc + 1), known.get(proc, NO_PAST))

    def _wait(self, batch: OpenBatch, procs: range, past: Past = NO_PAST) -> None:
        waiter, request = batch.describe(procs.start, past)
        self.pool.wait(waiter, procs, request)

    def _scan(self, batch: OpenBatch, steps: list[OpenStep]) -> Iterator[None]:
        """Yields whenever it has worked for a while."""
        pause = time.thread_time() + SCAN_SECONDS
        for step in (step for step in steps if not step.row.gated):
            for procs, past in self._idle(step):
                alike = step.terms.uniform and step.request.uniform
                cut = max(0, batch.queued.trial_jobs - procs.start)
                for some in filter(
                    None, (procs[:cut], procs[cut:]) if alike else sql.chunks(procs, 1)
                ):
                    self._wait(batch, range(some[0], some[-1] + 1), past)
                    batch.scanned = max(batch.scanned, some[-1] + 1)
                    if time.thread_time() > pause:
                        if len(batch.queued.lanes) > 1 and step.row.rest_state == State.IDLE:
                            self._keep_rows_near(batch, some[-1])
                        yield
                        pause = time.thread_time() + SCAN_SECONDS
            batch.scanned = max(batch.scanned, step.row.stop)

    def _keep_rows_near(self, batch: OpenBatch, proc: int) -> None:
        """Its jobs may start out of order, and one far ahead would need all its rows at once."""
        moves.lock(batch.id)
        batch.make_rows([proc])

    def _idle(self, step: OpenStep) -> Iterator[tuple[range, Past]]:
        row, start = step.row, step.row.first
        while start < row.rest.start:
            rows = sql.run(
                "SELECT id FROM jobs_job WHERE state = 'idle' AND id >= %s AND id < %s"
                f" ORDER BY id LIMIT {_ROWS_PER_READ}",
                [job_id(step.batch, start), job_id(step.batch, row.rest.start)],
            )
            procs = [key & PROC_MASK for (key,) in rows]
            known = pasts(step.batch, procs)
            yield from ((range(proc, proc + 1), known.get(proc, NO_PAST)) for proc in procs)
            start = procs[-1] + 1 if len(procs) == _ROWS_PER_READ else row.rest.start
        if row.rest and row.rest_state == State.IDLE:
            yield row.rest, NO_PAST
