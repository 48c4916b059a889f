"""Finding users."""

from collections.abc import Iterable

from portal.accounts.models import User
from portal.pool.models import UserGroup
from portal.refusals import Refusal


def find_user(name: str) -> User | None:
    """In any letter case."""
    return User.objects.filter(username__iexact=name).first() if name.isprintable() else None


def user_named(name: str) -> User:
    user = find_user(name)
    if user is None:
        raise Refusal(f"There is no user named {name[:100]!r}.", code="no_such_user", status=404)
    return user


def groups_named(names: Iterable[str]) -> list[UserGroup]:
    known = {group.name.lower(): group for group in UserGroup.objects.all()}
    try:
        return list({known[name.strip().lower()]: None for name in names})
    except KeyError as error:
        message = f"There is no group {error.args[0][:100]!r}. Make it on the Sharing page first."
        raise Refusal(message, code="no_such_group", status=404) from None


def first_admin() -> User | None:
    return User.objects.filter(is_admin=True, is_active=True).order_by("pk").first()
