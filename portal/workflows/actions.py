"""What a user does to a workflow. Callers hold the batch's lock, and have checked the user."""

from collections.abc import Sequence

from portal.jobs import moves
from portal.jobs.models import Batch, State
from portal.jobs.moves import Cause, Move
from roost.dag.nodes import ROOT
from roost.dag.planning import WorkflowPlan

from .grafting import Graft
from .models import ENDED, SPOILED, Phase, Status, Workflow
from .running import left, run_again, steering
from .store import Run


def begin(batch: Batch, folder: str, plan: WorkflowPlan) -> None:
    """For a new batch that has no jobs yet."""
    Workflow.objects.create(batch=batch, directory=plan.source.answers.directory)
    with steering(batch.pk, batch.owner.username) as progress:
        root = Run(ROOT, "", plan.nodes[ROOT].node, phase=Phase.JOB)
        Graft(progress.nodes, progress.ledger, folder, 0).apply(root, plan, whole=True)
        progress.reshaped()
        progress.recount(root)
    batch.refresh_from_db(fields=["total", "finished", *State.values])


def rerun(batch: Batch, procs: Sequence[int] | None, failed_only: bool, actor: str) -> int:
    """Of the whole workflow, what is left; all of it only if nothing is. Returns how many jobs."""
    cause = Cause(actor=actor)
    with steering(batch.pk, actor) as progress:
        nodes, before = progress.nodes, progress.open_jobs()
        if procs is not None:
            named = nodes.of_jobs(range(proc, proc + 1) for proc in procs)
            wanted = SPOILED if failed_only else ENDED
            run_again(progress, [run for run in named if run.phase in wanted], cause)
        elif unfinished := left(progress):
            run_again(progress, unfinished, cause, below=False)
        elif not failed_only and nodes[ROOT].phase in ENDED:
            run_again(progress, nodes.within(nodes[ROOT]), cause)
        count = max(0, progress.open_jobs() - before)
        if count and procs is None:
            moves.record(batch.pk, [None], Move.RERUN.event, cause)
        return count


def remove(batch: Batch, cause: Cause) -> int:
    """As under DAGMan, FINAL nodes still run, unless they are held. A second removal ends them."""
    with steering(batch.pk, cause.actor) as progress:
        root, before = progress.nodes[ROOT], progress.open_jobs()
        if root.phase in ENDED:
            return 0
        progress.ledger.move(Move.REMOVE, progress.ledger.having(moves.HELD), cause)
        finals = bool(root.unended) and root.status != Status.REMOVED
        progress.abort(root, Status.REMOVED, cause, 1, finals)
        moves.record(batch.pk, [None], Move.REMOVE.event, cause)
        return max(0, before - progress.open_jobs())
