"""The REST API of failures, fixes, resubmission and reproduction."""

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import caller
from portal.jobs import access
from portal.jobs.api.submitting import KEY, idempotency_key, submitted
from portal.typed_api import PAGING, TypedView, body, number, page_of
from roost.failure_records import (
    FailureGroup,
    Fixed,
    FixOrder,
    GroupMember,
    Reproduction,
    Resubmission,
)
from roost.records import Submitted

from . import details, fixing, groups, reproducing, resubmitting


class Failures(TypedView):
    @extend_schema(responses=page_of(FailureGroup))
    def get(self, request: Request, batch: int) -> Response:
        """Failed jobs, and those held for a fault, by cause. An admin gets only counts."""
        user = caller(request)
        return paging.page(request, details.failures(user, access.batch_for(user, batch)), None)


class Members(TypedView):
    @extend_schema(parameters=PAGING, responses=page_of(GroupMember))
    def get(self, request: Request, batch: int, cause: str) -> Response:
        """The jobs of one group, in order."""
        owned, (after, limit) = access.owned_batch(caller(request), batch), paging.bounds(request)
        procs = groups.procs_of(owned, cause, -1 if after is None else after, limit + 1)
        rows = [GroupMember(f"{batch}.{proc}") for proc in procs[:limit]]
        return paging.page(request, rows, procs[limit - 1] if len(procs) > limit else None)


class FixView(TypedView):
    @extend_schema(request=FixOrder, responses=Fixed)
    def post(self, request: Request, batch: int) -> Response:
        """Changes the settings, files or description of a group's jobs, and runs them again."""
        user = caller(request)
        return Response(fixing.fix(user, access.batch_for(user, batch), body(request, FixOrder)))


class Resubmit(TypedView):
    @extend_schema(parameters=[KEY], request=Resubmission, responses={201: Submitted})
    def post(self, request: Request, batch: int) -> Response:
        """Makes a new batch from this one's newest description and folder, with changes."""
        user, asked = caller(request), body(request, Resubmission)
        earlier = access.batch_for(user, batch)
        return submitted(resubmitting.resubmit(user, earlier, asked, idempotency_key(request)))


class Reproduce(TypedView):
    @extend_schema(
        parameters=[OpenApiParameter("attempt", int, description="The newest by default.")],
        responses=Reproduction,
    )
    def get(self, request: Request, batch: int, proc: int) -> Response:
        """An attempt's exact inputs, environment and command line."""
        owned = access.owned_batch(caller(request), batch)
        attempt = number(request, "attempt", 1, 2**31 - 1)
        return Response(reproducing.reproduction(owned, proc, attempt))


urlpatterns = [
    path("batches/<int:batch>/failures/", Failures.as_view()),
    path("batches/<int:batch>/failures/<str:cause>/jobs/", Members.as_view()),
    path("batches/<int:batch>/fix/", FixView.as_view()),
    path("batches/<int:batch>/resubmit/", Resubmit.as_view()),
    path("jobs/<int:batch>.<int:proc>/reproduction/", Reproduce.as_view()),
]
