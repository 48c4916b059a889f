"""What the dispatcher holds in memory. All of it can be read again from the database."""

from collections.abc import Iterable
from contextlib import suppress

from portal.jobs import models, moves
from portal.jobs.models import PROC_BITS, PROC_MASK, job_id
from portal.matchmaking.filters import machine_rank
from portal.matchmaking.machines import Hold
from portal.matchmaking.pool import Clock, Pool
from portal.matchmaking.sizes import Request
from portal.overview.tallies import Tallies
from roost import protocol
from roost.submit.edits import edited
from roost.submit.staging import StagingError

from .attempts import Live, prepare
from .backlog import Backlog, OpenBatch
from .events import Close, Send
from .log_rate import LogRate
from .reasons import Reasons
from .roster import Agent, Roster
from .steps import NO_PAST, pasts


class State:
    def __init__(self, clock: Clock) -> None:
        self.pool = Pool()
        self.roster = Roster(self.pool)
        self.backlog = Backlog(self.pool, self.roster)
        self.lives: dict[str, Live] = {}
        self.watched: dict[str, Live] = {}  # those with a policy that time can trip
        self.tallies = Tallies()
        self.reasons = Reasons(self.pool)
        self.log_rate = LogRate()
        self.begin(clock)

    def begin(self, clock: Clock) -> None:
        """Starts a cycle, which is one transaction."""
        self.clock = clock
        self.sends: list[Send] = []
        self.changed_batches: set[int] = set()
        self.changed_machines: set[int] = set()
        self.changed_logs: set[int] = set()
        self._locked: set[int] = set()

    def send(self, agent: Agent, message: protocol.FromPortal | protocol.Claims | Close) -> None:
        if agent.session:
            self.sends.append(Send(agent.session, message))

    def lock(self, batch_id: int) -> None:
        """Comes before any change to a batch. If a user got there first, memory catches up."""
        if batch_id not in self._locked:
            self._locked.add(batch_id)
            known = self.backlog.batches.get(batch_id)
            if moves.lock(batch_id) != (known and known.revision):
                self.read(batch_id)

    def read(self, batch_id: int) -> None:
        holds = (live.hold for live in self.lives.values())
        batch = self.backlog.read(batch_id, self.clock, holds)
        if batch is None and (deleted := self.backlog.batches.get(batch_id)):
            self.backlog.close(deleted)
            self.stop(live for live in deleted.lives.values() if not live.stopping)
        if batch and batch.lives:
            own = self.stop_ended(batch)
            known = pasts(batch_id, [live.proc for live in own])
            for live in own:
                if edits := known.get(live.proc, NO_PAST).edits:
                    live.past = live.past._replace(edits=edits)
                self._watch(live)

    def stop_ended(self, batch: OpenBatch) -> list[Live]:
        """Stops those of its attempts that have ended in the database. Returns all of them."""
        keys = (job_id(batch.id, 0), job_id(batch.id, PROC_MASK))
        attempts = models.Attempt.objects.filter(models.LIVE, job__pk__range=keys)
        still = set(attempts.values_list("pk", flat=True))
        own = list(batch.lives.values())
        self.stop(live for live in own if live.id not in still and not live.stopping)
        return own

    def stop(self, lives: Iterable[Live]) -> None:
        """For attempts that have ended in the database."""
        by_agent: dict[Agent, list[str]] = {}
        for live in lives:
            live.stopping = True
            by_agent.setdefault(live.agent, []).append(live.id)
        for agent, attempts in by_agent.items():
            self.send(agent, protocol.Stop(attempts=attempts))
            self.changed_machines.add(agent.machine.id)

    def add(self, live: Live) -> None:
        self.lives[live.id] = live.agent.lives[live.id] = live.batch.lives[live.id] = live
        self._watch(live)
        self._touch(live)

    def _watch(self, live: Live) -> None:
        options = live.options
        if options.periodic or options.execute_seconds or options.job_seconds:
            self.watched[live.id] = live

    def remove(self, live: Live) -> None:
        del self.lives[live.id], live.agent.lives[live.id], live.batch.lives[live.id]
        self.watched.pop(live.id, None)
        self.pool.release(live.hold, self.clock.now)
        self._touch(live)

    def _touch(self, live: Live) -> None:
        self.changed_batches.add(live.batch.id)
        self.changed_machines.add(live.agent.machine.id)

    def restore_attempts(self) -> None:
        by_batch: dict[int, list[models.Attempt]] = {}
        for row in models.Attempt.objects.filter(models.LIVE).order_by("pk"):
            by_batch.setdefault(row.job_id >> PROC_BITS, []).append(row)
            if row.machine_id not in self.roster.agents:  # revoked: the first sweep ends these
                self.roster.add(row.machine, self.clock)
        for batch_id, attempts in by_batch.items():
            self.lock(batch_id)
            self._restore(self.backlog.batches[batch_id], attempts)

    def _restore(self, batch: OpenBatch, rows: list[models.Attempt]) -> None:
        now = self.clock.now
        known = pasts(batch.id, [row.job_id & PROC_MASK for row in rows])
        for row in rows:
            proc, agent = row.job_id & PROC_MASK, self.roster.agents[row.machine_id]
            past, slot = known.get(proc, NO_PAST), agent.machine.slot(row.slot)
            waiter, _ = batch.describe(proc, past)
            size = Request(
                row.cpus, row.memory_mb, row.disk_kb, tuple((row.resources or {}).items())
            )
            number = int(row.slot_name.partition("_")[2] or slot.free_number())
            since = now - row.run_seconds  # the wall clock may have jumped since its claim
            hold = Hold(slot, number, size, row.devices or {}, waiter, proc, since, row.ahead)
            hold.machine_rank = machine_rank(waiter.terms.shape, slot, now)
            step = batch.step_of(proc).in_version(row.version)
            job = edited(step.definition.job(batch.id, proc), step.row.edits, past.edits)
            claimed = row.claimed.timestamp()
            live = Live(row.pk, agent, batch, hold, row.number, past, claimed, job, row.version)
            live.filled = row.filled
            if row.started:
                live.started = since
                live.stretch_started = now if past.checkpoint == row.number else since
            with suppress(StagingError):  # the machine's ad has changed since the claim
                prepare(live)
            self.pool.take(hold, now)
            self.add(live)
