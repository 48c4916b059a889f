"""What a user does to a workflow. Callers hold the batch's lock, and have checked the user."""

from collections.abc import Sequence

import msgspec

from portal.jobs import definitions, moves
from portal.jobs.models import Batch, State, Step, Version
from portal.jobs.moves import Cause, Move
from portal.storage import folders
from roost.dag.nodes import ROOT
from roost.dag.planning import WorkflowPlan

from .grafting import Graft
from .models import ENDED, SPOILED, Phase, Status, Workflow
from .progress import Progress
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


def correct(batch: Batch, folder: str, plan: WorkflowPlan, actor: str) -> int:
    """Goes on with other files. Returns how many jobs are to run that had ended, or are new."""
    folders.pin(folder)
    number, source = definitions.newest(batch) + 1, msgspec.json.encode(plan.source).decode()
    cause = Cause(message=f"With version {number} of the batch.", actor=actor)
    with steering(batch.pk, actor) as progress:
        before, root = _open_jobs(progress), progress.nodes[ROOT]
        Version.objects.create(batch=batch, number=number, folder_id=folder, source=source)
        Step.objects.filter(batch=batch).update(version=number)
        Workflow.objects.filter(pk=batch.pk).update(directory=plan.source.answers.directory)
        graft = Graft(progress.nodes, progress.ledger, folder, number)
        graft.apply(root, plan, whole=True)
        progress.reshaped()
        run_again(progress, [*left(progress), *graft.unsettled], cause, below=False)
        root.phase = Phase.JOB
        for run in progress.nodes.all():
            if run.is_subdag and run.phase == Phase.JOB:
                progress.recount(run)
        moves.record(batch.pk, [None], "fix", cause)
        return max(0, _open_jobs(progress, finished=True) - before)


def rerun(batch: Batch, procs: Sequence[int] | None, failed_only: bool, actor: str) -> int:
    """Of the whole workflow, what is left; all of it only if nothing is. Returns how many jobs."""
    cause = Cause(actor=actor)
    with steering(batch.pk, actor) as progress:
        nodes, before = progress.nodes, _open_jobs(progress)
        if procs is not None:
            named = nodes.of_jobs(range(proc, proc + 1) for proc in procs)
            wanted = SPOILED if failed_only else ENDED
            run_again(progress, [run for run in named if run.phase in wanted], cause)
        elif unfinished := left(progress):
            run_again(progress, unfinished, cause, below=False)
        elif not failed_only and nodes[ROOT].phase in ENDED:
            run_again(progress, nodes.within(nodes[ROOT]), cause)
        count = max(0, _open_jobs(progress, finished=True) - before)
        if count and procs is None:
            moves.record(batch.pk, [None], Move.RERUN.event, cause)
        return count


def remove(batch: Batch, cause: Cause) -> int:
    """As under DAGMan, FINAL nodes still run, unless they are held. A second removal ends them."""
    with steering(batch.pk, cause.actor) as progress:
        root, before = progress.nodes[ROOT], _open_jobs(progress)
        if root.phase in ENDED:
            return 0
        progress.ledger.move(Move.REMOVE, progress.ledger.having(moves.HELD), cause)
        finals = bool(root.unended) and root.status != Status.REMOVED
        progress.abort(root, Status.REMOVED, cause, 1, finals)
        moves.record(batch.pk, [None], Move.REMOVE.event, cause)
        return max(0, before - _open_jobs(progress, finished=True))


def _open_jobs(progress: Progress, finished: bool = False) -> int:
    if finished:
        progress.finish()
    return sum(progress.ledger.counters())
