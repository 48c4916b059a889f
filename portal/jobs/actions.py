"""What a user does to jobs. `procs` of None means the whole batch.

Each returns how many jobs it changed: a job in a state to which it does not apply is left alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from django.db.models import F, QuerySet

from portal.accounts.models import User
from portal.db import write
from portal.refusals import Refusal
from portal.workflows import actions as workflows
from portal.workflows.running import follow
from roost.reasons import Reason
from roost.submit.edits import attribute_edits
from roost.submit.findings import DescriptionError

from . import moves, notify, sql
from .ads import PORTAL_ATTRIBUTES, overlaid
from .models import Batch, Job, State, Step, job_id
from .moves import Cause, Move

ROWS_PER_TRANSACTION = 20_000
Procs = Sequence[int] | None


def hold(user: User, batch: Batch, procs: Procs = None, reason: str = "", subcode: int = 0) -> int:
    cause = _cause(user, Reason.HELD_BY_USER, "Held", reason)._replace(subcode=subcode)
    if subcode and procs is None:  # only a row can keep it
        procs = range(batch.total)
    return _move(user, batch, procs, Move.HOLD, cause)


def release(user: User, batch: Batch, procs: Procs = None) -> int:
    return _move(user, batch, procs, Move.RELEASE, Cause(actor=user.username))


def remove(user: User, batch: Batch, procs: Procs = None, reason: str = "") -> int:
    cause = _cause(user, Reason.REMOVED_BY_USER, "Removed", reason)
    if batch.workflow and procs is None:
        _check(user, batch, procs)
        with ordering(batch):
            return workflows.remove(batch, cause)
    return _move(user, batch, procs, Move.REMOVE, cause)


def rerun(user: User, batch: Batch, procs: Procs = None, failed_only: bool = False) -> int:
    """Runs finished jobs again from the start. Their earlier attempts are kept."""
    if batch.workflow:
        _check(user, batch, procs)
        with ordering(batch):
            return workflows.rerun(batch, procs, failed_only, user.username)
    move = Move.RERUN_FAILED if failed_only else Move.RERUN
    return _move(user, batch, procs, move, Cause(actor=user.username))


def edit(user: User, batch: Batch, procs: Procs, settings: Mapping[str, str]) -> int:
    """Changes what the next attempts ask for. Running and completed jobs are not counted."""
    spared = (State.RUNNING, State.COMPLETED)
    return apply_edits(user, batch, procs, checked_edits(settings), spared)


def apply_edits(
    user: User, batch: Batch, procs: Procs, edits: dict[str, str], spared: Sequence[State]
) -> int:
    _check(user, batch, procs)
    told = ", ".join(
        name if name == "Environment" else f"{name} = {text}" for name, text in edits.items()
    )
    leave = edits.get("LeaveJobInQueue", "").lower()
    if leave and (leave != "false" or procs is None):
        with write():
            Batch.objects.filter(pk=batch.pk).update(lingers=leave != "false")
    cause = Cause(message=told, actor=user.username)
    if procs is None:
        with ordering(batch):
            _edit_steps(batch, edits)
            moves.record(batch.pk, [None], "edit", cause)
        batch.refresh_from_db()
        return batch.total - sum(int(getattr(batch, state)) for state in spared)
    make_rows(batch, procs)
    count = 0
    for chunk in sql.chunks(procs, 1000):
        with ordering(batch):
            jobs = Job.objects.filter(pk__in=[job_id(batch.pk, proc) for proc in chunk])
            edited = _edit_rows(jobs.exclude(state__in=spared), edits)
            moves.record(batch.pk, edited, "edit", cause)
        count += len(edited)
    return count


def _cause(user: User, code: Reason, verb: str, reason: str) -> Cause:
    message = f"{verb} by {user.username}" + (f": {reason}" if reason else ".")
    return Cause(code, message, actor=user.username)


def _check(user: User, batch: Batch, procs: Procs) -> None:
    if batch.owner_id != user.pk and not user.is_admin:
        raise Refusal(f"Batch {batch.pk} is not yours.", code="not_yours", status=403)
    for proc in procs or ():
        if not 0 <= proc < batch.total:
            raise Refusal(
                f"There is no job {batch.pk}.{proc}; the batch's last is"
                f" {batch.pk}.{batch.total - 1}.",
                code="no_such_job",
                status=404,
            )


@contextmanager
def ordering(batch: Batch) -> Iterator[None]:
    """A transaction whose changes the dispatcher must follow."""
    with write():
        if not Batch.objects.filter(pk=batch.pk).update(revision=F("revision") + 1):  # locks it
            raise Refusal(f"Batch {batch.pk} has been deleted.", code="no_such_batch", status=404)
        yield
        if batch.workflow:
            follow(batch.pk, batch.owner.username)
        notify.batch_changed(batch.pk)


def _move(user: User, batch: Batch, procs: Procs, move: Move, cause: Cause) -> int:
    _check(user, batch, procs)
    if procs is None:
        return _move_all(batch, move, cause)
    make_rows(batch, procs)
    count = 0
    for chunk in sql.chunks(procs, ROWS_PER_TRANSACTION):
        with ordering(batch):
            count += len(moves.apply(move, batch.pk, chunk, cause))
    return count


def _move_all(batch: Batch, move: Move, cause: Cause) -> int:
    with ordering(batch):
        count = moves.apply_to_rest(move, batch.pk, cause)
        stop = max(step.rest.start for step in _steps(batch))
        first, *later = list(sql.chunks(range(stop), ROWS_PER_TRANSACTION)) or [range(0)]
        count += len(moves.apply(move, batch.pk, first, cause, events=False))
        if count:
            moves.record(batch.pk, [None], move.event, cause)
    for chunk in later:
        with ordering(batch):
            moved = moves.apply(move, batch.pk, chunk, cause, events=False)
            if moved and not count:
                moves.record(batch.pk, [None], move.event, cause)
        count += len(moved)
    return count


def _steps(batch: Batch) -> QuerySet[Step]:
    return Step.objects.filter(batch=batch).defer("definition")


def make_rows(batch: Batch, procs: Sequence[int]) -> None:
    for step in _steps(batch).filter(rows__lt=F("count")):
        rest = step.rest
        stop = max((proc + 1 for proc in procs if proc in rest), default=0)
        for start in range(rest.start, stop, ROWS_PER_TRANSACTION):
            with write():
                moves.lock(batch.pk)
                moves.make_rows(step.pk, min(stop, start + ROWS_PER_TRANSACTION))


def checked_edits(settings: Mapping[str, str]) -> dict[str, str]:
    try:
        edits = attribute_edits(settings)
    except DescriptionError as error:
        raise Refusal(str(error), code="bad_edit") from None
    if not edits:
        raise Refusal("Name something to change, such as request_memory=4GB.", code="bad_edit")
    for name in edits:
        if name.lower() in PORTAL_ATTRIBUTES:
            raise Refusal(f"{name} cannot be edited: the portal sets it.", code="bad_edit")
    return edits


def _edit_steps(batch: Batch, edits: dict[str, str]) -> None:
    for step in _steps(batch):
        step.edits = overlaid(step.edits, edits)
        step.save(update_fields=["edits"])
    jobs = Job.objects.filter(pk__range=(job_id(batch.pk, 0), job_id(batch.pk, batch.total)))
    _edit_rows(jobs.filter(edits__isnull=False), edits)


def _edit_rows(jobs: QuerySet[Job], edits: dict[str, str]) -> list[int]:
    rows = list(jobs.only("edits"))
    for job in rows:
        job.edits = overlaid(job.edits or {}, edits)
    Job.objects.bulk_update(rows, ["edits"], batch_size=500)
    return [job.proc for job in rows]
