"""The REST API of configuration layers."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import IsAdmin, caller
from portal.pool import layers, machine_actions, uptake
from portal.typed_api import TypedView, body, page_of
from roost.pool_records import Layer, LayerLines, LayerText, MachineSettings


class Layers(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(operation_id="configuration_list", responses=page_of(Layer))
    def get(self, request: Request) -> Response:
        """Every layer that has text, on one page."""
        return paging.page(request, layers.listed(), None)


class OneLayer(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(responses=Layer)
    def get(self, request: Request, **scope: Any) -> Response:
        """A layer that nobody has written is empty."""
        return Response(layers.read(layers.scope_of(**scope)))

    @extend_schema(request=LayerText, responses=Layer)
    def put(self, request: Request, **scope: Any) -> Response:
        """Replaces the text. A mistake is a 400 with `findings`; an old `version` is a 409."""
        given = body(request, LayerText)
        return Response(layers.save(layers.scope_of(**scope), given.text, given.version))

    @extend_schema(request=LayerLines, responses=Layer)
    def patch(self, request: Request, **scope: Any) -> Response:
        """Sets single lines, and keeps the others."""
        given = body(request, LayerLines)
        return Response(layers.set_lines(layers.scope_of(**scope), given.settings))


class Settings(TypedView):
    @extend_schema(responses=MachineSettings)
    def get(self, request: Request, id: int) -> Response:
        """Each value in force, and where it came from. For the machine's owner and for admins."""
        machine = machine_actions.find(id)
        machine_actions.require_keeper(caller(request), machine)
        return Response(uptake.of(machine))


urlpatterns = [
    path("configuration/", Layers.as_view()),
    path("configuration/pool/", OneLayer.as_view()),
    path("configuration/groups/<str:group>/", OneLayer.as_view()),
    path("configuration/machines/<int:machine>/", OneLayer.as_view()),
    path("machines/<int:id>/settings/", Settings.as_view()),
]
