"""One's own account: its password and tokens."""

from typing import Any

from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.accounts import actions
from portal.accounts.forms import PasswordForm, TokenForm
from portal.pages.access import visitor
from portal.pages.addresses import portal_address
from portal.pages.forms import refusals_on
from portal.pages.replies import done


def _account(request: HttpRequest, **shown: Any) -> HttpResponse:
    user = visitor(request)
    context = {
        "password_form": PasswordForm(user),
        "token_form": TokenForm(user),
        "tokens": user.tokens.order_by("-pk"),
        "login_command": f"roost login {portal_address(request)}",
    }
    return render(request, "accounts/account.html", context | shown)


@never_cache
def account(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _account(request)
    return _set_password(request) if "new" in request.POST else _create_token(request)


def _set_password(request: HttpRequest) -> HttpResponse:
    user = visitor(request)
    form = PasswordForm(user, request.POST)
    if form.is_valid():
        with refusals_on(form, "new"):
            actions.set_password(user, form.cleaned_data["new"])
            auth.update_session_auth_hash(request, user)
            return done(request, "Your password is set. Other browsers are signed out.", "account")
    return _account(request, password_form=form)


def _create_token(request: HttpRequest) -> HttpResponse:
    user = visitor(request)
    form = TokenForm(user, request.POST)
    if not form.is_valid():
        return _account(request, token_form=form)
    token, secret = actions.create_token(user, form.cleaned_data["name"], form.expires, form.scopes)
    return _account(request, new_token=token, secret=secret)


@require_POST
def revoke_token(request: HttpRequest, token: int) -> HttpResponse:
    found = get_object_or_404(visitor(request).tokens, pk=token)
    actions.revoke_token(found)
    return done(request, f"The token “{found}” is revoked.", "account")
