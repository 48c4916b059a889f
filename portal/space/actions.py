"""What admins set. Callers have checked that it is an admin who asks."""

from msgspec import UNSET

from portal.accounts.models import User
from portal.audit import trail
from portal.db import write
from portal.pages.templatetags.ui import size
from portal.pool.models import UserGroup
from portal.refusals import Refusal
from roost import storage_records as records

from .models import Policy, Quota, Term


def set_policy(asked: records.Policy) -> None:
    with write():
        policy = _locked_policy()
        if asked.default_quota is not UNSET and asked.default_quota != policy.default_quota:
            policy.default_quota = asked.default_quota
            trail.record("quota.default", "", _worded(policy.default_quota))
        if asked.retention_days is not UNSET and asked.retention_days != policy.retention_days:
            days = policy.retention_days = asked.retention_days
            Term.objects.filter(warned__isnull=False).update(warned=None)  # they named other dates
            trail.record("retention.set", "", f"{days} days" if days else "off")
        policy.save()


def set_quota(kind: str, name: str, amount: int | None) -> None:
    subject = _subject(kind, name)
    with write():
        _locked_policy()
        if not Quota.objects.filter(**{kind: subject}).update(bytes=amount):
            Quota.objects.create(bytes=amount, **{kind: subject})
        trail.record("quota.set", f"{kind} {subject}", _worded(amount))


def clear_quota(kind: str, name: str) -> None:
    """A user then has the default, and a group has none."""
    subject = _subject(kind, name)
    with write():
        Quota.objects.filter(**{kind: subject}).delete()
        trail.record("quota.cleared", f"{kind} {subject}")


def _locked_policy() -> Policy:
    return Policy.objects.select_for_update().get_or_create(pk=1)[0]


def _subject(kind: str, name: str) -> User | UserGroup:
    found: User | UserGroup | None = None
    if name.isprintable() and kind == "user":
        found = User.objects.filter(username__iexact=name.strip()).first()
    elif name.isprintable() and kind == "group":
        found = UserGroup.objects.filter(name__iexact=name.strip()).first()
    if found is None:
        raise Refusal(f'There is no {kind[:20]} "{name[:100]}".', code="not_found", status=404)
    return found


def _worded(amount: int | None) -> str:
    return "no limit" if amount is None else size(amount)
