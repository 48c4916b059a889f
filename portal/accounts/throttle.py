"""Limits how often a password may be tried or a reset asked for, across all web processes."""

import ipaddress
import math
from datetime import timedelta
from typing import NamedTuple

from django.db import connection
from django.utils import timezone

from portal.accounts.models import Strike
from portal.accounts.secrets import digest
from portal.db import write
from portal.refusals import Refusal

_KEPT = timedelta(hours=1)


class Rate(NamedTuple):
    key: str
    most: int
    minutes: int = 15


def network_of(address: str) -> str:
    """One IPv6 host may hold a whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))


def strike(*rates: Rate) -> list[int]:
    """Counts a try before it is made, so that many at once gain nothing. Returns its strikes."""
    now = timezone.now()
    _refuse_if_spent(rates)  # a flood then takes no write lock
    with write():
        _take_turns()
        _refuse_if_spent(rates)
        Strike.objects.filter(at__lt=now - _KEPT).delete()
        return [Strike.objects.create(key=digest(rate.key), at=now).pk for rate in rates]


def _take_turns() -> None:
    """On PostgreSQL, tries at once would not see each other's strikes. SQLite has one writer."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtext('roost strikes'))")


def forgive(strikes: list[int], *all_of: Rate) -> None:
    with write():
        Strike.objects.filter(pk__in=strikes).delete()
        Strike.objects.filter(key__in=[digest(rate.key) for rate in all_of]).delete()


def _refuse_if_spent(rates: tuple[Rate, ...]) -> None:
    for rate in rates:
        now, window = timezone.now(), timedelta(minutes=rate.minutes)
        since = now - window
        # A clock that was set back by a month must lock nobody out for that long.
        recent = Strike.objects.filter(key=digest(rate.key), at__gt=since, at__lt=now + window)
        for oldest in recent.order_by("-at")[rate.most - 1 : rate.most]:
            seconds = math.ceil((oldest.at - since).total_seconds())
            minutes = math.ceil(seconds / 60)
            raise Refusal(
                f"There have been too many tries. Wait {minutes} minute{'s' * (minutes > 1)}, "
                "or ask an admin for a link.",
                code="too_many_tries",
                status=429,
                extra={"retry_after": seconds},
            )
