"""Warnings about a workflow's files that can be given only while it runs."""

from portal.jobs import moves
from portal.jobs.models import Event
from portal.jobs.moves import Cause
from roost.records import Remark

MOST = 5  # of one batch
_KIND = "files"


def of(batch: int) -> list[Remark]:
    events = Event.objects.filter(batch=batch, proc=None, kind=_KIND).order_by("pk")
    return [Remark("files", message) for message in events.values_list("message", flat=True)]


def add(batch: int, subject: str, rest: str) -> None:
    """Each subject, with which the message starts, is told of once."""
    told = of(batch)
    if len(told) < MOST and not any(each.message.startswith(subject) for each in told):
        moves.record(batch, [None], _KIND, Cause(message=f"{subject} {rest}"))
