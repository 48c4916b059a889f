"""Brings a workflow up to date with its jobs. Callers are inside `write()` and hold its lock."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec

from portal.jobs import moves, sql
from portal.jobs.journal import Span
from portal.jobs.moves import Cause, Move
from roost.dag.nodes import ROOT
from roost.reasons import Reason
from roost.submit.findings import shown

from .models import ENDED, SPOILED, Phase, Status
from .progress import Progress
from .store import Nodes, Run

_ENDINGS = ("completed", "failed", "removed")
_MOVES = (*_ENDINGS, "held", "released", "submitted")
_spans = msgspec.json.Decoder(list[Span]).decode


def follow(batch: int, actor: str = "", may_be_behind: bool = False) -> Progress | None:
    """None if there was nothing to do."""
    is_behind = may_be_behind and Nodes(batch).scopes_with(Phase.READY)
    if not is_behind and not _news(batch):
        return None
    with steering(batch, actor) as progress:
        if is_behind:
            progress.admit_ready(progress.nodes.scopes_with(Phase.READY))
        return progress


@contextmanager
def steering(batch: int, actor: str = "") -> Iterator[Progress]:
    """For a change of the caller's own, to a workflow that has first caught up."""
    progress = Progress(batch)
    news, ledger = _news(batch), progress.ledger
    if sql.run(
        "UPDATE workflows_workflow SET stalled = FALSE WHERE batch_id = %s AND stalled RETURNING 1",
        [batch],
    ):
        behind = ledger.having(moves.HELD, Reason.PARENT_HELD)
        moves.apply(Move.RELEASE, batch, behind, Cause(actor=actor), events=False)
    _catch_up(progress, news)
    yield progress
    progress.finish()
    sql.run(
        "UPDATE workflows_workflow SET stalled = %s, seen = COALESCE("
        "(SELECT MAX(id) FROM jobs_feedentry WHERE batch_id = %s), seen) WHERE batch_id = %s",
        [not progress.is_behind and _stall(progress, actor), batch, batch],
    )


def _news(batch: int) -> list[tuple[str, str]]:
    rows = sql.run(
        "SELECT kind, jobs FROM jobs_feedentry WHERE batch_id = %s AND id >"
        " (SELECT seen FROM workflows_workflow WHERE batch_id = %s) ORDER BY id",
        [batch, batch],
    )
    return [(kind, jobs) for kind, jobs in rows if kind in _MOVES]


def _catch_up(progress: Progress, news: list[tuple[str, str]]) -> None:
    def touched(*kinds: str) -> list[Run]:
        spans = (span for kind, jobs in news if kind in kinds for span in _spans(jobs))
        return progress.nodes.of_jobs(range(first, first + count) for first, count, _ in spans)

    for run in touched(*_ENDINGS):
        progress.look(run)
    progress.finish()
    # The dispatcher runs a failed job again where its machine may have been at fault.
    if refunded := [run for run in touched("submitted") if run.phase in ENDED]:
        run_again(progress, refunded, Cause())
        progress.finish()


def _stall(progress: Progress, actor: str) -> bool:
    """Jobs that can only wait for a held one are held too, so that the batch comes to rest."""
    ledger = progress.ledger
    idle, running, held = ledger.counters()
    if running or not held or not idle or ledger.first_open(moves.IDLE) is not None:
        return False
    proc = ledger.first_open(moves.HELD)
    if proc is None:
        return False
    (run,) = progress.nodes.of_jobs([range(proc, proc + 1)])
    message = (
        f"Nothing can run while node {shown(run.name)} is held."
        f" It goes on when job {ledger.batch}.{proc} is released."
    )
    cause = Cause(Reason.PARENT_HELD, message, actor=actor)
    moves.apply(Move.HOLD_WAITING, ledger.batch, ledger.having(moves.IDLE), cause, events=False)
    return True


def left(progress: Progress) -> list[Run]:
    """The nodes that failed or could not run, unless their subdag has succeeded without them."""
    found, subdags = [], [progress.nodes[ROOT]]
    for subdag in subdags:
        for run in progress.nodes.within(subdag):
            found += [run] * (run.phase in SPOILED)
            subdags += [run] * (run.is_subdag and run.phase != Phase.DONE)
    return found


def run_again(progress: Progress, runs: Iterable[Run], cause: Cause, below: bool = True) -> None:
    """With the FINAL nodes after them and, if `below`, with all their descendants."""
    nodes, chosen = progress.nodes, dict.fromkeys(runs, below)
    root, pending, scopes = nodes[ROOT], list(chosen), dict[Run, None]()

    def add(others: Iterable[Run], wholly: bool) -> None:
        for other in others:
            if other not in chosen or (wholly and not chosen[other]):
                chosen[other] = wholly
                pending.append(other)

    for run in pending:
        add(nodes.some(run.spec.children) if below else (), wholly=True)
        add(nodes.within(run) if run.is_subdag and chosen[run] else (), wholly=True)
        if (scope := nodes.scope_of(run)) not in scopes:
            scopes[scope] = None
            add((each for each in nodes.within(scope) if each.spec.final), wholly=True)
            if scope is not root and scope.phase in (Phase.POST, *ENDED):
                add([scope], wholly=False)
    for run in chosen:
        progress.reset(run, cause)
    progress.folder.forget(chosen)
    if chosen:
        root.phase, root.exit_code = Phase.JOB, None
    for scope in scopes:
        scope.status = Status.OK
        if scope.phase == Phase.JOB:
            progress.recount(scope)
