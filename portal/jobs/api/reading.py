"""What the queue, a batch and a job look like."""

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import caller
from portal.jobs import access, batch_queries, job_queries
from portal.refusals import Refusal
from portal.typed_api import PAGING, TypedView, choices, flag, number, page_of, text
from roost.records import STATES, BatchDetail, EventRow, Explanation, JobDetail, JobRow, QueueRow

from .waiting import DEFAULT_SECONDS, MAX_SECONDS

BATCH_FILTERS = [
    OpenApiParameter("active", bool, description="Only with a job that is idle, running or held."),
    OpenApiParameter("state", str, enum=STATES, description="Only with a job in this state."),
    OpenApiParameter("owner", str, description="Only this user's."),
    OpenApiParameter("name", str, description="Only with exactly this chosen name."),
    OpenApiParameter("search", str, description="Part of a name, or a batch's number."),
    *PAGING,
]


def batch_filter(request: Request) -> batch_queries.BatchFilter:
    states = choices(request, "state", STATES)
    if len(states) > 1:
        raise Refusal('"state" must name one state.', code="invalid")
    texts = (text(request, name) for name in ("owner", "name", "search"))
    return batch_queries.BatchFilter(flag(request, "active"), "".join(states), *texts)


class Queue(TypedView):
    @extend_schema(operation_id="queue_list", parameters=BATCH_FILTERS, responses=page_of(QueueRow))
    def get(self, request: Request) -> Response:
        """Batches, newest first. An owner's batches of one chosen name are one row."""
        found = batch_queries.queue_rows(
            caller(request), batch_filter(request), *paging.bounds(request)
        )
        return paging.page(request, *found)


class OneBatch(TypedView):
    @extend_schema(responses=BatchDetail)
    def get(self, request: Request, batch: int) -> Response:
        user = caller(request)
        return Response(batch_queries.batch_detail(user, access.batch_for(user, batch)))


class Wait(OneBatch):
    @extend_schema(
        parameters=[
            OpenApiParameter(
                "timeout_ms",
                int,
                description=f"{DEFAULT_SECONDS * 1000} by default, at most {MAX_SECONDS * 1000}.",
            )
        ],
        responses=BatchDetail,
    )
    def get(self, request: Request, batch: int) -> Response:
        """The batch, once no job is idle or running, or at the timeout. It needs an API token."""
        # `waiting.delayed` has done the waiting, before this request took a thread.
        number(request, "timeout_ms", 0, MAX_SECONDS * 1000)
        return super().get(request, batch)


class Jobs(TypedView):
    @extend_schema(
        parameters=[
            OpenApiParameter("state", str, enum=STATES, many=True, description="Only these."),
            *PAGING,
        ],
        responses=page_of(JobRow),
    )
    def get(self, request: Request, batch: int) -> Response:
        """The batch's jobs, in order."""
        user, states = caller(request), choices(request, "state", STATES)
        found = job_queries.job_rows(
            user, access.batch_for(user, batch), states, *paging.bounds(request)
        )
        return paging.page(request, *found)


class OneJob(TypedView):
    @extend_schema(responses=JobDetail)
    def get(self, request: Request, batch: int, proc: int) -> Response:
        """A job, with its attempts, its events and its ad."""
        user = caller(request)
        return Response(job_queries.job_detail(user, access.batch_for(user, batch), proc))


class Events(TypedView):
    @extend_schema(responses=page_of(EventRow))
    def get(self, request: Request, batch: int) -> Response:
        """The latest things done to the batch as a whole, oldest first."""
        user = caller(request)
        return paging.page(request, job_queries.events(user, access.batch_for(user, batch)), None)


class Why(TypedView):
    @extend_schema(responses=Explanation)
    def get(self, request: Request, batch: int, proc: int | None = None) -> Response:
        """Why a job is in its state. For a batch: its first idle, held or failed job."""
        user = caller(request)
        return Response(job_queries.why(user, access.batch_for(user, batch), proc))
