"""The record of machines that were turned away. Anyone can add to it, so it is kept small."""

import re
import time
from collections import deque

from django.db.models import F
from django.utils import timezone

from portal.db import write
from portal.jobs import notify
from portal.pool.models import RefusedJoin
from portal.refusals import Refusal

KEPT = 200
MAX_PER_SECOND = 20
_SECRET = re.compile(r"(?:join|roost|link)_[\w-]{16,}", re.ASCII)
_recent: deque[float] = deque(maxlen=MAX_PER_SECOND)


def record(name: str, address: str, refusal: Refusal) -> None:
    now = time.monotonic()
    if len(_recent) == MAX_PER_SECOND and now - _recent[0] < 1:
        return
    _recent.append(now)
    kind = {"name": _harmless(name)[:100], "address": address, "code": refusal.code}
    message = _harmless(refusal.message)[:1000]
    with write():
        again = {"message": message, "count": F("count") + 1, "last": timezone.now()}
        if not RefusedJoin.objects.filter(**kind).update(**again):
            RefusedJoin.objects.create(**kind, message=message)
            oldest = RefusedJoin.objects.order_by("-last", "-pk").values_list("pk", flat=True)
            RefusedJoin.objects.filter(pk__in=list(oldest[KEPT:])).delete()
        notify.publish("machine")


def clear() -> None:
    with write():
        RefusedJoin.objects.all().delete()
        notify.publish("machine")


def _harmless(text: str) -> str:
    """A token that was typed in place of the name stays out, as do a terminal's controls."""
    return "".join(each if each.isprintable() else "?" for each in _SECRET.sub("[token]", text))
