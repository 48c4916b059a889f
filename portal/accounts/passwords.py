"""Checks a name and a password, against the local accounts or the directory."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest

from portal.accounts import queries, throttle
from portal.accounts.models import User
from portal.accounts.throttle import Rate
from portal.audit import origin, trail
from portal.refusals import Refusal

TRIES_OF_A_NAME_FROM_AN_ADDRESS = 10
TRIES_FROM_AN_ADDRESS = 100
TRIES_OF_A_NAME = 100  # more than one address may make, so that it cannot lock a user out


def user_with(name: str, password: str) -> User:
    """The refusal is the same for an unknown name, a wrong password and a closed account."""
    known = queries.find_user(name)
    with _trying(name, known):
        if settings.ROOST_LDAP and (known is None or known.from_directory):
            from portal.accounts import directory

            user = directory.sign_in(name, password)
        else:
            user = auth.authenticate(username=name, password=password)
        if user is None:
            raise Refusal("The name or the password is wrong.", code="wrong_password", status=403)
    return user


def require_current(user: User, password: str) -> None:
    """Before a change of password. It counts as a try, or a borrowed session could guess freely."""
    if user.has_usable_password():
        with _trying(user.username, user):
            if not user.check_password(password):
                raise Refusal("The current password is wrong.", code="wrong_password", status=403)


def note_bad_link() -> None:
    """A link cannot be guessed, so only its entries in the audit log are limited."""
    network = throttle.network_of(origin.current().address)
    with suppress(Refusal):
        throttle.strike(Rate(f"link from {network}", TRIES_OF_A_NAME_FROM_AN_ADDRESS))
        trail.record(trail.FAILED_SIGN_IN, "a sign-in link", "used, expired or unknown")


def start_session(request: HttpRequest, user: User, way: str) -> None:
    request.way_in = way  # type: ignore[attr-defined]  # for the audit log
    auth.login(request, user)


@contextmanager
def _trying(name: str, known: User | None) -> Iterator[None]:
    # The database may take other spellings for the same name, such as one with a dotless i.
    name = known.username if known else name
    name, network = name.lower(), throttle.network_of(origin.current().address)
    pair = Rate(f"pair {network} {name}", TRIES_OF_A_NAME_FROM_AN_ADDRESS)
    strikes = throttle.strike(
        pair, Rate(f"from {network}", TRIES_FROM_AN_ADDRESS), Rate(f"as {name}", TRIES_OF_A_NAME)
    )
    try:
        yield
    except Refusal as refusal:
        # An unknown name is often a password, typed into the wrong box.
        closed = known is not None and not known.is_active
        why = "account_closed" if closed else refusal.code
        trail.record(trail.FAILED_SIGN_IN, known or "an unknown name", why.replace("_", " "))
        raise
    throttle.forgive(strikes, pair)
