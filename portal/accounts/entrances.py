"""The pages that need no session: signing in, resetting a password, accepting an invitation."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from portal.accounts import actions, forms, invitations, passwords, resets
from portal.pages.forms import refusals_on
from portal.pages.replies import done
from portal.refusals import Refusal


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"
    authentication_form: Any = forms.SignInForm
    redirect_authenticated_user = True
    extra_context = {"resets_by_mail": resets.by_mail}

    def form_valid(self, form: Any) -> HttpResponse:
        way = "directory" if form.user.from_directory else "password"
        passwords.start_session(self.request, form.user, way)
        return redirect(self.get_success_url())


def _turn_away(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    context = {
        "form": forms.SignInForm(request),
        "refusal": refusal.message,
        "resets_by_mail": resets.by_mail,
    }
    return render(request, "accounts/sign_in.html", context, status=refusal.status)


def _posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


@login_not_required
@never_cache
@require_GET
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        passwords.start_session(request, actions.redeem_sign_in_link(secret), "link")
    except Refusal as refusal:
        passwords.note_bad_link()
        return _turn_away(request, refusal)
    return redirect("queue")


@login_not_required
@never_cache
def forgotten(request: HttpRequest) -> HttpResponse:
    form, asked = forms.ForgottenForm(_posted(request)), False
    if form.is_valid():
        with refusals_on(form):
            resets.ask(form.cleaned_data["who"])
            asked = True
    context = {"form": form, "asked": asked, "resets_by_mail": resets.by_mail}
    return render(request, "accounts/forgotten.html", context)


@login_not_required
@never_cache
def reset(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        link = resets.link_for(secret)
    except Refusal as refusal:
        return _turn_away(request, refusal)
    form = forms.NewPasswordForm(_posted(request))
    if form.is_valid():
        with refusals_on(form, "new"):
            user = resets.reset(secret, form.cleaned_data["new"])
            passwords.start_session(request, user, "reset link")
            return done(request, "Your password is set. Other browsers are signed out.", "queue")
    return render(request, "accounts/reset.html", {"form": form, "person": link.user})


@login_not_required
@never_cache
def accept(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        invitation = invitations.find(secret)
    except Refusal as refusal:
        return _turn_away(request, refusal)
    form = forms.AcceptanceForm(invitation, _posted(request))
    if form.is_valid():
        try:
            given = form.cleaned_data
            user = invitations.accept(secret, given["username"], given["new"])
        except Refusal as refusal:
            field = {"weak_password": "new", "bad_link": None}.get(refusal.code, "username")
            form.add_error(field, refusal.message)
        else:
            passwords.start_session(request, user, "invitation")
            return done(request, f"Welcome to Roost, {user}.", "queue")
    context = {"form": form, "invitation": invitations.row_of(invitation)}
    return render(request, "accounts/invitation.html", context)
