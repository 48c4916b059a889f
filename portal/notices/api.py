"""The REST API of notices and webhooks."""

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import IsAdmin, caller
from portal.typed_api import PAGING, TypedView, body, flag, page_of
from roost import notice_records as records

from . import queries, webhooks


class Notices(TypedView):
    @extend_schema(
        parameters=[*PAGING, OpenApiParameter("unseen", bool)], responses=page_of(records.Notice)
    )
    def get(self, request: Request) -> Response:
        """The caller's, newest first."""
        after, limit = paging.bounds(request)
        notices = queries.newest(caller(request))
        notices = notices.filter(seen=False) if flag(request, "unseen") else notices
        found = list((notices if after is None else notices.filter(pk__lt=after))[: limit + 1])
        last = found[limit - 1].pk if len(found) > limit else None
        return paging.page(request, [queries.row_of(each) for each in found[:limit]], last)


class Webhooks(TypedView):
    @extend_schema(responses=records.Webhooks)
    def get(self, request: Request) -> Response:
        return Response(queries.webhooks_of(caller(request)))

    @extend_schema(request=records.Address, responses={201: records.Webhook})
    def post(self, request: Request) -> Response:
        added = webhooks.add(caller(request), body(request, records.Address).url)
        row = records.Webhook(id=added.pk, url=added.url, last_answer="", secret=added.secret)
        return Response(row, status=201)


class Webhook(TypedView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        webhooks.remove(caller(request), id)
        return Response(status=204)


class Hosts(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(request=records.Address, responses={201: records.WebhookHost})
    def post(self, request: Request) -> Response:
        host = webhooks.allow(body(request, records.Address).url)
        return Response(records.WebhookHost(host.pk, host.origin), status=201)


class Host(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        webhooks.disallow(id)
        return Response(status=204)


urlpatterns = [
    path("notices/", Notices.as_view()),
    path("webhooks/", Webhooks.as_view()),
    path("webhooks/<int:id>/", Webhook.as_view()),
    path("webhook-hosts/", Hosts.as_view()),
    path("webhook-hosts/<int:id>/", Host.as_view()),
]
