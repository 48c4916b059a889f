"""Finding users."""

from portal.accounts.models import User
from portal.refusals import Refusal


def user_named(name: str) -> User:
    """In any letter case."""
    user = User.objects.filter(username__iexact=name).first() if name.isprintable() else None
    if user is None:
        raise Refusal(f"There is no user named {name[:100]!r}.", code="no_such_user", status=404)
    return user


def first_admin() -> User | None:
    return User.objects.filter(is_admin=True, is_active=True).order_by("pk").first()
