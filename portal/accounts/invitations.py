"""An admin's invitation: a link with which one person makes their own account."""

import logging
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import send_mail
from django.core.validators import validate_email
from django.db.models import QuerySet
from django.utils import timezone

from portal.accounts import actions, queries, resets
from portal.accounts.models import Invitation, User
from portal.accounts.secrets import digest, new_secret
from portal.audit import origin, trail
from portal.db import write
from portal.refusals import Refusal
from roost import account_records as records

log = logging.getLogger(__name__)

MAX_DAYS = 90


def pending() -> QuerySet[Invitation]:
    found = Invitation.objects.filter(expires__gt=timezone.now()).order_by("-pk")
    return found.select_related("invited_by").prefetch_related("groups")


def row_of(invitation: Invitation) -> records.Invitation:
    return records.Invitation(
        id=invitation.pk,
        email=invitation.email,
        username=invitation.username,
        is_admin=invitation.is_admin,
        groups=sorted(group.name for group in invitation.groups.all()),
        invited_by=invitation.invited_by.username,
        expires=invitation.expires,
    )


def invite(admin: User, asked: records.NewInvitation, seen_at: str) -> records.Invitation:
    """Mails it if it can. `seen_at` is the portal's address for the link that the admin sees."""
    email, username = asked.email.strip(), asked.username.strip()
    _check(email, username, asked.days)
    groups, secret, now = queries.groups_named(asked.groups), new_secret("invite"), timezone.now()
    with write():
        Invitation.objects.filter(expires__lte=now).delete()
        invitation = Invitation.objects.create(
            digest=digest(secret),
            email=email,
            username=username,
            is_admin=asked.is_admin,
            invited_by=admin,
            expires=now + timedelta(days=asked.days),
        )
        invitation.groups.set(groups)
        rights = ["admin"] * asked.is_admin + [f"group {group}" for group in groups]
        trail.record("invitation.created", invitation, "; ".join(rights))
    row, path = row_of(invitation), f"/invitation/{secret}/"
    row.url = seen_at + path
    if email and resets.by_mail():
        row.mail_error = _mail(invitation, settings.ROOST_URL + path)
        row.mailed = not row.mail_error
    return row


def _check(email: str, username: str, days: int) -> None:
    if not 1 <= days <= MAX_DAYS:
        raise Refusal(f"An invitation lasts from 1 to {MAX_DAYS} days.", code="invalid")
    if username:
        actions.check_name(username)
        if queries.find_user(username):
            raise actions.name_taken(username)
    try:
        if email:
            validate_email(email if len(email) <= 254 else "")
    except ValidationError:
        raise Refusal(f"{email[:100]!r} is not a mail address.", code="invalid") from None


def _mail(invitation: Invitation, link: str) -> str:
    """Why it was not sent, or nothing."""
    body = (
        f"{invitation.invited_by} invites you to Roost at {settings.ROOST_URL}, where you can run "
        "batches of jobs on shared machines.\n\nMake your account with this link. It works once, "
        f"until {timezone.localtime(invitation.expires):%Y-%m-%d %H:%M %Z}:\n\n{link}\n"
    )
    try:
        send_mail("[Roost] You are invited", body, settings.DEFAULT_FROM_EMAIL, [invitation.email])
    except (OSError, ValueError) as error:
        log.warning("The invitation of %s was not sent: %s", invitation.email, error)
        return f"The mail was not sent: {error}."
    return ""


def revoke(invitation_id: int) -> Invitation:
    with write():
        invitation = Invitation.objects.filter(pk=invitation_id).first()
        if invitation is None:
            message = "That invitation has been used or revoked already."
            raise Refusal(message, code="not_found", status=404)
        actions.revoke_invitation(invitation)
    return invitation


def find(secret: str) -> Invitation:
    if invitation := pending().filter(digest=digest(secret)).first():
        return invitation
    raise _spent()


def accept(secret: str, username: str, password: str) -> User:
    """A name that the admin chose wins. A refusal leaves the invitation unused."""
    invitation = find(secret)
    name, groups = invitation.username or username, list(invitation.groups.all())
    user = actions.new_user(name, invitation.is_admin, invitation.email, password)
    with write(), origin.as_user(name):
        if not Invitation.objects.filter(pk=invitation.pk).delete()[0]:
            raise _spent()
        trail.record("invitation.accepted", invitation, f"invited by {invitation.invited_by}")
        actions.store_user(user)
        actions.set_groups(user, groups)
    return user


def _spent() -> Refusal:
    message = "This invitation has been used, was revoked or has expired. Ask an admin for another."
    return Refusal(message, code="bad_link", status=403)
