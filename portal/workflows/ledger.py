"""What a workflow does to its batch's jobs and steps. Moves are gathered, and applied in sets."""

import json
import secrets
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from django.utils import timezone

from portal.jobs import moves, sql
from portal.jobs.models import PROC_MASK, job_id
from portal.jobs.moves import Cause, Move

from .store import merged

# DAGMan's values of $RETURN for a job that has no exit code.
NOT_SUBMITTED, REMOVED, NOT_RUN = -1001, -1002, -1004


class Outcome(NamedTuple):
    ok: bool
    code: int


def opening() -> dict[str, str]:
    """Each opening of a step gives other macros, so no process keeps its earlier definition."""
    return {"": secrets.token_hex(8)}


class Ledger:
    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.changed: list[range] = []  # the jobs whose steps the dispatcher must read again
        self.stopped = False  # an attempt may have been ended
        self._last_opened = range(0)
        self._move: Move | None = None
        self._due: dict[Cause, list[int]] = {}
        self._gates: dict[range, str | None] = {}  # its macros, or None to close it

    def move(self, move: Move, procs: Iterable[int], cause: Cause) -> None:
        if move is not self._move:
            self._apply()
        self._move = move
        self._due.setdefault(cause, []).extend(procs)

    def _apply(self) -> None:
        for cause, procs in self._due.items():
            if self._move and moves.apply(self._move, self.batch, procs, cause):
                self.stopped |= self._move is Move.REMOVE
        self._due.clear()

    def open(self, procs: range, macros: Mapping[str, object]) -> None:
        texts = {name: str(value) for name, value in macros.items()}
        self._last_opened = procs
        self._gates[procs] = json.dumps(texts | opening())

    def close(self, procs: range) -> None:
        self._gates[procs] = None
        if procs == self._last_opened:
            self._last_opened = range(0)

    def defer(self, procs: range, seconds: int) -> None:
        key = job_id(self.batch, procs.start)
        ((stored,),) = sql.run("SELECT CAST(edits AS text) FROM jobs_job WHERE id = %s", [key])
        due = {"DeferralTime": str(round(timezone.now().timestamp() + seconds))}
        edits = json.loads(stored or "{}") | due
        sql.run("UPDATE jobs_job SET edits = %s WHERE id = %s", [json.dumps(edits), key])

    def write(self) -> None:
        self._apply()
        batch, now = self.batch, sql.moment(timezone.now())
        steps = 'WHERE batch_id = %s AND "first" >= %s AND "first" < %s'
        opened = {procs: macros for procs, macros in self._gates.items() if macros}
        closed = merged(self._gates.keys() - opened)
        sql.run_many(
            f"UPDATE jobs_step SET gated = TRUE {steps}",
            [(batch, procs.start, procs.stop) for procs in closed],
        )
        # To their policies, these jobs have only now entered the queue.
        sql.run_many(
            f"UPDATE jobs_step SET gated = FALSE, macros = %s, rest_changed = %s {steps}",
            [(macros, now, batch, procs.start, procs.stop) for procs, macros in opened.items()],
        )
        sql.run_many(
            "UPDATE jobs_job SET changed = %s WHERE state = 'idle' AND id >= %s AND id < %s",
            [(now, *self._keys(procs)) for procs in merged(opened)],
        )
        self.changed += self._gates
        self._gates.clear()

    def _keys(self, procs: range) -> tuple[int, int]:
        return job_id(self.batch, procs.start), job_id(self.batch, procs.stop)

    def outcome(self, procs: range) -> Outcome | None:
        """None while the jobs may yet succeed. One that does not decides for all."""
        self._apply()
        key = job_id(self.batch, procs[-1])
        if len(procs) > 1:
            among = "SELECT id FROM jobs_job WHERE id >= %s AND id < %s AND state IN"
            bad = f"{among} ('failed', 'removed') ORDER BY changed LIMIT 1"
            for statement in (bad, f"{among} ('idle', 'running', 'held') LIMIT 1"):
                if found := sql.run(statement, self._keys(procs)):
                    key = found[0][0]
                    break
        ((state, code, signal),) = sql.run(
            "SELECT j.state, a.exit_code, a.signal FROM jobs_job j LEFT JOIN jobs_attempt a"
            " ON a.job_id = j.id AND a.number = j.result WHERE j.id = %s",
            [key],
        )
        if state == moves.REMOVED:
            return Outcome(False, REMOVED)
        if state not in (moves.COMPLETED, moves.FAILED):
            return None
        return Outcome(state == moves.COMPLETED, -signal if signal else code or 0)

    def exit_codes(self, procs: range) -> list[int | None]:
        """None for a job that did not end by itself."""
        self._apply()
        rows = sql.run(
            "SELECT a.exit_code, a.signal FROM jobs_job j LEFT JOIN jobs_attempt a"
            " ON a.job_id = j.id AND a.number = j.result WHERE j.id >= %s AND j.id < %s",
            self._keys(procs),
        )
        return [-signal if signal else code for code, signal in rows]

    def unsuccessful(self, procs: range) -> list[tuple[int, str]]:
        """Those that failed, or were removed after they had started, each with its state."""
        self._apply()
        rows = sql.run(
            "SELECT id, state FROM jobs_job WHERE id >= %s AND id < %s"
            " AND (state = 'failed' OR (state = 'removed' AND attempts > 0)) ORDER BY id",
            self._keys(procs),
        )
        return [(key & PROC_MASK, state) for key, state in rows]

    def having(self, state: str, reason: str | None = None) -> list[int]:
        self._apply()
        rows = sql.run(
            "SELECT id FROM jobs_job WHERE state = %s AND id >= %s AND id < %s"
            " AND reason_code = COALESCE(%s, reason_code) ORDER BY id",
            [state, *self._keys(range(PROC_MASK)), reason and str(reason)],
        )
        return [key & PROC_MASK for (key,) in rows]

    def first_open(self, state: str) -> int | None:
        """A job in this state that no gate holds back. Call `write` first."""
        likely = "SELECT id FROM jobs_job WHERE state = %s AND id >= %s AND id < %s LIMIT 1"
        rows = sql.run(likely, [state, *self._keys(self._last_opened)]) or sql.run(
            "SELECT j.id FROM jobs_step s JOIN jobs_job j ON j.state = %s"
            ' AND j.id >= %s + s."first" AND j.id < %s + s."first" + s."count"'
            " WHERE s.batch_id = %s AND NOT s.gated LIMIT 1",
            [state, job_id(self.batch, 0), job_id(self.batch, 0), self.batch],
        )
        return rows[0][0] & PROC_MASK if rows else None

    def counters(self) -> tuple[int, int, int]:
        """How many of the batch's jobs are idle, running and held."""
        self._apply()
        query = "SELECT idle, running, held FROM jobs_batch WHERE id = %s"
        ((idle, running, held),) = sql.run(query, [self.batch])
        return idle, running, held
