"""Deletes a batch: at once for all who look, and then its many rows in chunks."""

from collections.abc import Iterator

from django.conf import settings
from django.db.models import ForeignObjectRel

from portal.accounts.models import User
from portal.audit import trail
from portal.db import write
from portal.jobs import access, moves, notify, sql
from portal.jobs.models import PROC_MASK, Attempt, Batch, Job, Output, job_id
from portal.refusals import Refusal
from portal.storage import bulk

from . import references
from .models import Deletion

JOBS_PER_CHUNK = 250
ROWS_PER_CHUNK = 2000


def delete(user: User, batch_id: int, force: bool = False) -> None:
    """`force`: even if its results have not reached the mirror."""
    with write():
        access.batch_for(user, batch_id)
        moves.lock(batch_id)
        batch = access.batch_for(user, batch_id)
        if batch.finished is None:
            raise Refusal(
                f"Batch {batch_id} has jobs that wait, run or are held. Remove them first.",
                code="not_finished",
                status=409,
            )
        if awaits_mirror(batch) and not force:
            raise Refusal(
                f"Batch {batch_id}'s results have not been copied to the share yet. "
                "Wait for that, or force the deletion.",
                code="not_mirrored",
                status=409,
            )
        trail.record("batch.delete", f"batch {batch_id} of {batch.owner}", actor=user.username)
        remove(batch, user.username)


def awaits_mirror(batch: Batch) -> bool:
    return bool(settings.ROOST_MIRROR and batch.unmirrored)


def remove(batch: Batch, actor: str) -> None:
    """The caller's transaction has locked the batch, and has seen that it is finished."""
    folders = {
        key
        for rows in (batch.steps, batch.versions)
        for key in rows.values_list("folder", flat=True)
    }
    Deletion(batch=batch.pk, owner_id=batch.owner_id, actor=actor, folders=list(folders)).save()
    for relation in references.relations_to(Batch):
        if not _may_dangle(relation):
            references.naming(relation, batch.pk).only("pk").delete()
    sql.run("DELETE FROM jobs_batch WHERE id = %s", [batch.pk])
    notify.batch_changed(batch.pk)


def _may_dangle(relation: ForeignObjectRel) -> bool:
    """The tables with rows for each job have no constraint, so they can be emptied later."""
    return not getattr(relation.field, "db_constraint", True)


def purge() -> Iterator[None]:
    while deletion := Deletion.objects.filter(purged=False).first():
        yield from _jobs(deletion)
        for relation in filter(_may_dangle, references.relations_to(Batch)):
            rows = references.naming(relation, deletion.batch)
            while some := list(rows.values_list("pk", flat=True)[:ROWS_PER_CHUNK]):
                with write():
                    rows.filter(pk__in=some).delete()
                yield
        for keys in bulk.slices(deletion.folders, references.CHUNK):
            for owner, sha256s in references.drop_folders(keys):
                references.drop_holdings(owner, sha256s)
                references.drop_blobs(sha256s)
                yield
        Deletion.objects.filter(pk=deletion.pk).update(purged=True, folders=[])
        yield


def _jobs(deletion: Deletion) -> Iterator[None]:
    keys = job_id(deletion.batch, 0), job_id(deletion.batch, PROC_MASK)
    jobs = Job.objects.filter(pk__range=keys).order_by("pk")
    while some := list(jobs.values_list("pk", flat=True)[:JOBS_PER_CHUNK]):
        attempts = Attempt.objects.filter(job__gte=some[0], job__lte=some[-1])
        outputs = Output.objects.filter(attempt__in=attempts.values("pk"))
        with write():
            files = dict(outputs.values_list("pk", "sha256")[:ROWS_PER_CHUNK])
            Output.objects.filter(pk__in=files).delete()
            freed = set(files.values())
            if len(files) < ROWS_PER_CHUNK:
                freed.update(*attempts.values_list("stdout_sha256", "stderr_sha256"))
                jobs.filter(pk__lte=some[-1]).only("pk").delete()
        references.drop_holdings(deletion.owner_id, freed)
        references.drop_blobs(freed)
        yield
