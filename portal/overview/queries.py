"""The pool over the last hours."""

import shutil
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime
from functools import lru_cache

from django.db.models import Avg, F, Min, Sum

from portal.accounts.models import User
from portal.jobs.models import LIVE, PROC_BITS, Attempt, Batch
from portal.storage import blobs
from portal.storage.models import Blob, Holding
from portal.storage.store import incoming
from roost.overview_records import Moment, Overview, UserUse, Waits

from . import attention, tallies
from .models import Sample, Tally

_MOMENTS = 240
_STORAGE_SECONDS = 300


def overview(hours: int) -> Overview:
    """Sums begin at a full hour, so they reach up to an hour further back."""
    now = time.time()
    since = (now // 3600 - hours) * 3600
    amounts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    rows = Tally.objects.filter(hour__gte=since // 3600).values_list("owner", "what")
    for owner, what, amount in rows.annotate(Sum("amount")):
        amounts[owner][what] = amount
    for owner, seconds in _running(since, now).items():
        amounts[owner][tallies.USEFUL] += seconds
    stored, by_holder = _storage(int(now // _STORAGE_SECONDS))
    users = [
        _user(name, amounts[key], by_holder.get(blobs.user_holder(key), 0))
        for key, name in User.objects.values_list("pk", "username")
    ]
    totals, disk = sum(amounts.values(), Counter[str]()), shutil.disk_usage(incoming())
    limits = (*tallies.WAIT_SECONDS, None)
    return Overview(
        hours=hours,
        attention=attention.concerns(disk.free, disk.total),
        moments=_moments(int(now // 60) - hours * 60, hours),
        users=sorted(
            (user for user in users if user.core_hours or user.stored_bytes),
            key=lambda user: (-user.core_hours, -user.stored_bytes),
        ),
        waits=[
            Waits(limit, round(totals[what]))
            for limit, what in zip(limits, tallies.WAITS, strict=True)
        ],
        core_hours=sum(user.core_hours for user in users),
        wasted_hours={what: totals[what] / 3600 for what in tallies.WASTES},
        stored_bytes=stored,
        free_bytes=disk.free,
    )


def _user(name: str, amounts: Counter[str], stored: int) -> UserUse:
    wasted = sum(amounts[what] for what in tallies.WASTES) / 3600
    used = wasted + amounts[tallies.USEFUL] / 3600
    return UserUse(name, round(amounts[tallies.ATTEMPTS]), used, wasted, stored)


def _running(since: float, now: float) -> Counter[int]:
    """The core-seconds of attempts that have not ended, and so are in no tally."""
    owners = dict(Batch.objects.filter(finished=None, running__gt=0).values_list("pk", "owner"))
    seconds: Counter[int] = Counter()
    for job, cpus, started in Attempt.objects.filter(LIVE).values_list("job", "cpus", "started"):
        if started and job >> PROC_BITS in owners:
            ran = now - max(since, started.timestamp())
            seconds[owners[job >> PROC_BITS]] += round(cpus * max(0, ran))
    return seconds


def _moments(first_minute: int, hours: int) -> list[Moment]:
    stretches = (
        Sample.objects.filter(minute__gte=first_minute)
        .values(stretch=F("minute") / max(1, hours * 60 // _MOMENTS))
        .annotate(at=Min("minute"), all=Avg("cores"), used=Avg("used_cores"), idle=Avg("idle_jobs"))
    )
    return [
        Moment(datetime.fromtimestamp(at * 60, UTC), *(round(each, 2) for each in figures))
        for at, *figures in stretches.order_by("at").values_list("at", "all", "used", "idle")
    ]


@lru_cache(maxsize=1)
def _storage(_period: int) -> tuple[int, dict[str, int]]:
    """It reads every blob's size, so it is kept a while. Shared content counts for each user."""
    held = Holding.objects.filter(holder__startswith="user:").values_list("holder")
    total = Blob.objects.aggregate(bytes=Sum("size", default=0))["bytes"]
    return total, dict(held.annotate(Sum("blob__size")))
