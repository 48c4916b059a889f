"""Ends attempts, and moves their jobs on in sets."""

import json
import logging
from collections.abc import Iterable

from django.utils import timezone
from msgspec import structs

from portal.jobs import ads, journal, moves, sql
from portal.jobs.models import LOST, job_id
from portal.jobs.moves import Cause, Move
from portal.overview import tallies
from roost.classad import Ad
from roost.protocol import Ended, Outcome, Progress, Usage
from roost.reasons import Reason

from . import counters, policy
from .attempts import Live
from .backlog import OpenBatch
from .blame import Blame
from .returns import Returns, stderr_end, storable
from .state import State

log = logging.getLogger(__name__)
MAX_REST_SECONDS = 30


class Endings:
    """Memory changes at once, and the database at `write`."""

    def __init__(self, state: State, blame: Blame) -> None:
        self.state, self._blame = state, blame
        self.returns = Returns()
        self._moves: dict[tuple[OpenBatch, Move, Cause], list[int]] = {}
        self._lost: list[tuple[object, ...]] = []
        self._unused: list[tuple[str]] = []
        self._edits: list[tuple[str, int]] = []
        self._stages: dict[int, list[tuple[str, list[tuple[int, int]]]]] = {}

    def progress(self, live: Live, report: Progress) -> None:
        self.returns.progress(report, live.usage)
        if report.state in ("running", "suspended") and report.state != live.stage:
            live.stage, stages = report.state, self._stages.setdefault(live.batch.id, [])
            if not stages or stages[-1][0] != live.stage:
                stages.append((live.stage, []))
            stages[-1][1].append((live.proc, live.number))

    def _close(self, live: Live) -> bool:
        """Frees its slot. Returns whether its job's fate is still this attempt's to decide."""
        self.state.lock(live.batch.id)
        self.state.remove(live)
        return not live.stopping

    def reported(self, live: Live, ended: Ended) -> None:
        if ended.outcome == Outcome.GIVEN_BACK:
            self._given_back(live)
            return
        machine, decides = live.agent.machine, self._close(live)
        logged = bool(live.log_ends) or not live.sent
        refused = self.returns.ended(live.batch.owner_id, machine.id, live.job, ended, logged)
        live.agent.rest_seconds = 0
        if refused:
            message = (
                f"It named results that it had not sent, or that its job cannot have: {refused[:5]}"
            )
            ended = structs.replace(ended, outcome=Outcome.OUTPUT_FAILED, message=message)
        exited = ended.outcome == Outcome.EXITED
        succeeded = exited and ended.exit_code == live.options.success_code and not ended.missing
        waste = tallies.CUT_OFF if ended.outcome == Outcome.EVICTED else tallies.FAILED
        use = tallies.STOPPED if not decides else tallies.USEFUL if succeeded else waste
        self._tally(live, use, ended.usage)
        if decides and exited:
            decision = self._after_exit(live, ended, succeeded)
            self._decide(live, self._blame.weigh(live, decision, succeeded))
        elif decides:
            decision = policy.after_interruption(live.options, ended, live.hold.size, machine.name)
            self._decide(live, self._blame.weigh(live, decision, succeeded=False))
            if ended.outcome == Outcome.EVICTED and self.state.clock.now - live.hold.since < 1:
                self._rest(live)

    def _after_exit(self, live: Live, ended: Ended, succeeded: bool) -> policy.Decision:
        options, usage, ad = live.options, ended.usage or Usage(), None
        live.batch.queued.measured(usage.run_seconds)
        if options.judges_exit:
            completions = {"NumJobCompletions": str(live.past.completions + 1)}
            completions["CompletionDate"] = str(int(self.state.clock.wall))
            used = ads.usage(usage.run_seconds, usage.cpu_seconds, usage.peak_memory_kb)
            ad = Ad.from_text(live.ad(ads.ending(ended.exit_code, ended.signal), used, completions))
        quoted = "" if succeeded else stderr_end(live.agent.machine.id, live.job, ended)
        return policy.after_exit(options, ended, ad, quoted)

    def _tally(self, live: Live, what: str, usage: Usage | None) -> None:
        counts, batch, seconds = self.state.tallies, live.batch, usage.run_seconds if usage else 0
        counts.ended(batch.owner_id, self.state.clock.wall, what, live.hold.size.cpus, seconds)
        if live.number == 1:
            counts.started(batch.owner_id, live.claimed_wall, live.claimed_wall - batch.submitted)

    def _given_back(self, live: Live) -> None:
        if live.hold.ahead:
            live.batch.queued.typical_seconds = None
        self._rest(live)
        self.undelivered(live)

    def _rest(self, live: Live) -> None:
        """The machine knows better than its advert. Asking again at once would only spin."""
        agent, now = live.agent, self.state.clock.now
        if agent.machine.resting_until <= now and not live.hold.ahead:
            agent.rest_seconds = min(MAX_REST_SECONDS, max(0.25, 2 * agent.rest_seconds))
            agent.machine.resting_until = now + agent.rest_seconds

    def undelivered(self, live: Live) -> None:
        """It never started, so it was no attempt."""
        if self._close(live):
            self._unused.append((live.id,))
            self._decide(live, policy.Decision(Move.GIVE_BACK))

    def lost(self, lives: Iterable[Live], message: str) -> None:
        now, lives = sql.moment(timezone.now()), list(lives)
        if lives:
            facts = {"event": "attempts_lost", "machine": lives[0].agent.machine.name}
            log.warning("Attempts lost: %d. %s", len(lives), message, extra=facts)
        for live in lives:
            if self._close(live):
                self._tally(live, tallies.CUT_OFF, live.usage)
                self._lost.append((now, LOST, message, live.id))
                self._decide(live, policy.cut_off(live.options, Cause(Reason.LOST, message)))

    def _decide(self, live: Live, decision: policy.Decision) -> None:
        cause = decision.cause._replace(message=storable(decision.cause.message))
        self._moves.setdefault((live.batch, decision.move, cause), []).append(live.proc)
        if decision.edits:
            edits = ads.overlaid(live.past.edits, decision.edits)
            self._edits.append((json.dumps(edits), job_id(live.batch.id, live.proc)))

    def write(self) -> None:
        self.returns.write()
        for batch_id, stages in self._stages.items():
            for stage, jobs in stages:
                journal.note(batch_id, sql.moment(timezone.now()), stage, journal.spans(jobs))
        sql.run_many(
            "UPDATE jobs_attempt SET state = 'ended', ended = %s, outcome = %s, message = %s"
            " WHERE id = %s",
            self._lost,
        )
        for table, column in (
            ("output", "attempt_id"),
            ("logchunk", "attempt_id"),
            ("attempt", "id"),
        ):
            sql.run_many(f"DELETE FROM jobs_{table} WHERE {column} = %s", self._unused)
        sql.run_many("UPDATE jobs_job SET edits = %s WHERE id = %s", self._edits)
        for (batch, move, cause), procs in self._moves.items():
            moved = moves.apply(move, batch.id, procs, cause)
            counters.MOVES.labels(move.name.lower()).inc(len(moved))
            if move.target == moves.IDLE:
                self.state.backlog.requeue(batch, moved)
            elif move.target == moves.HELD:
                batch.queued.held_after_running += len(moved)
