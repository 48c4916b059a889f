"""Upgrades in the REST API, for admins."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request
from rest_framework.response import Response

from portal.accounts.authentication import IsAdmin
from portal.installers import upgrades
from portal.pool import queries
from portal.typed_api import TypedView


class OutdatedAgents(Struct):
    results: list[upgrades.Outdated]


class Upgrades(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(responses=OutdatedAgents)
    def get(self, request: Request) -> Response:
        """The agents that are older than the portal, and how their upgrades stand."""
        return Response(OutdatedAgents(upgrades.outdated()))

    @extend_schema(request=None, responses=OutdatedAgents)
    def post(self, request: Request) -> Response:
        """Upgrades every one that can be, each once its jobs have ended."""
        return Response(OutdatedAgents(upgrades.order()))


class OneUpgrade(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(request=None, responses=OutdatedAgents)
    def post(self, request: Request, id: int) -> Response:
        """Upgrades this machine's agent once its jobs have ended."""
        return Response(OutdatedAgents(upgrades.order(queries.machine_row(id).id)))

    @extend_schema(responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        """Calls the upgrade off, unless its installer is running."""
        upgrades.call_off(queries.machine_row(id).id)
        return Response(status=204)


urlpatterns = [
    path("upgrades/", Upgrades.as_view()),
    path("machines/<int:id>/upgrade/", OneUpgrade.as_view()),
]
