"""Turns the matcher's placements into attempts and claims."""

from portal.jobs import moves
from portal.jobs.moves import Cause, Move
from portal.matchmaking.machines import Hold
from portal.matchmaking.placing import match
from roost import protocol
from roost.reasons import Reason
from roost.submit.edits import edited
from roost.submit.findings import DescriptionError
from roost.submit.staging import StagingError, UnfilledPlaceholder

from . import attempts
from .attempts import Live
from .backlog import OpenBatch
from .returns import storable
from .roster import Agent
from .state import State
from .steps import NO_PAST, Past, large_among, pasts

# A deferred job is matched only once its time has come, so that time is never met exactly.
DEFERRAL_SLACK_SECONDS = 60
_INPUTS_PER_MESSAGE = 20_000


class _Unprepared(Exception):
    def __init__(self, reason: Reason, message: object) -> None:
        self.cause = Cause(reason, storable(str(message)))


def claim(state: State) -> float:
    """Returns when to match again, if nothing happens before."""
    holds, wake_at = match(state.pool, state.clock)
    by_batch: dict[int, list[Hold]] = {}
    for hold in holds:
        by_batch.setdefault(hold.waiter.batch.id, []).append(hold)
    claims: dict[Agent, list[tuple[Live, protocol.Claim]]] = {}
    for batch_id, placed in by_batch.items():
        made = _claim_batch(state, state.backlog.batches[batch_id], placed)
        if len(made) < len(placed):
            wake_at = state.clock.now
        for live, message in made:
            claims.setdefault(live.agent, []).append((live, message))
    attempts.insert([live for made in claims.values() for live, _ in made])
    for agent, made in claims.items():
        _send(state, agent, made)
    return wake_at


def _claim_batch(
    state: State, batch: OpenBatch, holds: list[Hold]
) -> list[tuple[Live, protocol.Claim]]:
    matched_at = batch.revision
    state.lock(batch.id)
    made = {}
    if batch.revision == matched_at:  # or else a user was first, and its jobs are matched anew
        procs = [hold.proc for hold in holds]
        batch.make_rows(procs)
        known = pasts(batch.id, procs)
        for hold in holds:
            if batch.step_of(hold.proc).row.gated:  # since it entered its lane
                continue
            try:
                made[hold.proc] = _prepare(state, batch, hold, known.get(hold.proc, NO_PAST))
            except _Unprepared as fault:
                moves.apply(Move.HOLD, batch.id, [hold.proc], fault.cause)
                state.changed_batches.add(batch.id)
    claimed = set(moves.apply(Move.CLAIM, batch.id, list(made)))
    result = []
    for hold in holds:
        if hold.proc in claimed and made[hold.proc][0].hold is hold:
            result.append(made[hold.proc])
            state.add(made[hold.proc][0])
        else:
            state.pool.release(hold, state.clock.now)
    return result


def _prepare(state: State, batch: OpenBatch, hold: Hold, past: Past) -> tuple[Live, protocol.Claim]:
    terms, wall = hold.waiter.terms, state.clock.wall
    late = wall - terms.not_before - terms.window if terms.not_before else 0
    if late > DEFERRAL_SLACK_SECONDS and not past.attempts:
        raise _Unprepared(
            Reason.DEFERRAL_MISSED,
            f"It missed its deferral_time by {late + terms.window:,.0f} s."
            " Give it a new time or a longer deferral_window, and release it.",
        )
    agent = state.roster.agents[hold.slot.machine.id]
    try:
        step = batch.step_of(hold.proc).in_version(past.version)
        job, number = step.definition.job(batch.id, hold.proc), past.attempts + 1
        job = edited(job, step.row.edits, past.edits)
        live = Live(
            attempts.new_id(wall), agent, batch, hold, number, past, wall, job, step.version
        )
        return live, attempts.prepare(live)
    except (DescriptionError, UnfilledPlaceholder) as error:
        raise _Unprepared(Reason.CANNOT_PREPARE, error) from None
    except StagingError as error:
        raise _Unprepared(Reason.INPUT_FAILED, error) from None


def _send(state: State, agent: Agent, made: list[tuple[Live, protocol.Claim]]) -> None:
    """In several messages if the jobs have very many inputs."""
    inputs = _INPUTS_PER_MESSAGE
    for live, message in made:
        if inputs >= _INPUTS_PER_MESSAGE:
            agent.last_claims += 1
            claims, inputs = protocol.Claims(last=agent.last_claims, claims=[]), 0
            state.send(agent, claims)
        live.sent = claims.last
        claims.claims.append(message)
        inputs += len(live.inputs)
        if live.inputs:
            state.pool.caches.add(agent.machine, large_among(live.inputs))
