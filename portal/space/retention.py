"""A finished batch expires after the policy's days, unless it is kept, and never unannounced.

All of it runs on steady time, so the date in view moves on by any time that the portal is down.
"""

import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from portal import housekeeping
from portal.accounts.models import User
from portal.audit import trail
from portal.db import write
from portal.jobs import access, moves, notify, sql
from portal.jobs.models import PROC_MASK, Batch, job_id
from portal.notices.models import Delivery, Notice
from portal.storage import bulk, clock

from . import deleting
from .models import Term
from .quotas import policy

WARNING_DAYS = 7
ROUND_SECONDS = 5.0
_BATCHES_PER_CHUNK = 50
_CURRENT = Q(finished=F("batch__finished"))
_SIZE = """
    SELECT (SELECT SUM(bytes) FROM storage_folder WHERE id IN (
            SELECT folder_id FROM jobs_step WHERE batch_id = %s
            UNION SELECT folder_id FROM jobs_version WHERE batch_id = %s)),
        SUM(stdout_size + stderr_size),
        SUM((SELECT SUM(size) FROM jobs_output WHERE attempt_id = jobs_attempt.id))
    FROM jobs_attempt WHERE job_id BETWEEN %s AND %s
"""


def warning_seconds(days: int) -> float:
    return min(WARNING_DAYS, days / 2) * clock.DAY


class Calendar:
    """Turns terms into dates."""

    def __init__(self) -> None:
        self.days = policy().retention_days
        self._steady, self._wall = clock.now() if self.days else 0, timezone.now()

    def expires(self, finished: datetime | None, term: Term | None) -> datetime | None:
        if not (self.days and finished) or (term and term.kept):
            return None
        now = self._steady
        since, warned = (
            (term.since, term.warned) if is_current(term, finished) and term else (now, None)
        )
        warning_ends = (now if warned is None else warned) + warning_seconds(self.days)
        left = max(since + self.days * clock.DAY, warning_ends, now) - now
        return self._wall + timedelta(seconds=left)


def is_current(term: Term | None, finished: datetime | None) -> bool:
    return bool(term and finished and term.finished == finished)


def keep(user: User, batch_id: int, kept: bool) -> None:
    """One that is no longer kept has its warning before it, however old it is."""
    with write():
        access.batch_for(user, batch_id)
        moves.lock(batch_id)
        access.batch_for(user, batch_id)
        term = Term.objects.get_or_create(batch_id=batch_id)[0]
        if term.kept != kept:
            Term.objects.filter(pk=batch_id).update(kept=kept, warned=None)
            cause = moves.Cause(actor=user.username)
            moves.record(batch_id, [None], "keep" if kept else "let_expire", cause)
            notify.publish("batch", [batch_id])


def size_of(batch: int) -> int:
    """Of its inputs, logs and outputs, as if it shared none."""
    (sums,) = sql.run(_SIZE, [batch, batch, job_id(batch, 0), job_id(batch, PROC_MASK)])
    return sum(int(each or 0) for each in sums)


def begin_terms(batches: QuerySet[Batch], seconds: float) -> None:
    """Also while nothing expires, so that a later policy knows each batch's age."""
    deadline = time.monotonic() + seconds
    begun = Q(term__finished__isnull=False, term__finished=F("finished"))
    due = batches.filter(finished__isnull=False).exclude(begun)
    found = list(due.values_list("pk", flat=True)[:10_000])
    for some in bulk.slices(found, _BATCHES_PER_CHUNK):
        sizes = {key: size_of(key) for key in some}
        with write():
            now, free = clock.now(), Batch.objects.select_for_update(skip_locked=True)
            rows = free.filter(pk__in=some, finished__isnull=False).values_list("pk", "finished")
            Term.objects.bulk_create(
                [Term(batch_id=key, finished=at, since=now, bytes=sizes[key]) for key, at in rows],
                update_conflicts=True,
                unique_fields=["batch"],
                update_fields=["finished", "since", "bytes", "warned"],
            )
        if time.monotonic() > deadline:
            return


def advance() -> None:
    begin_terms(Batch.objects.all(), ROUND_SECONDS)
    if days := policy().retention_days:
        _warn(days)
        _expire()


def _warn(days: int) -> None:
    """An owner's batches of the next day share the notice, so that there is one a day."""
    begins = clock.now() - days * clock.DAY + warning_seconds(days)
    unwarned = Term.objects.filter(_CURRENT, kept=False, warned=None)
    owners = unwarned.filter(since__lte=begins).values_list("batch__owner", flat=True).distinct()
    ahead = min(clock.DAY, warning_seconds(days) / 2)
    for owner in User.objects.filter(pk__in=owners):
        terms = unwarned.filter(batch__owner=owner, since__lte=begins + ahead).order_by("since")
        with write():
            keys = list(terms.values_list("pk", flat=True)[:10_000])
            if keys and unwarned.filter(pk__in=keys).update(warned=clock.now()):
                _write_notice(owner, keys)
                notify.publish("batch", keys)


def _write_notice(owner: User, keys: Sequence[int]) -> None:
    first = Batch.objects.defer("source").get(pk=keys[0])
    expires = Calendar().expires(first.finished, first.term)
    which = f"{' '.join(first.name.split())[:100]} (batch {first.pk})"
    day = f"{timezone.localtime(expires):%Y-%m-%d}"
    message = f"{which} will be deleted on {day}. Keep it, or download its results."
    if len(keys) > 1:
        message = (
            f"{which} and {len(keys) - 1:,} more will be deleted from {day} on. "
            "Keep them on the Storage page, or download their results."
        )
    notice = Notice.objects.create(
        owner=owner, batch=first, kind="expiring", batches=len(keys), counts={}, message=message
    )
    if settings.ROOST_SENDS_MAIL and owner.email:
        Delivery.objects.create(notice=notice, address=owner.email)


def _expired() -> QuerySet[Term]:
    if not (days := policy().retention_days):
        return Term.objects.none()
    now = clock.now()
    terms = Term.objects.filter(
        _CURRENT,
        kept=False,
        since__lte=now - days * clock.DAY,
        warned__lte=now - warning_seconds(days),
    )
    return terms.filter(batch__unmirrored=False) if settings.ROOST_MIRROR else terms


def _expire() -> None:
    deadline = time.monotonic() + ROUND_SECONDS
    with housekeeping.in_pieces() as piece:
        for key in list(_expired().order_by("since").values_list("pk", flat=True)[:1000]):
            with piece(), write():
                moves.lock(key)
                if _expired().filter(pk=key).exists():  # not kept or rerun meanwhile
                    batch = Batch.objects.defer("source").get(pk=key)
                    trail.record("batch.expired", f"batch {key} of {batch.owner}")
                    deleting.remove(batch, "")
            if time.monotonic() > deadline or housekeeping.stopping.is_set():
                return
