"""How much a user, and a group's members together, may store.

A quota refuses uploads and submits. It never touches a job: machines have none.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from django.db import connection
from django.db.models import Q, Sum

from portal.accounts.models import User
from portal.pages.templatetags.ui import size
from portal.refusals import Refusal
from portal.storage import blobs, usage
from portal.storage.models import Upload

from .models import Policy, Quota


class Limit(NamedTuple):
    group: str | None  # None: the user's own
    bytes: int
    used: int


def policy() -> Policy:
    return Policy.objects.first() or Policy(pk=1)


def used_by(users: Collection[int]) -> Counter[int]:
    """What they hold, and the whole size of what they have begun to upload."""
    holders = {blobs.user_holder(user): user for user in users}
    used = usage.held_bytes(holders)
    begun = Upload.objects.filter(holder__startswith="user:").values_list("holder")
    used.update(dict(begun.annotate(Sum("size"))))
    return Counter({user: used[holder] for holder, user in holders.items()})


def limits(user: int) -> list[Limit]:
    applying = Quota.objects.filter(Q(user=user) | Q(group__members=user))
    rows = list(applying.values_list("group", "group__name", "bytes").distinct())
    own = [amount for group, _, amount in rows if group is None] or [policy().default_quota]
    found = [] if own[0] is None else [Limit(None, own[0], used_by([user])[user])]
    for group, name, amount in rows:
        if group is not None and amount is not None:
            members = list(User.objects.filter(user_groups=group).values_list("pk", flat=True))
            found.append(Limit(name, amount, used_by(members).total()))
    return found


def check_upload(holder: str, more: int, what: str) -> None:
    """In a transaction, it makes other checks wait, so that two cannot take the same room."""
    kind, _, user = holder.partition(":")
    if kind != "user" or more <= 0 or not _any_set():
        return
    if connection.in_atomic_block:
        list(Policy.objects.select_for_update())
    for limit in limits(int(user)):
        if limit.used + more > limit.bytes:
            raise _over(limit, f"There is no room for {what} ({size(more)})")


def check_submit(user: int) -> None:
    for limit in limits(user) if _any_set() else ():
        if limit.used > limit.bytes:
            raise _over(limit, "There is no room for the results of more jobs")


def _any_set() -> bool:
    """Setting any quota makes the policy's row. Without one, a submit pays for this query only."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM space_policy")
        return cursor.fetchone() is not None


def _over(limit: Limit, problem: str) -> Refusal:
    who, whose = (f"the group {limit.group} uses", "its") if limit.group else ("you use", "your")
    return Refusal(
        f"{problem}: {who} {size(limit.used)} of {whose} quota of {size(limit.bytes)}. "
        'Free some on the Storage page or with "roost delete", or ask an admin for more.',
        code="over_quota",
        status=413,
        extra={"quota": limit.bytes, "used": limit.used, "group": limit.group},
    )
