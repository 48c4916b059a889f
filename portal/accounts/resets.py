"""A forgotten password: a link by mail, or one that an admin passes on."""

import logging
from datetime import timedelta

from django.conf import settings
from django.core.mail import send_mail
from django.db.models import Q
from django.utils import timezone

from portal.accounts import actions, throttle
from portal.accounts.models import ResetRequest, SignInLink, User
from portal.accounts.secrets import digest
from portal.accounts.throttle import Rate
from portal.audit import origin, trail
from portal.db import write
from portal.refusals import Refusal

log = logging.getLogger(__name__)

MAILED_LINK_LIFE = timedelta(hours=1)
REQUESTS_FROM_AN_ADDRESS = 10  # in an hour, as is the next
WINDOW_MINUTES = 60
MAILS_TO_A_USER = 3


def by_mail() -> bool:
    """A mailed link needs the portal's own address: anyone can send any Host header."""
    return bool(settings.ROOST_SENDS_MAIL and settings.ROOST_URL)


def ask(who: str) -> None:
    """Does the same work for any name or mail address. `mail_due` looks it up later."""
    if not by_mail():
        message = "This portal sends no mail. Ask an admin for a password reset link."
        raise Refusal(message, code="no_mail", status=409)
    address = origin.current().address
    throttle.strike(
        Rate(f"reset from {throttle.network_of(address)}", REQUESTS_FROM_AN_ADDRESS, WINDOW_MINUTES)
    )
    with write():
        ResetRequest.objects.create(who=who, via=origin.current().via, address=address[:64])


def mail_due() -> None:
    for asked in list(ResetRequest.objects.order_by("pk")[:100]):
        with write():
            taken, _ = ResetRequest.objects.filter(pk=asked.pk).delete()
        if not taken:
            continue
        users = User.objects.filter(is_active=True, from_directory=False).exclude(email="")
        with origin.acting(origin.Origin(asked.via, asked.address)):
            for user in users.filter(Q(username__iexact=asked.who) | Q(email__iexact=asked.who)):
                _mail(user)


def _mail(user: User) -> None:
    try:
        throttle.strike(Rate(f"reset of {user.pk}", MAILS_TO_A_USER, WINDOW_MINUTES))
    except Refusal:
        return
    link = f"{settings.ROOST_URL}/reset/{actions.store_link(user, MAILED_LINK_LIFE, resets=True)}/"
    body = (
        f"Somebody asked to reset the password of {user} at {settings.ROOST_URL}.\n"
        f"This link lets you choose a new one. It works once, within an hour:\n\n{link}\n\n"
        "If you did not ask for it, ignore this mail. Your password stays as it is.\n"
    )
    try:
        send_mail("[Roost] Reset your password", body, settings.DEFAULT_FROM_EMAIL, [user.email])
    except (OSError, ValueError) as error:
        log.warning("The password reset mail for %s was not sent: %s", user, error)
    else:
        trail.record("reset_link.mailed", user)


def create_link(user: User) -> str:
    """The path of a link for an admin to pass on."""
    actions.require_local(user)
    with write():
        secret = actions.store_link(user, actions.SIGN_IN_LINK_LIFE, resets=True)
        trail.record("reset_link.created", user)
    return f"/reset/{secret}/"


def link_for(secret: str) -> SignInLink:
    """Looking uses nothing up, since mail scanners open links."""
    links = SignInLink.objects.filter(resets=True, expires__gt=timezone.now(), user__is_active=True)
    if link := links.select_related("user").filter(digest=digest(secret)).first():
        return link
    raise _spent()


def reset(secret: str, password: str) -> User:
    link = link_for(secret)
    with write():
        if not SignInLink.objects.filter(pk=link.pk).delete()[0]:
            raise _spent()
        with origin.as_user(link.user.username):
            actions.set_password(link.user, password)
    return link.user


def _spent() -> Refusal:
    message = "This reset link has been used or has expired. Ask for a new one."
    return Refusal(message, code="bad_link", status=403)
