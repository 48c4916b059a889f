"""Lets a workflow go on with corrected files. The nodes that are done stay done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter

import msgspec
from django.db.models import Q, QuerySet
from msgspec.structs import replace

from portal.accounts.models import User
from portal.jobs import access, actions, definitions, moves, submission
from portal.jobs.models import PROC_MASK, Batch, Job, State, Step, Version, job_id
from portal.jobs.moves import Cause, Move
from portal.space import quotas
from portal.storage import folders
from portal.storage.models import Folder
from roost.dag.nodes import ROOT
from roost.dag.planning import WorkflowPlan
from roost.failure_records import Fixed
from roost.submit.findings import DescriptionError, Finding, shown
from roost.submit.source import Source, WorkflowOptions

from .grafting import Graft
from .models import ENDED, Phase, Workflow
from .progress import Progress
from .queries import require
from .running import left, run_again, steering
from .store import Run


def resume(
    user: User, batch: Batch, folder: Folder, source: Source, also: Callable[[], None] | None = None
) -> Fixed:
    """Nothing changes unless the files pass all that submit would check.

    `also` is called in the same transaction, before any job can start.
    """
    batch = require(access.owned_batch(user, batch.pk))
    quotas.check_submit(user.pk)
    earlier, uploaded = definitions.written(batch, definitions.newest(batch))
    options = source.workflow or earlier.workflow or WorkflowOptions()
    checked = submission.check(user, folder, replace(source, seed=earlier.seed, workflow=options))
    if checked.errors or not isinstance(checked.plan, WorkflowPlan):
        raise submission.refusal(checked.findings)
    known = {(each.path, each.sha256) for each in folders.manifest_of(uploaded).files}
    new = [
        each
        for each in folders.manifest_of(folder.pk).files
        if (each.path, each.sha256) not in known
    ]
    try:
        with actions.ordering(batch):
            with steering(batch.pk, user.username) as progress:
                edited = progress.folder.give_way(new)
                rerun = _correct(progress, batch, folder.pk, checked.plan, user.username)
            if also:
                also()
    except DescriptionError as error:
        raise submission.refusal(error.findings) from None
    return Fixed(rerun=rerun, released=0, findings=[*_about_edits(edited), *checked.findings])


def _about_edits(paths: list[str]) -> list[Finding]:
    if not paths:
        return []
    named = shown(paths[0]) + (f" and {len(paths) - 1:,} more" if paths[1:] else "")
    message = f"You have changed {named} from what a node wrote. Nodes now get your version."
    return [Finding("warning", "edited-output", None, message)]


def _correct(progress: Progress, batch: Batch, folder: str, plan: WorkflowPlan, actor: str) -> int:
    """Returns how many jobs it has queued."""
    number, source = definitions.newest(batch) + 1, msgspec.json.encode(plan.source).decode()
    cause = Cause(message=f"With version {number} of the batch.", actor=actor)
    before, root = progress.open_jobs(), progress.nodes[ROOT]
    folders.pin(folder)
    Version.objects.create(batch=batch, number=number, folder_id=folder, source=source)
    Workflow.objects.filter(pk=batch.pk).update(directory=plan.source.answers.directory)
    graft = Graft(progress.nodes, progress.ledger, folder, number)
    with _dropping_outdated_edits(batch, number):
        Step.objects.filter(batch=batch).update(version=number)
        graft.apply(root, plan, whole=True)
    progress.reshaped()
    runs = progress.nodes.all()
    anew = [*left(progress), *graft.unsettled, *_started_in_vain(runs)]
    run_again(progress, anew, cause, below=False)
    root.phase = Phase.JOB
    for run in runs:
        if run.is_subdag and run.phase == Phase.JOB:
            progress.recount(run)
    at_fault = _jobs(batch).filter(state=State.HELD, cause__gt="").values_list("pk", flat=True)
    released = [key & PROC_MASK for key in at_fault]
    progress.ledger.move(Move.RELEASE, released, cause)
    moves.record(batch.pk, [None], "fix", cause)
    return max(0, progress.open_jobs() - before) + len(released)


def _started_in_vain(runs: list[Run]) -> Iterator[Run]:
    """Those that have a new parent to wait for, or are no longer to run."""
    undone = {run.number for run in runs if run.phase != Phase.DONE}
    for join in sorted((run for run in runs[1:] if not run.name), key=attrgetter("rank")):
        if undone.isdisjoint(join.spec.parents):  # joins are new, and have yet to find that out
            undone.discard(join.number)
    for run in runs[1:]:
        is_active = run.phase not in (Phase.WAITING, *ENDED) and not run.is_subdag
        if is_active and (run.spec.done or not undone.isdisjoint(run.spec.parents)):
            yield run


def _jobs(batch: Batch) -> QuerySet[Job]:
    return Job.objects.filter(pk__range=(job_id(batch.pk, 0), job_id(batch.pk, PROC_MASK)))


@contextmanager
def _dropping_outdated_edits(batch: Batch, version: int) -> Iterator[None]:
    """An earlier edit must not hide what the new description says differently."""
    steps = batch.steps.defer("definition")
    edited: list[tuple[Step | Job, Step, int]] = [
        (step, step, step.first) for step in steps.filter(~Q(edits={}))
    ]
    for job in _jobs(batch).filter(edits__isnull=False).exclude(state=State.RUNNING):
        edited.append((job, steps.filter(first__lte=job.proc).latest("first"), job.proc))
    yield
    for row, step, proc in edited:
        old, new = definitions.of(step), definitions.of(step, version)
        edits = row.edits or {}
        same = {
            name: text
            for name, text in edits.items()
            if old.attribute(1, proc, name.lower()) == new.attribute(1, proc, name.lower())
        }
        if same != edits:
            type(row).objects.filter(pk=row.pk).update(edits=same)
