"""Writes the audit log, and keeps it bounded."""

from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from portal.audit import origin
from portal.audit.models import Entry
from portal.db import write

FAILED_SIGN_IN = "sign_in.failed"
# What anybody can cause has a limit of its own, so that a flood of it pushes nothing else out.
BY_STRANGERS = (FAILED_SIGN_IN, "reset_link.mailed")
MAX_BY_STRANGERS = 100_000
MAX_OTHERS = 1_000_000
MAX_DETAILS = 2000
_ROWS_PER_DELETE = 5000


def record(action: str, target: object = "", details: str = "", *, actor: str = "") -> None:
    """Inside the caller's transaction, if there is one: what is undone leaves no entry."""
    source = origin.current()
    source.recorded = True
    with write():
        Entry.objects.create(
            actor=_line(actor or source.actor(), 100),
            via=source.via,
            address=_line(source.address, 64),
            action=_line(action, 60),
            target=_line(str(target), 300),
            details=_line(details, MAX_DETAILS),
        )


def _line(text: str, limit: int) -> str:
    cut = text if len(text) <= limit else f"{text[: limit - 1]}…"
    return "".join(letter if letter.isprintable() else " " for letter in cut)


def prune() -> None:
    oldest = timezone.now() - timedelta(days=min(settings.ROOST_AUDIT_DAYS, 100_000))
    _delete(Entry.objects.filter(at__lt=oldest))
    for entries, most in (
        (Entry.objects.filter(action__in=BY_STRANGERS), MAX_BY_STRANGERS),
        (Entry.objects.exclude(action__in=BY_STRANGERS), MAX_OTHERS),
    ):
        for last in entries.order_by("-pk").values_list("pk", flat=True)[most : most + 1]:
            _delete(entries.filter(pk__lte=last))


def _delete(entries: QuerySet[Entry]) -> None:
    while some := list(entries.values_list("pk", flat=True)[:_ROWS_PER_DELETE]):
        with write():
            Entry.objects.filter(pk__in=some).delete()
