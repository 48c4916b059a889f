"""The overview, as a page and in the API. Both are for admins."""

import time

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal.accounts.authentication import IsAdmin
from portal.answers import drawing
from portal.pages.access import for_admins
from portal.typed_api import TypedView, number
from roost.overview_records import Overview

from . import queries
from .sampling import KEPT_HOURS

PERIODS = {1: "Hour", 24: "Day", 168: "Week", 720: "30 days"}
_WAITS = ("Under 10 s", "Under 1 min", "Under 10 min", "Under 1 h", "Under a day", "Longer")
_WASTES = {"failed": "Failed", "cut_off": "Evicted or lost", "stopped": "Held or removed"}
_USERS_SHOWN = 25


@for_admins
def page(request: HttpRequest) -> HttpResponse:
    hours = next((each for each in PERIODS if str(each) == request.GET.get("hours")), 24)
    found = queries.overview(hours)
    cores = sum(moment.cores for moment in found.moments)
    context = {
        "overview": found,
        "periods": PERIODS,
        "in_use": cores and 100 * sum(moment.used_cores for moment in found.moments) / cores,
        "wasted": sum(found.wasted_hours.values()),
        "wastes": [(_WASTES[what], amount) for what, amount in found.wasted_hours.items()],
        "started": sum(each.jobs for each in found.waits),
        "waits": list(zip(_WAITS, (each.jobs for each in found.waits), strict=True)),
        "users": found.users[:_USERS_SHOWN],
        "disk": found.stored_bytes + found.free_bytes,
    }
    if len(found.moments) > 1:
        context["cores"] = _figure(found, "Cores", {"used_cores": "In use", "cores": "Connected"})
        context["waiting"] = _figure(found, "Jobs", {"idle_jobs": "Waiting"})
    return render(request, "overview/overview.html", context)


def _figure(found: Overview, unit: str, series: dict[str, str]) -> drawing.Figure:
    now = time.time()
    times = [moment.at.timestamp() - now for moment in found.moments]
    values = {name: [getattr(moment, name) for moment in found.moments] for name in series}
    peaks = ", ".join(f"{series[name]}: up to {max(each):,.0f}" for name, each in values.items())
    x = drawing.timed("Time before now", times[0], 0)
    x.marks = [(at, label.removeprefix("-")) for at, label in x.marks]
    y = drawing.linear(unit, 0, 1.05 * max(map(max, values.values())), 0, whole=True)
    lines = [
        drawing.line("line", x.places(times), y.places(each), colour)
        for colour, each in enumerate(values.values())
    ]
    legend = list(series.values()) if len(series) > 1 else []
    return drawing.Figure(f"{unit}. {peaks}", x, y, lines[::-1], legend=legend)


class OverviewView(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(parameters=[OpenApiParameter("hours", int)], responses=Overview)
    def get(self, request: Request) -> Response:
        """Use, waits, waste and storage over the last `hours` (24), and what needs attention."""
        return Response(queries.overview(number(request, "hours", 1, KEPT_HOURS) or 24))


urlpatterns = [
    path("overview/", page, name="overview"),
    path("api/v1/overview/", OverviewView.as_view()),
]
