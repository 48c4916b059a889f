"""Tells of damaged blobs: their owners by the files' names, and admins in all."""

import logging
from collections.abc import Iterator

from django.conf import settings
from django.core.mail import send_mail
from django.db.models import Q

from portal.accounts.models import User
from portal.jobs.models import PROC_BITS, PROC_MASK, Attempt, Batch, Output
from portal.pages.templatetags.ui import counted
from portal.storage import blobs, integrity
from portal.storage.models import Damage, FolderEntry, Holding
from roost.overview_records import Concern
from roost.storage_records import DamagedFile

log = logging.getLogger(__name__)
SHOWN = 50
_USES = 20


def of_user(user: User) -> list[DamagedFile]:
    held = Damage.objects.filter(blob__holdings__holder=blobs.user_holder(user.pk))
    return [
        DamagedFile(each.blob_id, each.problem, each.found, name=_name(user, each.blob_id))
        for each in held.order_by("-found")[:SHOWN]
    ]


def of_all() -> list[DamagedFile]:
    """An admin is told whose they are, and not what they are called."""
    found = []
    for each in Damage.objects.order_by("-found")[:SHOWN]:
        holders = Holding.objects.filter(blob=each.blob_id, holder__startswith="user:")
        keys = [name.removeprefix("user:") for name in holders.values_list("holder", flat=True)]
        owners = sorted(User.objects.filter(pk__in=keys).values_list("username", flat=True))
        found.append(DamagedFile(each.blob_id, each.problem, each.found, owners=owners))
    return found


def uses(sha256: str) -> list[str]:
    """For whoever runs `roost manage`, and so can read every file anyway."""
    entries = FolderEntry.objects.filter(blob=sha256).order_by("path")
    inputs = entries.values_list("path", "folder__owner__username").distinct()[:_USES]
    results = (_of_job(job, path) for job, path in _results(sha256))
    return list(
        dict.fromkeys([*(f"{path}, uploaded by {name}" for path, name in inputs), *results])
    )


def _name(user: User, sha256: str) -> str:
    if entry := FolderEntry.objects.filter(blob=sha256, folder__owner=user).first():
        return entry.path
    for job, path in _results(sha256):
        if Batch.objects.filter(pk=job >> PROC_BITS, owner=user).exists():
            return _of_job(job, path)
    return ""


def _of_job(job: int, path: str) -> str:
    return f"{path} of job {job >> PROC_BITS}.{job & PROC_MASK}"


def _results(sha256: str) -> list[tuple[int, str]]:
    outputs = Output.objects.filter(sha256=sha256, sha256__gt="")
    logs = Q(stdout_sha256=sha256, stdout_sha256__gt="") | Q(
        stderr_sha256=sha256, stderr_sha256__gt=""
    )
    return [
        *outputs.values_list("attempt__job", "path")[:_USES],
        *(
            (job, "A log")
            for job in Attempt.objects.filter(logs).values_list("job", flat=True)[:_USES]
        ),
    ]


def _summary(count: int) -> str:
    return f"Missing or corrupt in central storage: {counted(count, 'file')}."


def concerns() -> Iterator[Concern]:
    if count := Damage.objects.count():
        yield Concern(_summary(count), "/storage/all/#damaged")


def follow_up() -> None:
    """One mail for all that has been found since the last."""
    integrity.recheck_missing()
    untold = Damage.objects.filter(told=False)
    if not (settings.ROOST_SENDS_MAIL and untold.exists()):
        return
    admins = User.objects.filter(is_admin=True, is_active=True).exclude(email="")
    newest, summary = untold.latest("found").found, _summary(Damage.objects.count())
    body = (
        f'{summary}\n\n{settings.ROOST_URL}/storage/all/\n\nRun "roost manage verify" to learn '
        "whether there are more.\n"
    )
    try:
        send_mail(f"[Roost] {summary}", body, None, [admin.email for admin in admins])
    except OSError as error:
        log.warning("Admins could not be mailed about damaged files: %s", error)
    else:
        untold.filter(found__lte=newest).update(told=True)
