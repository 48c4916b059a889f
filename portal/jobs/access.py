"""Who may see, act on and read which batch."""

from django.db.models import QuerySet

from portal.accounts.models import User
from portal.refusals import Refusal
from portal.space.models import Deletion

from . import sql
from .models import Batch

MAX_BATCH = 2**31 - 1


def visible(user: User) -> QuerySet[Batch]:
    batches = Batch.objects.defer("source")
    return batches if user.is_admin else batches.filter(owner=user)


def is_visible(user: User, batch_id: int) -> bool:
    rows = sql.run("SELECT owner_id FROM jobs_batch WHERE id = %s", [batch_id])
    return any(user.is_admin or owner == user.pk for (owner,) in rows)


def batch_for(user: User, batch_id: int) -> Batch:
    """A batch that the user may see and act on. Another's is refused as if it did not exist."""
    batches = visible(user).select_related("owner")
    found = batches.filter(pk=batch_id).first() if batch_id <= MAX_BATCH else None
    if found is None:
        whose = "There is" if user.is_admin else "You have"
        message = _fate(user, batch_id) or f"{whose} no batch {batch_id}."
        raise Refusal(message, code="no_such_batch", status=404)
    return found


def _fate(user: User, batch_id: int) -> str:
    gone = Deletion.objects.filter(pk=min(batch_id, MAX_BATCH)).first()
    if gone is None or not (user.is_admin or gone.owner_id == user.pk):
        return ""
    how = f"was deleted by {gone.actor}" if gone.actor else "expired, and was deleted"
    return f"Batch {batch_id} {how} on {gone.at:%Y-%m-%d}."


def owned_batch(user: User, batch_id: int) -> Batch:
    """A batch whose files, logs and description the user may read: only their own."""
    found = batch_for(user, batch_id)
    if found.owner_id != user.pk:
        message = f"Only {found.owner.username} may read the files and logs of batch {batch_id}."
        raise Refusal(message, code="not_yours", status=403)
    return found


def check_proc(batch: Batch, proc: int) -> None:
    if not 0 <= proc < batch.total:
        raise Refusal(
            f"There is no job {batch.pk}.{proc}; the batch's last is {batch.pk}.{batch.total - 1}.",
            code="no_such_job",
            status=404,
        )


def readable(text: str, is_owner: bool) -> str:
    """A reason's later lines may quote the job's log."""
    return text if is_owner else text.partition("\n")[0]
