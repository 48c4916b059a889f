"""Hold, release, remove, rerun and edit, from the queue, a batch's page or a job's."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from portal.accounts.models import User
from portal.jobs import access, actions, batch_queries
from portal.jobs.forms import EditForm
from portal.jobs.models import Batch
from portal.jobs.moves import Move
from portal.pages.access import visitor
from portal.pages.replies import done
from portal.pages.templatetags.ui import counted
from portal.refusals import Refusal


class _Button(NamedTuple):
    act: Callable[[User, Batch, actions.Procs], int]
    move: Move
    told: str


_BUTTONS = {
    "hold": _Button(actions.hold, Move.HOLD, "Held"),
    "release": _Button(actions.release, Move.RELEASE, "Released"),
    "remove": _Button(actions.remove, Move.REMOVE, "Removed"),
    "rerun": _Button(actions.rerun, Move.RERUN, "Queued again:"),
    "rerun_failed": _Button(
        partial(actions.rerun, failed_only=True), Move.RERUN_FAILED, "Queued again:"
    ),
}


def _pressed(request: HttpRequest) -> _Button:
    if button := _BUTTONS.get(request.POST.get("action", "")):
        return button
    raise Refusal("That is no action on jobs. Reload the page.", code="invalid")


def _numbers(request: HttpRequest, name: str) -> list[int]:
    given = request.POST.getlist(name)
    if not given or not all(text.isdecimal() and len(text) < 11 for text in given):
        raise Refusal("Select at least one row first.", code="invalid")
    return sorted({int(text) for text in given})


def _told(button: _Button, count: int) -> str:
    if count:
        return f"{button.told} {counted(count, 'job')}."
    return f"Nothing changed: no job there is {' or '.join(button.move.sources)}."


def _selected_batches(request: HttpRequest, move: Move) -> Iterator[Batch]:
    affected = Q(*((f"{state}__gt", 0) for state in move.sources), _connector=Q.OR)
    heads = [access.batch_for(visitor(request), key) for key in _numbers(request, "batch")]
    if "alone" in request.POST:  # the page lists the batches of one name singly
        yield from heads
        return
    for head in heads:
        yield from batch_queries.batches_of_row(head).filter(affected)


@require_POST
def on_rows(request: HttpRequest) -> HttpResponse:
    user, button = visitor(request), _pressed(request)
    count = sum(button.act(user, batch, None) for batch in _selected_batches(request, button.move))
    return done(request, _told(button, count), "queue")


@require_POST
def on_jobs(request: HttpRequest, batch: int, proc: int | None = None) -> HttpResponse:
    """On one job, on the selected ones, or on the whole batch."""
    user = visitor(request)
    found, back = access.batch_for(user, batch), request.path.removesuffix("act/")
    procs = None if proc is None else [proc]
    if "selected" in request.POST:
        procs = _numbers(request, "proc")
    if "fix" in request.POST or request.POST.get("action") == "edit":
        return done(request, _edit(request, found, procs), back)
    button = _pressed(request)
    return done(request, _told(button, button.act(user, found, procs)), back)


def _edit(request: HttpRequest, batch: Batch, procs: Sequence[int] | None) -> str:
    user = visitor(request)
    edited = actions.edit(user, batch, procs, _settings(request))
    if not edited and procs is None:
        return "Saved. No job is waiting, so it applies when one runs again."
    told = f"Edited {counted(edited, 'job')}"
    if "release" in request.POST and (released := actions.release(user, batch, procs)):
        told += f", and released {released:,}"
    return f"{told}."


def _settings(request: HttpRequest) -> dict[str, str]:
    if "fix" not in request.POST:
        return EditForm(request.POST).settings()
    try:
        return msgspec.json.decode(request.POST["fix"], type=dict[str, str])
    except msgspec.DecodeError:
        raise Refusal("That is no edit. Reload the page.", code="bad_edit") from None
