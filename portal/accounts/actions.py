"""Every change to accounts, tokens and sign-in links."""

import re
from datetime import datetime, timedelta

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.utils import timezone

from portal.accounts.models import MAX_NAME_LENGTH, ApiToken, SignInLink, User
from portal.accounts.secrets import digest, new_secret, new_token
from portal.db import write
from portal.refusals import Refusal

SIGN_IN_LINK_LIFE = timedelta(hours=24)
# ASCII only: SQLite folds the case of nothing else, and look-alike names stay out.
_NAME = re.compile(rf"\w[\w.@-]{{0,{MAX_NAME_LENGTH - 1}}}", re.ASCII)


def add_user(
    username: str, *, is_admin: bool = False, email: str = "", password: str | None = None
) -> User:
    """Without a password, the user first comes in by a sign-in link."""
    if not _NAME.fullmatch(username):
        raise Refusal(
            f"{username[:100]!r} cannot be a user's name. Use up to {MAX_NAME_LENGTH} letters "
            "(A to Z), digits and . _ - @, starting with a letter or a digit.",
            code="bad_name",
        )
    user = User(username=username, is_admin=is_admin, email=email)
    if password is not None:
        _check_strength(user, password)
    user.set_password(password)
    try:
        with write():
            user.save()
    except IntegrityError:
        raise Refusal(
            f'There is already a user named "{username}". Choose another name.',
            code="name_taken",
            status=409,
        ) from None
    return user


def update_user(
    user: User,
    *,
    is_admin: bool | None = None,
    is_active: bool | None = None,
    email: str | None = None,
) -> None:
    """Changes what is given. A closed account's sessions, tokens and links stop working."""
    given = {"is_admin": is_admin, "is_active": is_active, "email": email}
    with write():
        admins = User.objects.filter(is_admin=True, is_active=True).select_for_update()
        if False in (is_admin, is_active) and list(admins.order_by("pk")) == [user]:
            raise Refusal(
                f"{user} is the only admin. Make another user an admin first.",
                code="last_admin",
                status=409,
            )
        changes = {field: value for field, value in given.items() if value is not None}
        User.objects.filter(pk=user.pk).update(**changes)
    user.refresh_from_db()


def set_password(user: User, password: str) -> None:
    """Ends the user's browser sessions; `update_session_auth_hash` keeps the current one."""
    _check_strength(user, password)
    user.set_password(password)
    with write():
        user.save(update_fields=["password"])
        SignInLink.objects.filter(user=user).delete()


def _check_strength(user: User, password: str) -> None:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Refusal(" ".join(error.messages), code="weak_password") from None


def create_token(user: User, name: str, expires: datetime | None = None) -> tuple[ApiToken, str]:
    """The token's record and its secret, which cannot be shown again."""
    require_open(user)
    if expires is not None and expires <= timezone.now():
        raise Refusal("The token's expiry is in the past. Choose a later time.", code="invalid")
    secret = new_token("roost")
    with write():
        token = user.tokens.create(name=name, digest=digest(secret), expires=expires)
    return token, secret


def revoke_token(token: ApiToken) -> None:
    with write():
        token.delete()


def create_sign_in_link(user: User) -> str:
    """The link's path."""
    require_open(user)
    secret, now = new_secret("link"), timezone.now()
    with write():
        SignInLink.objects.filter(expires__lte=now).delete()
        SignInLink.objects.create(user=user, digest=digest(secret), expires=now + SIGN_IN_LINK_LIFE)
    return f"/sign-in/{secret}/"


def redeem_sign_in_link(secret: str) -> User:
    links = SignInLink.objects.filter(digest=digest(secret), expires__gt=timezone.now())
    link = links.select_related("user").first()
    if link is not None and link.user.is_active:
        with write():
            deleted, _ = links.delete()
        if deleted:  # of two requests at once, only one deletes it
            return link.user
    raise Refusal(
        "This sign-in link has been used or has expired. Ask an admin for a new one; "
        'on the portal\'s machine, "roost manage sign_in_link NAME" prints one.',
        code="bad_link",
        status=403,
    )


def require_open(user: User) -> None:
    if not user.is_active:
        raise Refusal(
            f"The account {user} is closed. An admin can open it again.",
            code="account_closed",
            status=409,
        )
