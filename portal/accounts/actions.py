"""Every change to accounts, tokens and sign-in links."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.utils import timezone

from portal.accounts.models import MAX_NAME_LENGTH, ApiToken, Invitation, SignInLink, User
from portal.accounts.scopes import ordered
from portal.accounts.secrets import digest, new_secret, new_token
from portal.audit import trail
from portal.db import write
from portal.jobs import notify
from portal.pool.models import UserGroup
from portal.refusals import Refusal
from roost.account_records import SCOPES

SIGN_IN_LINK_LIFE = timedelta(hours=24)
# ASCII only: SQLite folds the case of nothing else, and look-alike names stay out.
_NAME = re.compile(rf"\w[\w.@-]{{0,{MAX_NAME_LENGTH - 1}}}", re.ASCII)


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def check_name(username: str) -> None:
    if not is_name(username):
        raise Refusal(
            f"{username[:100]!r} cannot be a user's name. Use up to {MAX_NAME_LENGTH} letters "
            "(A to Z), digits and . _ - @, starting with a letter or a digit.",
            code="bad_name",
        )


def name_taken(username: str) -> Refusal:
    message = f'There is already a user named "{username}". Choose another name.'
    return Refusal(message, code="name_taken", status=409)


def add_user(
    username: str, *, is_admin: bool = False, email: str = "", password: str | None = None
) -> User:
    """Without a password, the user first comes in by a sign-in link."""
    return store_user(new_user(username, is_admin, email, password))


def new_user(
    username: str, is_admin: bool = False, email: str = "", password: str | None = None
) -> User:
    """Not yet stored. Hashing the password is slow, so it comes before the write lock."""
    check_name(username)
    user = User(username=username, is_admin=is_admin, email=email)
    if password is not None:
        _check_strength(user, password)
    user.set_password(password)
    return user


def store_user(user: User) -> User:
    try:
        with write():
            user.save()
    except IntegrityError:
        raise name_taken(user.username) from None
    return user


def update_user(
    user: User,
    *,
    is_admin: bool | None = None,
    is_active: bool | None = None,
    email: str | None = None,
    groups: Iterable[UserGroup] | None = None,
) -> None:
    """Changes what is given."""
    given = {"is_admin": is_admin, "is_active": is_active, "email": email}
    with write():
        admins = User.objects.filter(is_admin=True, is_active=True).select_for_update()
        if False in (is_admin, is_active) and list(admins.order_by("pk")) == [user]:
            raise Refusal(
                f"{user} is the only admin. Make another user an admin first.",
                code="last_admin",
                status=409,
            )
        user.refresh_from_db()
        changes = {
            field: value
            for field, value in given.items()
            if value is not None and value != getattr(user, field)
        }
        if changes.get("is_active") and hasattr(user, "hand_over"):
            message = f"What {user} owns is being handed over. Reopen the account after that."
            raise Refusal(message, code="hand_over_under_way", status=409)
        _apply(user, changes)
        if groups is not None:
            set_groups(user, groups)


def _apply(user: User, changes: Mapping[str, object]) -> None:
    for field, value in changes.items():
        setattr(user, field, value)
    user.save(update_fields=list(changes))
    if "email" in changes:  # they may have gone to the old address
        SignInLink.objects.filter(user=user, resets=True).delete()
    if not (user.is_admin and user.is_active):
        for invitation in user.invitations.all():
            revoke_invitation(invitation)
    if changes.get("is_active") is False:
        _shut_out(user)
    if "is_admin" in changes:  # an admin may run local jobs
        notify.pool_changed()


def _shut_out(user: User) -> None:
    """For good: reopening the account brings none of these back."""
    user.set_unusable_password()  # sessions are signed with the password's hash
    user.save(update_fields=["password"])
    user.tokens.all().delete()
    user.webhooks.all().delete()
    SignInLink.objects.filter(user=user).delete()
    for token in user.join_tokens.filter(revoked=False):
        token.revoked = True
        token.save(update_fields=["revoked"])
        token.requests.all().delete()
    notify.publish("machine")


def set_groups(user: User, groups: Iterable[UserGroup]) -> None:
    with write():
        if (wanted := set(groups)) != set(user.user_groups.all()):
            user.user_groups.set(wanted)
            notify.pool_changed()


def revoke_invitation(invitation: Invitation) -> None:
    with write():
        trail.record("invitation.revoked", invitation)
        Invitation.objects.filter(pk=invitation.pk).delete()


def set_password(user: User, password: str) -> None:
    """Ends the user's browser sessions; `update_session_auth_hash` keeps the current one."""
    require_local(user)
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


def create_token(
    user: User, name: str, expires: datetime | None = None, scopes: Iterable[str] = SCOPES
) -> tuple[ApiToken, str]:
    """The token's record and its secret, which cannot be shown again."""
    require_open(user)
    if expires is not None and expires <= timezone.now():
        raise Refusal("The token's expiry is in the past. Choose a later time.", code="invalid")
    secret = new_token("roost")
    with write():
        token = user.tokens.create(
            name=name, digest=digest(secret), expires=expires, scopes=ordered(scopes)
        )
    return token, secret


def revoke_token(token: ApiToken) -> None:
    with write():
        token.delete()


def create_sign_in_link(user: User) -> str:
    """The link's path."""
    with write():
        secret = store_link(user, SIGN_IN_LINK_LIFE)
        trail.record("sign_in_link.created", user)
    return f"/sign-in/{secret}/"


def store_link(user: User, life: timedelta, *, resets: bool = False) -> str:
    """The link's secret."""
    require_open(user)
    secret, now = new_secret("link"), timezone.now()
    with write():
        SignInLink.objects.filter(expires__lte=now).delete()
        SignInLink.objects.create(
            user=user, digest=digest(secret), expires=now + life, resets=resets
        )
    return secret


def redeem_sign_in_link(secret: str) -> User:
    links = SignInLink.objects.filter(digest=digest(secret), expires__gt=timezone.now())
    link = links.filter(resets=False).select_related("user").first()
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


def require_local(user: User) -> None:
    if user.from_directory:
        message = f"The password of {user} is kept in the directory. Change it there."
        raise Refusal(message, code="directory_account", status=409)


def require_open(user: User) -> None:
    if not user.is_active:
        raise Refusal(
            f"The account {user} is closed. An admin can open it again.",
            code="account_closed",
            status=409,
        )
