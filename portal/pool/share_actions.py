"""Every change to users' shares, groups of users and named limits."""

from collections.abc import Collection
from typing import Any

from django.db.models import Model
from django.db.models.functions import Lower
from msgspec import UNSET, Struct, structs

from portal.accounts.models import User
from portal.db import write
from portal.jobs import notify
from portal.pool import names
from portal.pool.models import Limit, UserGroup, UserShare
from portal.refusals import Refusal
from roost.pool_records import GroupShareChange, LimitChange, UserShareChange
from roost.submit.findings import shown

RANGES: dict[str, tuple[float, float]] = {
    "weight": (0.001, 1_000_000),
    "max_cores": (0, 1_000_000_000),
    "max_running": (0, 1_000_000_000),
    "max_starts_per_second": (0.0001, 1_000_000),
}
MAX_MEMBERS_AT_ONCE = 10_000


def _store(row: Model, change: Struct) -> None:
    """Only what is given, since the dispatcher writes usage into the same rows."""
    given: dict[str, Any] = {
        name: value
        for name, value in structs.asdict(change).items()
        if value is not UNSET and hasattr(row, name)
    }
    for name, value in given.items():
        if name in RANGES and value is not None:
            least, most = RANGES[name]
            if not least <= value <= most:
                raise Refusal(f"{name} must be from {least} to {most:,}.", code="invalid")
        setattr(row, name, value)
    row.save(update_fields=list(given))
    notify.pool_changed()


def change_user(user: User, change: UserShareChange) -> None:
    with write():
        _store(UserShare.objects.get_or_create(user=user)[0], change)


def group_named(name: str) -> UserGroup:
    """In any letter case."""
    if group := UserGroup.objects.filter(name__iexact=names.checked(name, "group")).first():
        return group
    raise Refusal(f'There is no group "{name}".', code="not_found", status=404)


def change_group(name: str, change: GroupShareChange, *, must_be_new: bool = False) -> UserGroup:
    """Makes the group if there is none, unless it is only to lose members: that name is a slip."""
    name = names.checked(name, "group")
    with write():
        if change.remove and not (change.add or must_be_new):
            group_named(name)
        group, made = UserGroup.objects.get_or_create(name__iexact=name, defaults={"name": name})
        if must_be_new and not made:
            raise _taken("group", group.name)
        _store(group, change)
        group.members.add(*_users(change.add))
        group.members.remove(*_users(change.remove))
    return group


def _users(named: Collection[str]) -> list[User]:
    if len(named) > MAX_MEMBERS_AT_ONCE:
        raise Refusal(f"Name at most {MAX_MEMBERS_AT_ONCE:,} users at once.", code="invalid")
    wanted = [name.lower() for name in named if name.isprintable()]
    found = list[User](User.objects.alias(folded=Lower("username")).filter(folded__in=wanted))
    known = {user.username.lower() for user in found}
    for name in named:
        if name.lower() not in known:
            raise Refusal(f"There is no user named {shown(name)}.", code="no_such_user", status=404)
    return found


def delete_group(name: str) -> None:
    with write():
        group_named(name).delete()
        notify.pool_changed()


def limit_named(name: str) -> Limit:
    if limit := Limit.objects.filter(name=names.checked(name, "limit").lower()).first():
        return limit
    raise Refusal(f'There is no limit "{name}".', code="not_found", status=404)


def change_limit(name: str, change: LimitChange, *, must_be_new: bool = False) -> Limit:
    """Makes the limit if there is none."""
    with write():
        limit, made = Limit.objects.get_or_create(name=names.checked(name, "limit").lower())
        if must_be_new and not made:
            raise _taken("limit", limit.name)
        _store(limit, change)
    return limit


def delete_limit(name: str) -> None:
    with write():
        limit_named(name).delete()
        notify.pool_changed()


def _taken(kind: str, name: str) -> Refusal:
    message = f'There is already a {kind} "{name}". Edit that one, or choose another name.'
    return Refusal(message, code="name_taken", status=409)
