"""The rules by which nodes go on. They apply in the transaction of the move that causes them.

A node waits for its parents, runs its stages in order, and ends. A subdag's stage "job" is the run
of the nodes that it holds, and the workflow is itself such a subdag.
"""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

from portal.jobs.moves import Cause, Move
from portal.refusals import Refusal
from roost.dag.nodes import ROOT, Stage
from roost.reasons import Reason
from roost.submit.findings import DescriptionError, shown

from . import late, macros
from .folder import Folder
from .ledger import NOT_RUN, NOT_SUBMITTED, Ledger, Outcome
from .models import ENDED, SPOILED, STAGED, Phase, Status
from .store import Nodes, Run

_STAGES: dict[str, Stage] = {Phase.PRE: "pre", Phase.JOB: "job", Phase.POST: "post"}
# Of one transaction. Further nodes stay ready, so that the dispatcher serves others in between.
READING_SECONDS = 0.2
_ADMITTED_AT_ONCE = 200
_EXCUSES = {
    "failed": "Its node succeeded all the same, by a script or by ABORT-DAG-ON.",
    "removed": "It was stopped. Its node succeeded all the same, by a script or by ABORT-DAG-ON.",
}


def _skipped(why: str) -> Cause:
    return Cause(Reason.SKIPPED, f"It did not need to run: {why}.")


