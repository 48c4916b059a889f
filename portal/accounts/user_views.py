"""An admin's pages of users and invitations."""

from typing import Any

from django.db.models import Count, Q
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.accounts import actions, invitations, queries, resets
from portal.accounts.forms import DetailsForm, InvitationForm, UserForm
from portal.accounts.models import User
from portal.audit.models import Entry
from portal.pages.access import for_admins, visitor
from portal.pages.addresses import portal_address
from portal.pages.forms import refusals_on
from portal.pages.replies import done
from portal.refusals import Refusal

_CHANGES: dict[str, tuple[dict[str, Any], str]] = {
    "promote": ({"is_admin": True}, "{} is now an admin."),
    "demote": ({"is_admin": False}, "{} is no longer an admin."),
    "reopen": ({"is_active": True}, "The account {} is open again."),
}
RECENT_ENTRIES = 10


def _users(request: HttpRequest, **shown: Any) -> HttpResponse:
    people = User.objects.annotate(
        open_batches=Count("batches", filter=Q(batches__finished=None))
    ).order_by("-is_active", Lower("username"))
    context = {
        "form": UserForm(auto_id="add_%s"),
        "invitation_form": InvitationForm(),
        "people": people.select_related("hand_over__successor").prefetch_related("user_groups"),
        "invitations": list(map(invitations.row_of, invitations.pending())),
        "mails": resets.by_mail(),
    }
    return render(request, "accounts/users.html", context | shown)


def _with_link(request: HttpRequest, user: User, *, to_reset: bool = False) -> HttpResponse:
    path = resets.create_link(user) if to_reset else actions.create_sign_in_link(user)
    return _users(request, link=portal_address(request) + path, link_for=user, to_reset=to_reset)


@for_admins
@never_cache
def users(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _users(request)
    if "change" in request.POST:
        return _change_user(request)
    if "days" in request.POST:
        return _invite(request)
    form = UserForm(request.POST, auto_id="add_%s")
    if form.is_valid():
        with refusals_on(form, "username"):
            return _with_link(request, actions.add_user(**form.cleaned_data))
    return _users(request, form=form)


def _change_user(request: HttpRequest) -> HttpResponse:
    user, change = queries.user_named(request.POST.get("user", "")), request.POST["change"]
    if change in ("link", "reset"):
        return _with_link(request, user, to_reset=change == "reset")
    if change not in _CHANGES:
        raise Refusal("That is no change to an account. Reload the page.", code="invalid")
    fields, message = _CHANGES[change]
    actions.update_user(user, **fields)
    return done(request, message.format(user), "queue" if user == request.user else "users")


def _invite(request: HttpRequest) -> HttpResponse:
    form = InvitationForm(request.POST)
    if form.is_valid():
        with refusals_on(form, "username"):
            made = invitations.invite(visitor(request), form.asked(), portal_address(request))
            return _users(request, invited=made)
    return _users(request, invitation_form=form)


@for_admins
@require_POST
def revoke_invitation(request: HttpRequest, invitation: int) -> HttpResponse:
    invitations.revoke(invitation)
    return done(request, "The invitation is revoked.", "users")


@for_admins
def user(request: HttpRequest, name: str) -> HttpResponse:
    person = queries.user_named(name)
    initial = {"email": person.email, "is_admin": person.is_admin}
    form = DetailsForm(
        request.POST if request.method == "POST" else None,
        initial=initial | {"groups": list(person.user_groups.all())},
    )
    if form.is_valid():
        with refusals_on(form):
            actions.update_user(person, **form.cleaned_data)
            demoted = person == request.user and not person.is_admin
            return done(request, f"The account {person} is saved.", "queue" if demoted else "users")
    about = Entry.objects.filter(Q(actor=person.username) | Q(target=person.username))
    context = {"person": person, "form": form, "entries": about.order_by("-pk")[:RECENT_ENTRIES]}
    return render(request, "accounts/user.html", context)
