"""Who uses the pool and its named limits, as the dispatcher counts it."""

from collections import Counter
from typing import Any, NamedTuple

from django.db.models.functions import Lower
from django.utils import timezone

from portal.accounts.models import User
from portal.dispatch import questions
from portal.dispatch.state import State
from portal.matchmaking.sharing import Account, decayed
from portal.pool.models import Limit, Share, UserGroup, UserShare
from roost.pool_records import GroupShareRow, LimitRow, Sharing, UserShareRow

_MAX_UNDEFINED_LIMITS = 100  # any user can make such names up


class _Use(NamedTuple):
    usage: float | None = None  # None: as stored
    held: int | None = None
    waiting: int | None = None


class _Counts(NamedTuple):
    users: dict[int, _Use] = {}
    groups: dict[int, _Use] = {}
    limits: dict[str, _Use] = {}
    otherwise: _Use = _Use()


@questions.answerable
def _count(state: State) -> _Counts:
    """Runs on the dispatcher's thread."""
    waiting: Counter[Account | str] = Counter()
    for lane in state.pool.lanes():
        for account in lane.waiter.accounts:
            waiting[account] += lane.count
        for name, _ in lane.waiter.terms.limits:
            waiting[name] += lane.count

    def use(account: Account) -> _Use:
        account.settle(state.clock.now)
        return _Use(account.usage, account.cores, waiting[account])

    running = {name: limit.running for name, limit in state.pool.limits.items() if limit.running}
    named = running.keys() | {key for key in waiting if isinstance(key, str)}
    return _Counts(
        {key: use(account) for key, account in state.roster.users.items()},
        {key: use(account) for key, account in state.roster.groups.items()},
        {name: _Use(None, running.get(name, 0), waiting[name]) for name in named},
        _Use(None, 0, 0),
    )


def sharing(viewer: User) -> Sharing:
    """An admin sees every user and group, and anyone else their own."""
    counts = questions.ask(_count) or _Counts()
    users = list(User.objects.select_related("share").order_by(Lower("username")))
    groups = list(UserGroup.objects.prefetch_related("members").order_by(Lower("name")))
    shares = {user.pk: getattr(user, "share", None) or UserShare() for user in users}
    total = sum(_usage(each, counts.users.get(key, _Use())) for key, each in shares.items())
    memberships: dict[int, list[str]] = {}
    for group in groups:
        for member in group.members.all():
            memberships.setdefault(member.pk, []).append(group.name)
    user_rows = [
        UserShareRow(
            name=user.username,
            groups=memberships.get(user.pk, []),
            may_run_local_jobs=user.is_admin or shares[user.pk].may_run_local_jobs,
            **_common(shares[user.pk], counts.users.get(user.pk, counts.otherwise), total),
        )
        for user in users
        if viewer.is_admin or user == viewer
    ]
    group_rows = [
        GroupShareRow(
            name=group.name,
            members=sorted((member.username for member in group.members.all()), key=str.lower),
            **_common(group, counts.groups.get(group.pk, counts.otherwise), total),
        )
        for group in groups
        if viewer.is_admin or group.name in memberships.get(viewer.pk, [])
    ]
    return Sharing(user_rows, group_rows, _limits(counts, viewer.is_admin))


def _usage(share: Share, use: _Use) -> float:
    if use.usage is not None:
        return use.usage
    return decayed(share.usage, (timezone.now() - share.usage_at).total_seconds())


def _common(share: Share, use: _Use, total: float) -> dict[str, Any]:
    usage = _usage(share, use)
    return {
        "weight": float(share.weight),
        "max_cores": share.max_cores,
        "usage_core_hours": round(usage / 3600, 4),
        "usage_fraction": round(min(1, usage / total), 4) if total else 0.0,
        "cores": use.held,
        "waiting": use.waiting,
    }


def _limits(counts: _Counts, with_undefined: bool) -> list[LimitRow]:
    limits = list(Limit.objects.order_by("name"))
    if with_undefined:
        undefined = sorted(counts.limits.keys() - {limit.name for limit in limits})
        limits += [Limit(name=name) for name in undefined[:_MAX_UNDEFINED_LIMITS]]
    return [
        LimitRow(
            name=limit.name,
            defined=limit.pk is not None,
            max_running=limit.max_running,
            max_starts_per_second=limit.max_starts_per_second,
            running=counts.limits.get(limit.name, counts.otherwise).held,
            waiting=counts.limits.get(limit.name, counts.otherwise).waiting,
        )
        for limit in limits
    ]
