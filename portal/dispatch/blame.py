"""Job or machine? A machine that fails what others complete is barred from that batch.

A run of failures only makes it a suspect. The proof is that one of those jobs completes elsewhere.
"""

from dataclasses import dataclass, field
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from portal.jobs import models, moves, sql
from portal.jobs.models import PROC_MASK, job_id
from portal.jobs.moves import Cause, Move
from portal.matchmaking.explain import Explainer
from portal.matchmaking.machines import Machine
from portal.matchmaking.survey import machines_of
from portal.pool.models import Machine as MachineRow
from roost.reasons import Reason

from . import policy
from .attempts import Live
from .backlog import OpenBatch
from .state import State
from .steps import NO_PAST, pasts

FIRST_RUN = 3  # failures in a row that make a suspect of a machine that has completed none
LATER_RUN = 10  # and of one that has
BATCHES_FOR_QUARANTINE = 3
QUARANTINE_MEMORY = timedelta(days=1)
FIRST_PROBE_SECONDS, LAST_PROBE_SECONDS = 300, 3600
_FAULTS = (Reason.START_FAILED, Reason.INPUT_FAILED, Reason.OUTPUT_FAILED)
_FAILURES = (*_FAULTS, Reason.EXIT_CODE, Reason.SIGNAL)


@dataclass(eq=False)
class Record:
    """How one batch has fared on one machine."""

    completed: int = 0
    failures: int = 0
    run: list[tuple[int, int]] = field(default_factory=list)  # proc and attempt, since a success
    acquittals: int = 0
    test: int | None = None  # the proc that runs elsewhere, to find out

    @property
    def suspect(self) -> bool:
        benefit_of_doubt: int = 4**self.acquittals
        return len(self.run) >= (LATER_RUN if self.completed else FIRST_RUN) * benefit_of_doubt

    @property
    def sound(self) -> bool:
        return self.completed > self.failures and not self.suspect


