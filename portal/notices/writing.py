"""Writes one notice when a batch has nothing left to run, however many jobs it has."""

import logging
from collections.abc import Iterator, Sequence
from datetime import timedelta

from django.conf import settings
from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from portal import housekeeping
from portal.db import write
from portal.jobs.batch_queries import batches_of_row
from portal.jobs.models import Batch, State

from .models import Delivery, Notice
from .wishes import MAX_ADDRESS_LENGTH

log = logging.getLogger(__name__)
# A script that submits thousands of batches under one name pauses for less than this.
QUIET = timedelta(seconds=15)
_ONE_START_IN = timedelta(hours=1)
_AT_WORK = Q(idle__gt=0) | Q(running__gt=0)
_MAILED_BY = {
    "started": {"start"},
    "completed": {"always", "complete"},
    "failed": {"always", "complete", "error"},
    "held": {"always", "complete", "error"},
}


def write_due() -> None:
    untold = Batch.objects.filter(untold=True)
    with housekeeping.in_pieces() as piece:
        for row in _rows(untold.filter(notification="start")):
            with piece(), write():
                _started(row)
        for row in _rows(untold.exclude(_AT_WORK)):
            if _is_quiet(row):
                with piece(), write():
                    _came_to_rest(row)


def _rows(batches: QuerySet[Batch]) -> Iterator[QuerySet[Batch]]:
    named = batches.filter(named=True).values("owner", "name").annotate(newest=Max("pk"))
    heads = batches.filter(Q(named=False) | Q(pk__in=named.values("newest")))
    return map(batches_of_row, heads.only("owner", "name", "named"))


def _is_quiet(row: QuerySet[Batch]) -> bool:
    recent = Q(named=True, created__gt=timezone.now() - QUIET)
    return not row.filter(_AT_WORK | recent).exists()


def _started(row: QuerySet[Batch]) -> None:
    wanting = row.filter(untold=True, notification="start")
    since = timezone.now() - _ONE_START_IN
    told = Notice.objects.filter(batch__in=row, kind="started", created__gt=since).exists()
    if not told and (batches := list(wanting.select_related("owner"))):
        _write(batches, "started")
    wanting.update(notification="")


def _came_to_rest(row: QuerySet[Batch]) -> None:
    # It never waits for a lock while it holds another: the dispatcher locks in any order.
    untold = row.filter(untold=True).exclude(_AT_WORK)
    batches = list(untold.select_for_update(skip_locked=True, of=["self"]).select_related("owner"))
    if not batches:
        return
    for start in range(0, len(batches), 10_000):
        keys = [batch.pk for batch in batches[start : start + 10_000]]
        Batch.objects.filter(pk__in=keys).update(untold=False)
    if any(batch.held for batch in batches):
        _write(batches, "held")
    else:
        _write(batches, "failed" if any(batch.failed for batch in batches) else "completed")


def _write(batches: Sequence[Batch], kind: str) -> None:
    newest, owner = batches[-1], batches[-1].owner
    counts = {state: sum(getattr(each, state) for each in batches) for state in State.values}
    notice = Notice.objects.create(
        owner=owner,
        batch=newest,
        kind=kind,
        batches=len(batches),
        counts=counts,
        message=_message(newest, len(batches), kind, counts),
    )
    wishes = {each.notify_user for each in batches if each.notification in _MAILED_BY[kind]}
    addresses = {address for wish in wishes for address in (wish or owner.email).split()}
    deliveries = [Delivery(notice=notice, webhook=hook) for hook in owner.webhooks.all()]
    if settings.ROOST_SENDS_MAIL:
        # A batch that an earlier version took may name a longer one.
        usable = sorted(each for each in addresses if len(each) <= MAX_ADDRESS_LENGTH)
        deliveries += [Delivery(notice=notice, address=each) for each in usable]
    Delivery.objects.bulk_create(deliveries)
    log.info("Batch %d: %s.", newest.pk, kind, extra={"event": kind, "batch": newest.pk, **counts})


def _message(batch: Batch, batches: int, kind: str, counts: dict[str, int]) -> str:
    name = " ".join(batch.name.split())[:100]
    which = f"batch {batch.pk}" if batches == 1 else f"{batches:,} batches"
    if kind == "started":
        return f"{name} ({which}) has started."
    summary = ", ".join(f"{jobs:,} {state}" for state, jobs in counts.items() if jobs)
    return f"{name} ({which}) {'needs you' if kind == 'held' else 'has ended'}: {summary}."