class Progress:
    """Each call queues what follows from it, and `finish` works that off."""

    def __init__(self, batch: int) -> None:
        self.nodes, self.ledger, self.folder = Nodes(batch), Ledger(batch), Folder(batch)
        self._due: deque[Callable[[], None]] = deque()
        self._throttles: dict[tuple[Run, str, int], None] = {}  # subdag, category and its limit
        self._retried: set[Run] = set()
        self._reading_seconds = 0.0
        self.is_behind = False  # nodes are ready whose files it had no time to read

    def finish(self) -> None:
        while self._due or self._throttles:
            while self._due:
                self._due.popleft()()
            throttles, self._throttles = self._throttles, {}
            self._admit(list(throttles))
        self.nodes.write()
        self.ledger.write()

    def open_jobs(self) -> int:
        """How many jobs have not ended, once all that is due has been done."""
        self.finish()
        return sum(self.ledger.counters())

    def reshaped(self) -> None:
        self.folder = Folder(self.nodes.batch)

    def _then(self, step: Callable[..., None], *arguments: object) -> None:
        self._due.append(partial(step, *arguments))

    # One node's stages

    def _start(self, run: Run) -> None:
        if run.phase != Phase.WAITING or run.waiting:
            return
        if run.spec.kind == "join":
            self._end(run, Phase.DONE, Cause())
        elif "pre" in run.jobs:
            self._enter(run, Phase.PRE)
        else:
            self._queue(run)

    def _queue(self, run: Run) -> None:
        if run.spec.noop:
            self._after_job(run, Outcome(True, 0))
        elif run.spec.category_limit:
            run.phase = Phase.QUEUED
            self._throttle(run)
        else:
            self._make_ready(run)

    def _make_ready(self, run: Run) -> None:
        if self.nodes.scope_of(run).spec.max_jobs:
            run.phase = Phase.READY
            self._throttles[self.nodes.scope_of(run), "", 0] = None
        else:
            self._start_job(run)

    def _throttle(self, run: Run) -> None:
        """The node has come to wait for room, or has left some."""
        scope = self.nodes.scope_of(run)
        if run.spec.category_limit:
            self._throttles[scope, run.spec.category, run.spec.category_limit] = None
        if scope.spec.max_jobs:
            self._throttles[scope, "", 0] = None

    def admit_ready(self, scopes: list[Run]) -> None:
        self._throttles |= {(scope, "", 0): None for scope in scopes}

    def _admit(self, throttles: list[tuple[Run, str, int]]) -> None:
        """A node first gets its place in the category, and keeps that while it is ready."""
        nodes = self.nodes
        nodes.write()
        for scope, category, limit in throttles:
            room = limit and limit - nodes.count(scope, (Phase.READY, Phase.JOB), category)
            for run in nodes.next_in_turn(scope, Phase.QUEUED, category, room) if room > 0 else ():
                self._make_ready(run)
        nodes.write()
        for scope in [scope for scope, category, _ in throttles if not category]:
            limit = scope.spec.max_jobs
            room = limit - nodes.count(scope, [Phase.JOB]) if limit else _ADMITTED_AT_ONCE
            admitted = nodes.next_in_turn(scope, Phase.READY, None, room) if room > 0 else []
            for run in admitted:
                self._start_job(run)
            self.is_behind |= not limit and len(admitted) == room

    def _start_job(self, run: Run) -> None:
        run.phase = Phase.JOB
        is_due = late.is_due(self.folder, run)
        if (is_due or run.spec.may_change) and not self._prepare(run, is_due):
            return
        if run.is_subdag:
            self.recount(run)
        else:
            self._enter(run, Phase.JOB)

    def _prepare(self, run: Run, reads: bool) -> bool:
        """Whether its jobs may start now."""
        if self._reading_seconds > READING_SECONDS:
            run.phase, self.is_behind = Phase.READY, True
            return False
        started = time.thread_time()
        try:
            if reads:
                late.read_again(self.nodes, self.ledger, self.folder, run)
                self.reshaped()
            if not run.is_subdag:
                late.try_jobs(self.nodes, run)
        except (DescriptionError, Refusal) as error:  # the latter, if the storage has lost a file
            cause = Cause(Reason.BAD_DESCRIPTION, str(error)[:2000].replace("\0", " "))
            self.ledger.move(Move.REFUSE, run.jobs.get("job", ()), cause)
            self._sweep_within(run, Phase.CANCELLED, cause._replace(code=Reason.PARENT_FAILED))
            self._then(self._after_job, run, Outcome(False, NOT_SUBMITTED))
            return False
        finally:
            self._reading_seconds += time.thread_time() - started
        return True

    def _enter(self, run: Run, phase: Phase) -> None:
        run.phase, stage = phase, _STAGES[phase]
        self.ledger.open(run.jobs[stage], macros.of_stage(self.nodes, self.ledger, run, stage))
        self._then(self.look, run)  # its owner may have removed the jobs while they waited

    def look(self, run: Run) -> None:
        """Goes on if the jobs of the node's stage have ended."""
        stage = _STAGES.get(run.phase)
        if stage is None or (run.is_subdag and stage == "job"):
            return
        outcome = self.ledger.outcome(run.jobs[stage])
        if outcome is None:
            return
        self.ledger.close(run.jobs[stage])
        if not outcome.ok and len(run.jobs[stage]) > 1:
            message = f"Another job of node {shown(run.name)} did not succeed."
            self.ledger.move(Move.REMOVE, run.jobs[stage], Cause(Reason.PARENT_FAILED, message))
        self.folder.record(run, stage)
        script = run.spec.script(stage)
        if script and script.defer and script.defer[0] == outcome.code:
            message = f"It exited with {outcome.code}, so DEFER runs it again."
            self.ledger.move(Move.RERUN, run.jobs[stage], Cause(Reason.RETRY, message))
            self.ledger.defer(run.jobs[stage], script.defer[1])
            self._enter(run, Phase(run.phase))
        else:
            after = {"pre": self._after_pre, "job": self._after_job, "post": self._judge}
            after[stage](run, outcome)

    def _after_pre(self, run: Run, outcome: Outcome) -> None:
        run.pre_code = outcome.code
        if outcome.code == run.spec.pre_skip:
            run.exit_code = 0
            self._end(run, Phase.DONE, _skipped(f"its PRE script exited with {outcome.code}"))
        elif outcome.code == run.spec.abort_on:
            self._judge(run, outcome)
        elif outcome.ok:
            self._queue(run)
        elif "post" in run.jobs and self.nodes.scope_of(run).spec.always_run_post:
            self._after_job(run, Outcome(False, NOT_RUN))
        else:
            self._judge(run, outcome)

    def _after_job(self, run: Run, outcome: Outcome) -> None:
        if run.phase in ENDED:
            return
        run.job_code = outcome.code
        if run.number == ROOT:
            run.phase, run.exit_code = Phase.DONE if outcome.ok else Phase.FAILED, outcome.code
            return
        self._throttle(run)
        if (scope := self.nodes.scope_of(run)).status and not run.spec.final:
            cause = Cause(Reason.ABORTED, "Its workflow was stopped.")
            self._end(run, Phase.CANCELLED if scope.job_code else Phase.DONE, cause)
        elif "post" in run.jobs:
            self._enter(run, Phase.POST)
        else:
            self._judge(run, outcome)

    def _judge(self, run: Run, outcome: Outcome) -> None:
        """The part that ran last decides."""
        spec, (ok, code) = run.spec, outcome
        run.exit_code = code
        if code == spec.abort_on:
            returned = code if spec.abort_return is None else spec.abort_return
            message = f"Node {shown(run.name)} exited with {code}, and ABORT-DAG-ON ended the run."
            cause = Cause(Reason.ABORTED if returned else Reason.SKIPPED, message)
            self._end(run, Phase.DONE if ok or not returned else Phase.FAILED, cause)
            self.abort(self.nodes.scope_of(run), Status.ABORTED, cause, returned)
        elif ok:
            why = "its node is marked NOOP" if spec.noop else "its node succeeded without it"
            self._end(run, Phase.DONE, _skipped(why))
        elif run.retries < spec.retries and code != spec.unless_exit and run not in self._retried:
            self._retried.add(run)  # if it fails again before any job has run, it always will
            self._retry(run)
        else:
            self._end(
                run, Phase.FAILED, Cause(Reason.PARENT_FAILED, f"Node {shown(run.name)} failed.")
            )

    def _retry(self, run: Run) -> None:
        """As after a rescue, a subdag that failed runs only what is left of it."""
        retries = run.retries + 1
        message = f"Node {shown(run.name)} failed. This is retry {retries} of {run.spec.retries}."
        cause, everything = Cause(Reason.RETRY, message), run.job_code == 0
        subdags = [run] * run.is_subdag
        for subdag in subdags:
            for inner in self.nodes.within(subdag):
                if everything or inner.phase in SPOILED or inner.spec.final:
                    self.reset(inner, cause)
                    subdags += [inner] * inner.is_subdag
        self.reset(run, cause)
        run.retries = retries
        self._then(self._start, run)

    def reset(self, run: Run, cause: Cause) -> None:
        """It waits again. The nodes that it holds are left to the caller."""
        if run.phase in STAGED and (procs := run.jobs.get(_STAGES[run.phase])):
            if self.ledger.outcome(procs) is None:
                self.ledger.move(Move.REMOVE, procs, cause)
            self.ledger.close(procs)
        self.ledger.move(Move.RERUN, run.procs, cause)
        self._throttle(run)
        run.phase, run.retries, run.status = Phase.WAITING, 0, Status.OK
        run.pre_code = run.job_code = run.exit_code = None

    # What a node's end means for the others

    def _end(self, run: Run, phase: Phase, cause: Cause) -> None:
        """`cause` is for the node's jobs that have not run, and for its descendants'."""
        self._settle_jobs(run, phase, cause)
        self._sweep_within(run, phase, cause)
        scope = self.nodes.scope_of(run)
        for child in self.nodes.some(run.spec.children):
            if child.phase == Phase.WAITING and phase == Phase.DONE:
                child.waiting -= 1
                self._then(self._start, child)
            elif child.phase == Phase.WAITING:
                self._then(self._cancel, child, _below(run, cause))
        if run.spec.final:
            self._then(self._close, scope)
            return
        scope.unended -= 1
        scope.failed += phase == Phase.FAILED
        scope.cancelled += phase == Phase.CANCELLED
        if not scope.unended:
            self._then(self._close, scope)

    def _settle_jobs(self, run: Run, phase: Phase, cause: Cause) -> None:
        """All jobs of a node that succeeded are completed, whatever their own exit codes."""
        if run.phase in STAGED and (procs := run.jobs.get(_STAGES[run.phase])):
            self.ledger.close(procs)
        ran_well = run.job_code == 0 and not run.pre_code and not run.spec.noop
        was_open, run.phase = run.phase in STAGED, phase
        if phase != Phase.DONE:
            self.ledger.move(Move.REMOVE, run.procs, cause)
        elif not ran_well or run.exit_code != 0:
            if was_open and run.exit_code is None:  # an abort with RETURN 0 has cut it short
                self.ledger.move(Move.REMOVE, run.procs, cause)
            for procs in run.jobs.values() if was_open else ():
                for proc, state in self.ledger.unsuccessful(procs):
                    self.ledger.move(Move.EXCUSE, [proc], Cause(Reason.EXCUSED, _EXCUSES[state]))
            self.ledger.move(Move.SKIP, run.procs, cause)

    def _sweep_within(self, run: Run, phase: Phase, cause: Cause) -> None:
        """The nodes of a subdag that has not run share its fate."""
        fate = Phase.DONE if phase == Phase.DONE else Phase.CANCELLED
        subdags = [run] * run.is_subdag
        for subdag in subdags:
            for inner in self.nodes.within(subdag):
                if inner.phase not in ENDED:
                    self._settle_jobs(inner, fate, cause)
                    subdags += [inner] * inner.is_subdag

    def _cancel(self, run: Run, cause: Cause) -> None:
        if run.phase == Phase.WAITING:
            self._end(run, Phase.CANCELLED, cause)

    # Subdags

    def recount(self, scope: Run) -> None:
        """Starts the subdag, or goes on with it from wherever its nodes stand."""
        inner = self.nodes.within(scope)
        plain = [run for run in inner if not run.spec.final]
        for run in plain:
            if run.spec.done and run.phase == Phase.WAITING:  # whatever becomes of its parents
                self._settle_jobs(run, Phase.DONE, cause := _skipped("its node is marked DONE"))
                self._sweep_within(run, Phase.DONE, cause)
        scope.unended = sum(run.phase not in ENDED for run in plain)
        scope.failed = sum(run.phase == Phase.FAILED for run in plain)
        scope.cancelled = sum(run.phase == Phase.CANCELLED for run in plain)
        for run in plain:
            if run.phase == Phase.WAITING:
                undone = [
                    each for each in self.nodes.some(run.spec.parents) if each.phase != Phase.DONE
                ]
                run.waiting = len(undone)
                if spoiled := next((each for each in undone if each.phase in SPOILED), None):
                    self._then(self._cancel, run, _below(spoiled, Cause()))
                self._then(self._start, run)
            elif run.phase in (Phase.QUEUED, Phase.READY):  # a correction may have lifted its limit
                self._queue(run)
        self._then(self._close, scope)

    def _close(self, scope: Run) -> None:
        """FINAL runs once all else has ended, and then decides alone."""
        if scope.phase != Phase.JOB or scope.unended:
            return
        final = next((run for run in self.nodes.within(scope) if run.spec.final), None)
        if final and final.phase not in ENDED:
            self._start(final)
            return
        if final:
            code = int(final.phase != Phase.DONE)
        elif scope.status:
            code = scope.job_code or 0
        else:
            code = int(bool(scope.failed or scope.cancelled))
        self._after_job(scope, Outcome(not code, code))

    def abort(
        self, scope: Run, status: Status, cause: Cause, code: int, finals: bool = True
    ) -> None:
        """Ends all that the subdag holds. With `finals`, the FINAL nodes still run."""
        scope.status, scope.job_code = status, code
        fate = Phase.CANCELLED if code else Phase.DONE
        for run in self.nodes.within(scope):
            if run.phase in ENDED or (run.spec.final and finals):
                continue
            if run.is_subdag and run.phase == Phase.JOB:
                self.abort(run, Status.REMOVED, cause, code, finals)
            else:
                self._end(run, fate, cause)


def _below(run: Run, cause: Cause) -> Cause:
    """Why a node's descendants cannot run."""
    if run.phase == Phase.CANCELLED and cause.code:
        return cause
    how = "failed" if run.phase == Phase.FAILED else "did not run"
    what = f"node {shown(run.name)} {how}" if run.name else "a node before it did not succeed"
    return Cause(Reason.PARENT_FAILED, f"It cannot run, because {what}.")
