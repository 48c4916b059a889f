"""The routes behind condor_q, condor_history and condor_status."""

from django.http.request import split_domain_port
from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import caller
from portal.refusals import Refusal
from portal.typed_api import PAGING, TypedView, flag, number, page_of, text
from roost import ids
from roost.ad_records import JobAds, SlotAd

from . import jobs, slots, walking
from .projecting import Wanted

_LAST_PLACE = 2**120  # its time is then still a date
_WANTED = [
    OpenApiParameter("constraint", str, description="Only ads for which this expression is true."),
    OpenApiParameter(
        "attributes", str, description="Only these names, and what they refer to. Between commas."
    ),
    *PAGING,
]
_CHOSEN = [
    OpenApiParameter("ids", str, description="Batches and jobs, as in `7,8.3`."),
    OpenApiParameter("owners", str, description="Also these users' jobs. Between commas."),
    OpenApiParameter("mine", bool, description="Also the caller's jobs."),
    *_WANTED,
]


class QueueAds(TypedView):
    @extend_schema(operation_id="ads_queue", parameters=_CHOSEN, responses=page_of(JobAds))
    def get(self, request: Request) -> Response:
        """Idle, running and held jobs by ID, and those that `leave_in_queue` keeps.

        A page may be empty and still have a next one.
        """
        after, limit = paging.bounds(request)
        chunks = walking.queue(_choice(request), after or 0)
        return paging.page(request, *jobs.page(_query(request, False), chunks, limit))


class HistoryAds(TypedView):
    @extend_schema(
        operation_id="ads_history",
        parameters=[OpenApiParameter("oldest_first", bool), *_CHOSEN],
        responses=page_of(JobAds),
    )
    def get(self, request: Request) -> Response:
        """The jobs that have left the queue, the latest first."""
        after = text(request, "after")
        if after and not (after.isdecimal() and len(after) < 40 and int(after) < _LAST_PLACE):
            raise Refusal('"after" must be as `next` gives it.', code="invalid")
        limit = number(request, "limit", 1, paging.MAX_LIMIT) or paging.DEFAULT_LIMIT
        chunks = walking.history(
            _choice(request), int(after) if after else None, flag(request, "oldest_first")
        )
        return paging.page(request, *jobs.page(_query(request, True), chunks, limit))


class SlotAds(TypedView):
    @extend_schema(operation_id="ads_slots", parameters=_WANTED, responses=page_of(SlotAd))
    def get(self, request: Request) -> Response:
        """The slots of the connected machines, and the share that each running job holds."""
        after, limit = paging.bounds(request)
        found = slots.page(caller(request), _wanted(request), after or 0, limit)
        return paging.page(request, *found)


def _wanted(request: Request) -> Wanted:
    return Wanted.read(text(request, "constraint"), text(request, "attributes"))


def _query(request: Request, in_history: bool) -> jobs.Query:
    host = split_domain_port(request.get_host())[0]
    return jobs.Query(caller(request), _wanted(request), in_history, host)


def _choice(request: Request) -> walking.Choice:
    choice = walking.Choice(caller(request), set(), {}, set(_listed(request, "owners")))
    if flag(request, "mine"):
        choice.owners.add(choice.user.username)
    for each in _listed(request, "ids"):
        try:
            batch, proc = ids.parse(each)
        except ValueError as error:
            raise Refusal(str(error), code="invalid") from None
        if proc is None:
            choice.batches.add(batch)
        else:
            choice.jobs.setdefault(batch, set()).add(proc)
    return choice


def _listed(request: Request, name: str) -> list[str]:
    return [each for each in text(request, name).split(",") if each]


urlpatterns = [
    path("ads/queue/", QueueAds.as_view()),
    path("ads/history/", HistoryAds.as_view()),
    path("ads/slots/", SlotAds.as_view()),
]
