"""The REST API of quotas and retention."""

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import IsAdmin, caller
from portal.jobs import access
from portal.typed_api import PAGING, TypedView, body, choices, page_of
from roost import storage_records as records

from . import actions, deleting, leftovers, queries, retention


class Storage(TypedView):
    @extend_schema(responses=records.Storage)
    def get(self, request: Request) -> Response:
        """What the caller stores, and may store."""
        return Response(queries.storage(caller(request)))


class Unused(TypedView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request) -> Response:
        """Drops what the caller has uploaded for no batch or template, finished or not."""
        leftovers.drop_unused(caller(request))
        return Response(status=204)


class Batches(TypedView):
    @extend_schema(
        parameters=[*PAGING, OpenApiParameter("order", str, enum=list(queries.ORDERS))],
        responses=page_of(records.StoredBatch),
    )
    def get(self, request: Request) -> Response:
        """The caller's finished batches, the largest first."""
        after, limit = paging.bounds(request)
        order, start = [*choices(request, "order", list(queries.ORDERS)), "largest"][0], after or 0
        found = queries.finished_batches(caller(request), order, min(start, 2**40), limit + 1)
        return paging.page(request, found[:limit], start + limit if len(found) > limit else None)


class BatchStorage(TypedView):
    @extend_schema(responses=records.StoredBatch)
    def get(self, request: Request, batch: int) -> Response:
        """The batch's size, and when it expires."""
        return Response(queries.stored_batch(access.batch_for(caller(request), batch)))

    @extend_schema(request=records.Keeping, responses=records.StoredBatch)
    def patch(self, request: Request, batch: int) -> Response:
        retention.keep(caller(request), batch, body(request, records.Keeping).kept)
        return Response(queries.stored_batch(access.batch_for(caller(request), batch)))


class Delete(TypedView):
    @extend_schema(request=records.Deleting, responses={204: None})
    def post(self, request: Request, batch: int) -> Response:
        """Deletes a finished batch for good, with its results and logs."""
        deleting.delete(caller(request), batch, body(request, records.Deleting).force)
        return Response(status=204)


class Everyone(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(responses=records.Everyone)
    def get(self, request: Request) -> Response:
        return Response(queries.everyone())

    @extend_schema(request=records.Policy, responses=records.Everyone)
    def patch(self, request: Request) -> Response:
        actions.set_policy(body(request, records.Policy))
        return Response(queries.everyone())


class Quota(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(request=records.Quota, responses={204: None})
    def put(self, request: Request, kind: str, name: str) -> Response:
        actions.set_quota(kind, name, body(request, records.Quota).bytes)
        return Response(status=204)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, kind: str, name: str) -> Response:
        """A user then has the default quota, and a group has none."""
        actions.clear_quota(kind, name)
        return Response(status=204)


urlpatterns = [
    path("storage/", Storage.as_view()),
    path("storage/unused/", Unused.as_view()),
    path("storage/batches/", Batches.as_view()),
    path("storage/all/", Everyone.as_view()),
    path("storage/users/<str:name>/quota/", Quota.as_view(), {"kind": "user"}),
    path("storage/groups/<str:name>/quota/", Quota.as_view(), {"kind": "group"}),
    path("batches/<int:batch>/storage/", BatchStorage.as_view()),
    path("batches/<int:batch>/delete/", Delete.as_view()),
]
