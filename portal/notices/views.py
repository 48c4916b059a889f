"""The Notices page: what has happened, and where else to be told."""

from typing import Any

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_http_methods, require_POST

from portal.accounts.actions import update_user
from portal.pages.access import for_admins, visitor
from portal.pages.replies import done
from portal.refusals import Refusal

from . import queries, webhooks, wishes
from .models import Delivery

PAGE = "/notices/"
SHOWN = 100


class AddressForm(forms.Form):
    email = forms.EmailField(label="Your mail address", required=False, max_length=254)

    def clean_email(self) -> str:
        address: str = self.cleaned_data["email"]
        if address and (fault := wishes.fault_of(address)):
            raise forms.ValidationError(f"That {fault}.")
        return address


class WebhookForm(forms.Form):
    url = forms.CharField(label="Address to post to", max_length=webhooks.MAX_URL_LENGTH)


class HostForm(forms.Form):
    host = forms.CharField(label="Host to allow", max_length=300, help_text="As hooks.example.org")


@require_http_methods(["GET", "POST"])
def notices(request: HttpRequest) -> HttpResponse:
    user = visitor(request)
    address = AddressForm(
        request.POST if "email" in request.POST else None, initial={"email": user.email}
    )
    webhook = WebhookForm(request.POST if "url" in request.POST else None)
    context: dict[str, Any] = {"address_form": address, "webhook_form": webhook}
    if address.is_valid():
        update_user(user, email=address.cleaned_data["email"])
        return done(request, "Your mail address is saved.", PAGE)
    if webhook.is_valid():
        try:
            context["added"] = webhooks.add(user, webhook.cleaned_data["url"])
            context["webhook_form"] = WebhookForm()
        except Refusal as refusal:
            webhook.add_error("url", refusal.message)
    rows = [queries.row_of(notice) for notice in queries.newest(user)[:SHOWN]]
    if any(not row.seen for row in rows):
        user.notices.filter(seen=False, pk__lte=rows[0].id).update(seen=True)
    stuck = Delivery.objects.filter(notice__owner=user, webhook=None).exclude(error="")
    context |= {
        "notices": rows,
        "hooks": queries.webhooks_of(user),
        "host_form": HostForm(),
        "sends_mail": settings.ROOST_SENDS_MAIL,
        "stuck": stuck.order_by("-pk").first(),
    }
    return render(request, "notices/notices.html", context)


@require_POST
def remove_webhook(request: HttpRequest, webhook: int) -> HttpResponse:
    webhooks.remove(visitor(request), webhook)
    return done(request, "The webhook is removed.", PAGE)


@require_POST
@for_admins
def allow_host(request: HttpRequest) -> HttpResponse:
    host = webhooks.allow(request.POST.get("host", ""))
    return done(request, f"Webhooks may now go to {host}.", PAGE)


@require_POST
@for_admins
def disallow_host(request: HttpRequest, host: int) -> HttpResponse:
    webhooks.disallow(host)
    return done(request, "Webhooks no longer go there.", PAGE)


urlpatterns = [
    path("notices/", notices, name="notices"),
    path("notices/webhooks/<int:webhook>/remove/", remove_webhook, name="remove-webhook"),
    path("notices/hosts/", allow_host, name="allow-host"),
    path("notices/hosts/<int:host>/remove/", disallow_host, name="disallow-host"),
]
