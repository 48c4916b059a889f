"""The REST API of shares, groups of users and named limits."""

from collections.abc import Iterable
from typing import TypeVar

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal.accounts.authentication import IsAdmin, caller
from portal.accounts.queries import user_named
from portal.pool import share_actions, usage
from portal.refusals import Refusal
from portal.typed_api import TypedView, body
from roost import pool_records as records

Row = TypeVar("Row", bound=records.ShareRow | records.LimitRow)


def _row(rows: Iterable[Row], name: str) -> Response:
    for row in rows:
        if row.name == name:
            return Response(row)
    raise Refusal(f'Somebody has just deleted "{name}".', code="not_found", status=404)


class Sharing(TypedView):
    @extend_schema(responses=records.Sharing)
    def get(self, request: Request) -> Response:
        """Users, groups and named limits, with their use now."""
        return Response(usage.sharing(caller(request)))


class UserShare(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(request=records.UserShareChange, responses=records.UserShareRow)
    def patch(self, request: Request, name: str) -> Response:
        user = user_named(name)
        share_actions.change_user(user, body(request, records.UserShareChange))
        return _row(usage.sharing(caller(request)).users, user.username)


class Group(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(request=records.GroupShareChange, responses=records.GroupShareRow)
    def patch(self, request: Request, name: str) -> Response:
        """Changes a group of users, and makes it if there is none."""
        group = share_actions.change_group(name, body(request, records.GroupShareChange))
        return _row(usage.sharing(caller(request)).groups, group.name)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, name: str) -> Response:
        share_actions.delete_group(name)
        return Response(status=204)


class Limit(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(request=records.LimitChange, responses=records.LimitRow)
    def patch(self, request: Request, name: str) -> Response:
        """Changes a named limit, and makes it if there is none."""
        limit = share_actions.change_limit(name, body(request, records.LimitChange))
        return _row(usage.sharing(caller(request)).limits, limit.name)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, name: str) -> Response:
        share_actions.delete_limit(name)
        return Response(status=204)


urlpatterns = [
    path("sharing/", Sharing.as_view()),
    path("sharing/users/<str:name>/", UserShare.as_view()),
    path("sharing/groups/<str:name>/", Group.as_view()),
    path("sharing/limits/<str:name>/", Limit.as_view()),
]