class Blame:
    def __init__(self, state: State) -> None:
        self.state = state
        self._records: dict[OpenBatch, tuple[int, dict[Machine, Record]]] = {}
        self._open: set[OpenBatch] = set()  # those with a suspect

    def weigh(self, live: Live, decision: policy.Decision, succeeded: bool) -> policy.Decision:
        """Takes note of an ending. A failure on a machine known to be bad costs the job nothing."""
        machine, batch = live.agent.machine, live.batch
        failed = decision.move is Move.RETRY or decision.cause.code in _FAILURES
        if not succeeded and (not failed or live.options.run_once):
            return decision
        records = self._current(batch)
        if live.version > batch.judged_version:
            batch.judged_version = live.version
            records.clear()
        record = records.setdefault(machine, Record())
        if succeeded:
            record.completed, record.run, record.test = record.completed + 1, [], None
            self._worked(machine)
        elif machine.quarantined or (
            machine.id in batch.barred and live.hold.waiter.shuns(machine.id)
        ):
            self._failed_again(machine)
            return policy.Decision(Move.REQUEUE, _refund(machine))
        elif batch.is_workflow and decision.move is Move.FAIL:
            return decision  # RETRY, scripts and FINAL count on it, so it cannot be taken back
        elif machine.id not in batch.barred:
            record.failures += 1
            record.run.append((live.proc, live.number))
        for suspect, theirs in records.items() if batch in self._open else ():
            if suspect is not machine and theirs.test == live.proc:
                self._conclude(batch, suspect, theirs, guilty=succeeded)
        if record.suspect:
            self._open.add(batch)
        return decision

    def _current(self, batch: OpenBatch) -> dict[Machine, Record]:
        """Failures from before a user's edit or rerun say nothing about the successes after it."""
        revision, records = self._records.get(batch, (None, {}))
        if revision != batch.revision:
            records = {}
            self._records[batch] = batch.revision, records
        return records

    def _conclude(self, batch: OpenBatch, suspect: Machine, record: Record, guilty: bool) -> None:
        record.test = None
        if guilty:
            batch.barred.add(suspect.id)
        else:
            record.run, record.acquittals = [], record.acquittals + 1

    def act(self, ticks: bool) -> None:
        """After the cycle's endings are written, so that a batch never looks finished between."""
        state = self.state
        for batch in [each for each in self._open if ticks or each.id in state.changed_batches]:
            state.lock(batch.id)
            self._judge(batch)
        if ticks:
            for batch in [each for each in self._records if each.id not in state.backlog.batches]:
                del self._records[batch]
                self._open.discard(batch)
            for batch in state.backlog.batches.values():
                if batch.queued.shuns:
                    self._see_if_cornered(batch)

    def _judge(self, batch: OpenBatch) -> None:
        records, shunned = self._current(batch), set(batch.barred)
        suspects = {machine: record for machine, record in records.items() if record.suspect}
        witnessed = any(record.sound for record in records.values())
        for machine, record in suspects.items():
            if machine.id in batch.barred:
                self._bar(batch, machine, record)
            elif witnessed and self._test(batch, machine, record, set(suspects)):
                shunned.add(machine.id)
            elif not witnessed and self._may_be_witnessed(batch):
                shunned.add(machine.id)  # or it would fail them all before another ends one
        if not any(record.suspect for record in records.values()):
            self._open.discard(batch)
        if shunned != batch.queued.shuns:
            batch.queued.shuns = shunned
            self._see_if_cornered(batch)
            self.state.pool.fresh_lanes.update(batch.queued.lanes.values())

    def _may_be_witnessed(self, batch: OpenBatch) -> bool:
        """Whether a machine that has failed none of its jobs is running one."""
        records, machines = self._current(batch), self.state.pool.machines
        running = (machines.get(key) for key, jobs in batch.queued.line.on_machine.items() if jobs)
        return any(each not in records or not records[each].failures for each in running if each)

    def _test(
        self, batch: OpenBatch, machine: Machine, record: Record, suspects: set[Machine]
    ) -> bool:
        """Has one of the jobs that failed there run elsewhere. False if none can."""
        if record.test is not None:
            tested = models.Job.objects.get(pk=job_id(batch.id, record.test))
            if tested.state in (moves.IDLE, moves.RUNNING):
                return True
        explainer = Explainer(self.state.pool, self.state.clock)
        for proc, _ in record.run[-LATER_RUN:]:
            waiter, request = batch.describe(proc, pasts(batch.id, [proc]).get(proc, NO_PAST))
            others = machines_of(explainer.fitting(waiter.terms.shape, request)) - suspects
            job = models.Job.objects.get(pk=job_id(batch.id, proc))
            if not any(each.available for each in others) or job.state == models.State.REMOVED:
                continue
            if job.state == models.State.COMPLETED:  # its own retry has made the test
                batch.barred.add(machine.id)
                self._bar(batch, machine, record)
                return True
            if job.state in (moves.IDLE, moves.RUNNING) or self._run_again(batch, machine, [proc]):
                record.test = proc
                return True
        self._conclude(batch, machine, record, guilty=False)
        return False

    def _bar(self, batch: OpenBatch, machine: Machine, record: Record) -> None:
        message = (
            f"{machine.name} failed {len(record.run):,} jobs in a row, and one of them then"
            " completed elsewhere. It gets no more of this batch, and those jobs run again."
        )
        if models.Bar.objects.get_or_create(batch_id=batch.id, machine_id=machine.id)[1]:
            moves.record(batch.id, [None], "bar", Cause(Reason.BAD_MACHINE, message))
        tries = [(job_id(batch.id, proc), number) for proc, number in record.run]
        sql.run_many(
            "UPDATE jobs_job SET completions = completions - 1 WHERE completions > 0 AND id IN"
            " (SELECT job_id FROM jobs_attempt WHERE job_id = %s AND number = %s"
            " AND outcome = 'exited')",
            tries,
        )
        procs = sorted({proc for proc, _ in record.run})
        self._run_again(batch, machine, procs)
        running = list(batch.lives.values())
        known = pasts(batch.id, [live.proc for live in running])
        for live in running:
            live.past = live.past._replace(completions=known[live.proc].completions)
        record.run = []
        self._consider_quarantine(machine)

    def _run_again(self, batch: OpenBatch, machine: Machine, procs: list[int]) -> list[int]:
        """Those that are still as a failure left them."""
        keys = [
            key
            for chunk in sql.chunks(procs)
            for key in _still_failed(batch.id, list(chunk)).values_list("pk", flat=True)
        ]
        procs = [key & PROC_MASK for key in keys]
        moved = moves.apply(Move.REFUND, batch.id, procs, _refund(machine))
        self.state.backlog.requeue(batch, moved)
        self.state.backlog.count_held(batch)
        self.state.changed_batches.add(batch.id)
        return moved

    def _see_if_cornered(self, batch: OpenBatch) -> None:
        """Jobs that fit no other machine must not wait for ever."""
        explainer, queued = Explainer(self.state.pool, self.state.clock), batch.queued
        cornered = set()
        for lane in list(queued.lanes.values())[:100]:
            fitting = machines_of(explainer.fitting(lane.waiter.terms.shape, lane.head.request))
            if fitting and all(machine.id in queued.shuns for machine in fitting):
                cornered.add(lane.waiter.terms.shape)
                self.state.pool.fresh_lanes.add(lane)
        queued.cornered |= cornered

    def _consider_quarantine(self, machine: Machine) -> None:
        now = timezone.now()
        recent = now - QUARANTINE_MEMORY
        if machine.last_success is not None:
            recent = max(
                recent, now - timedelta(seconds=self.state.clock.now - machine.last_success)
            )
        bars = models.Bar.objects.filter(machine=machine.id, created__gte=recent)
        if bars.count() >= BATCHES_FOR_QUARANTINE and not machine.quarantined:
            self._quarantine(machine, True)
            self._failed_again(machine)

    def _failed_again(self, machine: Machine) -> None:
        if machine.quarantined:
            pause = max(FIRST_PROBE_SECONDS, 2 * machine.probe_seconds)
            machine.probe_seconds = min(pause, LAST_PROBE_SECONDS)
            machine.probe_at = self.state.clock.now + machine.probe_seconds

    def _worked(self, machine: Machine) -> None:
        machine.last_success = self.state.clock.now
        if machine.quarantined:
            self._quarantine(machine, False)

    def _quarantine(self, machine: Machine, quarantined: bool) -> None:
        machine.quarantined, machine.probe_seconds = quarantined, 0
        since = timezone.now() if quarantined else None
        MachineRow.objects.filter(pk=machine.id).update(quarantined=since)
        self.state.changed_machines.add(machine.id)


def _refund(machine: Machine) -> Cause:
    return Cause(Reason.BAD_MACHINE, f"{machine.name} may be at fault, so it runs again elsewhere.")


def _still_failed(batch: int, procs: list[int]) -> QuerySet[models.Job]:
    jobs = models.Job.objects.filter(pk__in=[job_id(batch, proc) for proc in procs])
    ended = Q(state=models.State.FAILED) | Q(state=models.State.HELD, reason_code__in=_FAULTS)
    return jobs.filter(ended)
