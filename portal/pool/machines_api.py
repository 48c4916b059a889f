"""The machines of the REST API. Every user sees them all."""

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import caller
from portal.typed_api import PAGING, TypedView, body, page_of, text
from roost.pool_records import MachineChange
from roost.records import MachineRow

from . import machine_actions, queries

_CONSTRAINT = OpenApiParameter(
    "constraint", str, description='A ClassAd expression, such as `OpSys == "LINUX" && Cpus > 3`.'
)


class Machines(TypedView):
    @extend_schema(
        operation_id="machines_list",
        parameters=[_CONSTRAINT, *PAGING],
        responses=page_of(MachineRow),
    )
    def get(self, request: Request) -> Response:
        """The enrolled machines, with their state, slots, use and ad."""
        found = queries.machine_rows(text(request, "constraint"), *paging.bounds(request))
        return paging.page(request, *found)


class OneMachine(TypedView):
    @extend_schema(responses=MachineRow)
    def get(self, request: Request, id: int) -> Response:
        return Response(queries.machine_row(id))

    @extend_schema(request=MachineChange, responses=MachineRow)
    def patch(self, request: Request, id: int) -> Response:
        """For admins. A machine's owner may pause, drain and resume it."""
        machine_actions.change(caller(request), id, body(request, MachineChange))
        return Response(queries.machine_row(id))


urlpatterns = [
    path("machines/", Machines.as_view()),
    path("machines/<int:id>/", OneMachine.as_view()),
]
