"""The audit log's page and API. Nothing here changes an entry."""

from datetime import datetime
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import IsAdmin
from portal.audit.models import Entry
from portal.pages import query
from portal.pages.access import for_admins
from portal.typed_api import PAGING, TypedView, page_of
from roost.account_records import AuditEntry

ROWS_PER_PAGE = 100
KINDS = {
    "sign_in": "Sign-ins",
    "sign_in.failed": "Failed sign-ins",
    "user": "Accounts",
    "invitation": "Invitations",
    "sign_in_link": "Sign-in links",
    "reset_link": "Password reset links",
    "token": "API tokens",
    "group": "Groups",
    "hand_over": "Hand-overs",
    "quota": "Quotas",
    "retention": "Retention",
    "batch": "Others’ batches",
    "join_token": "Join tokens",
    "machine": "Machines",
    "configuration": "Configuration",
    "upgrade": "Upgrades",
    "share": "Shares",
    "limit": "Limits",
    "webhook": "Webhooks",
    "webhook_host": "Webhook hosts",
    "admin": "Other admin actions",
}


def _moment(label: str) -> forms.DateTimeField:
    widget = forms.DateInput({"type": "date"})
    errors = {"invalid": "Write a date or a time, as in 2026-03-14 or 2026-03-14T09:30Z."}
    return forms.DateTimeField(label=label, required=False, widget=widget, error_messages=errors)


class Filters(forms.Form):
    actor = forms.CharField(label="Who", required=False, max_length=100)
    action = forms.CharField(
        label="What",
        required=False,
        max_length=60,
        widget=forms.Select(choices=[("", "Anything"), *KINDS.items()]),
    )
    search = forms.CharField(label="Text or address", required=False, max_length=300)
    since = _moment("Since")
    before = _moment("Before")

    def entries(self) -> QuerySet[Entry]:
        asked, found = self.cleaned_data, Entry.objects.order_by("-pk")
        if actor := asked["actor"]:
            found = found.filter(actor__iexact=actor)
        if action := asked["action"].lower():
            found = found.filter(Q(action=action) | Q(action__startswith=f"{action}."))
        if text := asked["search"]:
            found = found.filter(
                Q(target__icontains=text) | Q(details__icontains=text) | Q(address=text)
            )
        if asked["since"]:
            found = found.filter(at__gte=asked["since"])
        return found.filter(at__lt=asked["before"]) if asked["before"] else found

    def page(self, after: int | None, limit: int) -> tuple[list[AuditEntry], int | None]:
        """The entries, and the key after which the next page starts."""
        entries = self.entries() if after is None else self.entries().filter(pk__lt=after)
        rows = entries.values(*AuditEntry.__struct_fields__)[: limit + 1]
        found = [AuditEntry(**row) for row in rows]
        return found[:limit], found[limit - 1].id if len(found) > limit else None


@for_admins
@require_safe
def page(request: HttpRequest) -> HttpResponse:
    form = Filters(request.GET)
    after = query.number(request.GET, "after")
    entries, last = form.page(after, ROWS_PER_PAGE) if form.is_valid() else ([], None)
    context = {"form": form, "entries": entries, **query.pager(request.GET, last)}
    return render(request, "audit/log.html", context)


class Log(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(
        parameters=[
            *PAGING,
            OpenApiParameter("actor", str),
            OpenApiParameter("action", str, description="As `user`, or `user.closed`."),
            OpenApiParameter("search", str, description="In the target or details; or an address."),
            OpenApiParameter("since", datetime),
            OpenApiParameter("before", datetime),
        ],
        responses=page_of(AuditEntry),
    )
    def get(self, request: Request) -> Response:
        """Who did what, newest first."""
        form = Filters(request.query_params)
        if not form.is_valid():
            errors: dict[str, Any] = {name: list(each) for name, each in form.errors.items()}
            raise ValidationError(errors)
        return paging.page(request, *form.page(*paging.bounds(request)))


urlpatterns = [path("audit/", page, name="audit"), path("api/v1/audit/", Log.as_view())]
