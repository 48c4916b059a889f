"""The one table of a job's state moves, and the one function that applies them.

Callers are inside `write()` and have called `lock`, so a batch has one writer at a time.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import timezone

from roost.protocol import Outcome

from . import causes, journal, sql
from .models import PROC_MASK, State, job_id

log = logging.getLogger(__name__)
IDLE, RUNNING, HELD = State.IDLE.value, State.RUNNING.value, State.HELD.value
COMPLETED, FAILED, REMOVED = State.COMPLETED.value, State.FAILED.value, State.REMOVED.value
_EXITED = ", completions = completions + 1, result = attempts"
_FRESH = ", completions = 0, result = 0, checkpoint = 0"


class Move(Enum):
    """The event that it writes, the states that it leaves, the one it enters, what else changes."""

    CLAIM = "claim", (IDLE,), RUNNING, ", attempts = attempts + 1"
    GIVE_BACK = "give_back", (RUNNING,), IDLE, ", attempts = attempts - 1"
    REQUEUE = "requeue", (RUNNING,), IDLE, ""
    RETRY = "retry", (RUNNING,), IDLE, f"{_EXITED}, checkpoint = 0"
    COMPLETE = "complete", (RUNNING,), COMPLETED, _EXITED
    FAIL = "fail", (RUNNING,), FAILED, _EXITED
    HOLD_ON_EXIT = "hold", (RUNNING,), HELD, _EXITED
    HOLD = "hold", (IDLE, RUNNING), HELD, ""
    HOLD_WAITING = "hold", (IDLE,), HELD, ""
    REFUND = "requeue", (FAILED, HELD), IDLE, ", result = 0"
    RELEASE = "release", (HELD,), IDLE, ""
    REMOVE = "remove", (IDLE, RUNNING, HELD), REMOVED, ""
    RERUN = "rerun", (COMPLETED, FAILED, REMOVED), IDLE, _FRESH
    RERUN_FAILED = "rerun", (FAILED,), IDLE, _FRESH
    # A workflow's own:
    SKIP = "skip", (IDLE, HELD, FAILED, REMOVED), COMPLETED, ""
    EXCUSE = "excuse", (FAILED, REMOVED), COMPLETED, ""
    REFUSE = "fail", (IDLE, HELD), FAILED, ""

    def __init__(self, event: str, sources: tuple[str, ...], target: str, changes: str) -> None:
        self.event, self.sources, self.target, self.changes = event, sources, target, changes


class Cause(NamedTuple):
    code: str = ""
    message: str = ""
    subcode: int = 0
    actor: str = ""


NO_CAUSE = Cause()


def lock(batch: int) -> int | None:
    """Makes this transaction the batch's writer, and returns its revision."""
    rows = sql.run(f"SELECT revision FROM jobs_batch WHERE id = %s{sql.for_update()}", [batch])
    return rows[0][0] if rows else None


def apply(
    move: Move, batch: int, procs: Sequence[int], cause: Cause = NO_CAUSE, events: bool = True
) -> list[int]:
    """Moves those of these jobs whose rows are in a state that the move leaves; returns them."""
    now = sql.moment(timezone.now())
    code = str(cause.code)
    evened = causes.evened(code, cause.message) if move.target in (FAILED, HELD) else ""
    moved: list[int] = []
    left: Counter[str] = Counter()
    for source in move.sources:
        for condition, keys in selections(batch, procs):
            rows = sql.run(
                "UPDATE jobs_job SET state = %s, changed = %s, reason_code = %s, reason = %s,"
                f" cause = %s, reason_subcode = %s{move.changes}"
                f" WHERE state = %s AND {condition} RETURNING id, attempts",
                [move.target, now, code, cause.message, evened, cause.subcode, source, *keys],
            )
            left[source] += len(rows)
            moved += [key & PROC_MASK for key, _ in rows]
            if kind := _feed_kind(move, source):
                jobs = ((key & PROC_MASK, attempt * (source == RUNNING)) for key, attempt in rows)
                journal.note(batch, now, kind, journal.spans(jobs), *cause[:3])
            if rows and source == RUNNING and move in (Move.HOLD, Move.REMOVE):
                _stop_attempts([key for key, _ in rows], cause, now)
    _count(batch, left, move.target, cause, now)
    if events:
        record(batch, moved, move.event, cause)
    return moved


def apply_to_rest(move: Move, batch: int, cause: Cause) -> int:
    """Moves the jobs that have no row yet; returns how many."""
    now = sql.moment(timezone.now())
    left: Counter[str] = Counter()
    for source in move.sources:
        rows = sql.run(
            "UPDATE jobs_step SET rest_state = %s, rest_reason_code = %s, rest_reason = %s,"
            " rest_changed = %s WHERE batch_id = %s AND rest_state = %s"
            ' RETURNING "first" + "rows", "count" - "rows"',
            [move.target, str(cause.code), cause.message, now, batch, source],
        )
        left[source] = sum(count for _, count in rows)
        if kind := _feed_kind(move, source):
            spans = [(first, count, 0) for first, count in sorted(rows) if count]
            journal.note(batch, now, kind, spans, *cause[:3])
    _count(batch, left, move.target, cause, now)
    return left.total()


