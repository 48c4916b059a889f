"""What an admin should look at now."""

from collections import Counter
from collections.abc import Iterator, Sequence

from django.conf import settings
from django.db.models import Count, Sum

from portal import chore_faults, housekeeping
from portal.dispatch.questions import has_no_dispatcher, why_batches
from portal.installers import upgrades
from portal.jobs import mirror
from portal.jobs.models import Batch
from portal.notices.models import Delivery
from portal.pages.templatetags.ui import counted, size
from portal.pool.actions import enrolled
from portal.pool.models import JoinRequest
from portal.pool.queries import machine_rows
from portal.space import damage
from roost.overview_records import Concern
from roost.reasons import Reason

LOW_DISK_SHARE, LOW_DISK_BYTES = 0.05, 2 * 2**30
_MAX_BATCHES = 200
_HOUSEKEEPING_LATE_SECONDS = 300
_STUCK = (Reason.NEVER_FITS, Reason.NOT_TRUSTED, Reason.NO_MACHINES, Reason.OFFLINE)


def concerns(free_bytes: int, disk_bytes: int) -> list[Concern]:
    """The gravest first."""
    found = list(_processes()) if settings.ROOST_REDIS_URL else []
    if free_bytes < max(LOW_DISK_BYTES, LOW_DISK_SHARE * disk_bytes):
        found.append(Concern(f"Central storage has only {size(free_bytes)} free.", "#storage"))
    return [*damage.concerns(), *found, *_chores(), *_machines(), *_jobs(), *_services()]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more


def _machines() -> Iterator[Concern]:
    rows, _ = machine_rows(limit=1_000_000)
    if not rows:
        yield Concern("The pool has no machine.", "/machines/add/")
    active = [row for row in rows if row.standing == "active"]
    for words, names in (
        ("In quarantine", [row.name for row in active if row.quarantined]),
        ("Offline", [row.name for row in active if row.state == "offline"]),
        ("Outdated agents", [each.name for each in upgrades.outdated()]),
    ):
        if names:
            yield Concern(f"{words}: {_listed(names)}.", "/machines/")
    for row in [row for row in active if row.note and row.state != "offline"][:5]:
        yield Concern(f"{row.name} takes no jobs: {row.note}", f"/machines/{row.id}/")
    faulty = enrolled().filter(advert__contains='"config_problems":')
    for key, name in faulty.values_list("pk", "name")[:5]:
        yield Concern(f"{name} has a fault in its configuration.", f"/machines/{key}/")
    if waiting := list(JoinRequest.objects.filter(denied=False).values_list("name", flat=True)):
        yield Concern(f"Waiting for approval: {_listed(waiting)}.", "/machines/joins/")


def _jobs() -> Iterator[Concern]:
    open_batches = Batch.objects.filter(finished=None)
    oldest = open_batches.filter(idle__gt=0).order_by("pk")[:_MAX_BATCHES]
    idle = dict(oldest.values_list("pk", "idle"))
    stuck: Counter[str] = Counter()
    first: dict[str, int] = {}
    for batch, why in why_batches(idle).items():
        if why.code in _STUCK:
            stuck[why.message] += idle[batch]
            first.setdefault(why.message, batch)
    for message, jobs in stuck.most_common(5):
        yield Concern(
            f"{counted(jobs, 'job')} cannot start. {message}", f"/batches/{first[message]}/"
        )
    held = open_batches.filter(held__gt=0).aggregate(jobs=Sum("held"), batches=Count("pk"))
    if held["jobs"]:
        where = counted(held["batches"], "batch,batches")
        yield Concern(f"Held: {counted(held['jobs'], 'job')} in {where}.", "/queue/?state=held")


def _processes() -> Iterator[Concern]:
    """Of a production portal, where one can fail without the others."""
    if has_no_dispatcher():
        yield Concern("No dispatcher is active, so no job starts. Start roost-dispatcher.", "")
    silent = housekeeping.silent_seconds()
    if silent is None or silent > _HOUSEKEEPING_LATE_SECONDS:
        message = "Housekeeping is not running. Check Redis, roost-worker and roost-beat."
        yield Concern(message, "")


def _chores() -> Iterator[Concern]:
    log = "The log of roost-worker" if settings.ROOST_REDIS_URL else "The portal's log"
    for chore in housekeeping.CHORES:
        if fault := chore_faults.lasting(chore):
            problem = f"The housekeeping chore {chore} keeps failing with {fault.kind}."
            yield Concern(f"{problem} {log} has the cause.", "")


def _services() -> Iterator[Concern]:
    if mirror.health.problem:
        yield Concern(mirror.health.problem, "#storage")
    mails = Delivery.objects.filter(webhook=None, due__isnull=False).exclude(error="")
    if failed := mails.order_by("-pk").first():
        yield Concern(f"Mail is not going out. {failed.error}", "/notices/")
