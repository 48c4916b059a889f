"""Signing in, one's own account, and an admin's list of users."""

from typing import Any

from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.db.models import Count, Q
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from portal.accounts import actions
from portal.accounts.forms import PasswordForm, SignInForm, TokenForm, UserForm
from portal.accounts.models import User
from portal.pages.access import for_admins, visitor
from portal.pages.addresses import portal_address
from portal.pages.forms import refusals_on
from portal.pages.replies import done
from portal.refusals import Refusal

_CHANGES: dict[str, tuple[dict[str, Any], str]] = {
    "promote": ({"is_admin": True}, "{} is now an admin."),
    "demote": ({"is_admin": False}, "{} is no longer an admin."),
    "deactivate": ({"is_active": False}, "{} can no longer sign in."),
    "reactivate": ({"is_active": True}, "{} can sign in again."),
}


@login_not_required
@never_cache
@require_GET
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        auth.login(request, actions.redeem_sign_in_link(secret))
    except Refusal as refusal:
        context = {"form": SignInForm(request), "refusal": refusal.message}
        return render(request, "accounts/sign_in.html", context, status=refusal.status)
    return redirect("queue")


def _account(request: HttpRequest, **shown: Any) -> HttpResponse:
    user = visitor(request)
    context = {
        "password_form": PasswordForm(user),
        "token_form": TokenForm(),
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
    form = TokenForm(request.POST)
    if not form.is_valid():
        return _account(request, token_form=form)
    token, secret = actions.create_token(visitor(request), form.cleaned_data["name"], form.expires)
    return _account(request, new_token=token, secret=secret)


@require_POST
def revoke_token(request: HttpRequest, token: int) -> HttpResponse:
    found = get_object_or_404(visitor(request).tokens, pk=token)
    actions.revoke_token(found)
    return done(request, f"The token “{found}” is revoked.", "account")


def _users(request: HttpRequest, form: UserForm, invited: User | None = None) -> HttpResponse:
    context: dict[str, Any] = {"form": form, "invited": invited}
    if invited:
        context["link"] = portal_address(request) + actions.create_sign_in_link(invited)
    context["people"] = User.objects.annotate(
        open_batches=Count("batches", filter=Q(batches__finished=None))
    ).order_by("-is_active", Lower("username"))
    return render(request, "accounts/users.html", context)


@for_admins
@never_cache
def users(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _users(request, UserForm())
    if "change" in request.POST:
        return _change_user(request)
    form = UserForm(request.POST)
    if form.is_valid():
        with refusals_on(form, "username"):
            return _users(request, UserForm(), actions.add_user(**form.cleaned_data))
    return _users(request, form)


def _change_user(request: HttpRequest) -> HttpResponse:
    user = get_object_or_404(User, username=request.POST.get("user", "").replace("\0", ""))
    change = request.POST["change"]
    if change == "link":
        return _users(request, UserForm(), user)
    if change not in _CHANGES:
        raise Refusal("That is no change to an account. Reload the page.", code="invalid")
    fields, message = _CHANGES[change]
    actions.update_user(user, **fields)
    return done(request, message.format(user), "queue" if user == request.user else "users")