def record(batch: int, procs: Sequence[int | None], kind: str, cause: Cause) -> None:
    now, code = sql.moment(timezone.now()), str(cause.code)
    if procs and (cause.actor or procs[0] is None):  # a line for each job would drown the rest
        facts = {"event": kind, "batch": batch, "actor": cause.actor, "reason": code}
        by = cause.actor or "the portal"
        transaction.on_commit(lambda: log.info("Batch %d: %s by %s.", batch, kind, by, extra=facts))
    sql.insert(
        "jobs_event",
        ("batch_id", "proc", "at", "kind", "actor", "reason_code", "message"),
        [(batch, proc, now, kind, cause.actor, code, cause.message) for proc in procs],
    )


def make_rows(step: int, stop: int) -> None:
    """Gives rows to the step's jobs below the proc `stop`."""
    ((batch, first, count, rows, state, code, reason),) = sql.run(
        'SELECT batch_id, "first", "count", "rows", rest_state, rest_reason_code, rest_reason'
        " FROM jobs_step WHERE id = %s",
        [step],
    )
    stop = min(stop, first + count)
    if first + rows >= stop:
        return
    cause = causes.evened(code, reason) if state == HELD else ""
    sql.run(
        "WITH RECURSIVE wanted(id) AS"
        " (SELECT CAST(%s AS bigint) UNION ALL SELECT id + 1 FROM wanted WHERE id < %s)"
        " INSERT INTO jobs_job (id, state, changed, reason_code, reason, cause)"
        " SELECT wanted.id, rest_state, rest_changed, rest_reason_code, rest_reason, %s"
        " FROM wanted, jobs_step WHERE jobs_step.id = %s",
        [job_id(batch, first + rows), job_id(batch, stop - 1), cause, step],
    )
    sql.run('UPDATE jobs_step SET "rows" = %s WHERE id = %s', [stop - first, step])


def _feed_kind(move: Move, source: str) -> str | None:
    """A claim is no news, since it may be given back. The machine's reports tell of the start."""
    if move in (Move.CLAIM, Move.GIVE_BACK) or source == move.target:
        return None
    if move.target != IDLE:  # a workflow may judge an ended job anew, which is no second end
        return move.target if source in (IDLE, RUNNING, HELD) else None
    requeued = "retried" if move is Move.RETRY else "evicted"
    return {RUNNING: requeued, HELD: "released"}.get(source, "submitted")


def selections(batch: int, procs: Sequence[int]) -> list[tuple[str, list[int]]]:
    """Conditions on `jobs_job`, with their parameters, that together find these jobs."""
    base = job_id(batch, 0)
    run = range(procs[0], procs[0] + len(procs)) if procs else None
    if run and (procs == run or procs == list(run)):
        return [("id >= %s AND id < %s", [base + run.start, base + run.stop])]
    return [
        (f"id IN ({sql.marks(chunk)})", [base + proc for proc in chunk])
        for chunk in sql.chunks(procs)
    ]


def _stop_attempts(jobs: list[int], cause: Cause, now: Any) -> None:
    """The dispatcher sees that they ended here, and tells their machines."""
    for chunk in sql.chunks(jobs):
        sql.run(
            "UPDATE jobs_attempt SET state = 'ended', ended = %s, outcome = %s, message = %s"
            f" WHERE ended IS NULL AND job_id IN ({sql.marks(chunk)})",
            [now, Outcome.STOPPED.value, cause.message, *chunk],
        )


def _count(batch: int, left: Counter[str], target: str, cause: Cause, now: Any) -> None:
    if not left.total():
        return
    changes = {state: -count for state, count in left.items()} | {target: left.total()}
    counters = ", ".join(f"{state} = {state} + {count}" for state, count in changes.items())
    opened = sum(changes.get(state, 0) for state in (IDLE, RUNNING, HELD))
    # Nobody needs a notice that their own hold or removal has brought a batch to rest.
    at_work = f"idle + running + {opened - changes.get(HELD, 0)} > 0"
    untold = f"untold AND {at_work}" if cause.actor else "TRUE"
    sql.run(
        f"UPDATE jobs_batch SET {counters}, untold = {untold}, unmirrored = TRUE, finished ="
        f" CASE WHEN idle + running + held + {opened} = 0 THEN COALESCE(finished, %s) END"
        " WHERE id = %s",
        [now, batch],
    )
