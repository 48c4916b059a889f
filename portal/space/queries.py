from django.db.models import F, QuerySet, Sum

from portal.accounts.models import User
from portal.jobs.models import Batch
from portal.pool.models import UserGroup
from portal.storage import blobs
from portal.storage.models import Folder, Upload
from roost import storage_records as records

from . import damage, quotas, references, retention
from .models import Quota, Term

ORDERS = {"largest": ("-term__bytes", "-pk"), "oldest": ("term__kept", "term__since", "pk")}
_MEASURING_SECONDS = 1.0


def storage(user: User) -> records.Storage:
    limits, used = quotas.limits(user.pk), quotas.used_by([user.pk])[user.pk]
    return records.Storage(
        used=used,
        quota=next((limit.bytes for limit in limits if limit.group is None), None),
        unused=min(used, _unused(user)),
        groups=[records.Use(each.group, each.used, each.bytes) for each in limits if each.group],
        retention_days=quotas.policy().retention_days,
        damaged=damage.of_user(user),
    )


def _unused(user: User) -> int:
    holder = blobs.user_holder(user.pk)
    folders = references.unnamed(Folder.objects.filter(owner=user, wanted__isnull=False))
    sums = [
        rows.aggregate(total=Sum(column, default=0))["total"]
        for rows, column in (
            (folders, "bytes"),
            (Upload.objects.filter(holder=holder), "size"),
        )
    ]
    return int(sum(sums)) + references.loose_bytes(user.pk)


def finished_batches(user: User, order: str, start: int, count: int) -> list[records.StoredBatch]:
    own: QuerySet[Batch] = Batch.objects.filter(owner=user)
    retention.begin_terms(own, _MEASURING_SECONDS)
    rows = own.filter(term__finished=F("finished")).select_related("term").defer("source")
    calendar = retention.Calendar()
    some = rows.order_by(*ORDERS[order])[start : start + count]
    return [_row(batch, batch.term, calendar, batch.term.bytes) for batch in some]


def stored_batch(batch: Batch, measured: bool = True) -> records.StoredBatch:
    term, size = Term.objects.filter(batch=batch).first(), 0
    if term and retention.is_current(term, batch.finished):
        size = term.bytes
    elif measured:
        size = retention.size_of(batch.pk)
    return _row(batch, term, retention.Calendar(), size)


def _row(
    batch: Batch, term: Term | None, calendar: retention.Calendar, size: int
) -> records.StoredBatch:
    expires = calendar.expires(batch.finished, term)
    warned = term and term.warned is not None and retention.is_current(term, batch.finished)
    return records.StoredBatch(
        batch=batch.pk,
        name=batch.name,
        bytes=size,
        finished=batch.finished,
        expires=expires,
        warned=bool(expires and warned),
        kept=bool(term and term.kept),
    )


def everyone() -> records.Everyone:
    policy, names = quotas.policy(), dict(User.objects.values_list("pk", "username"))
    used = quotas.used_by(names)
    own = dict(Quota.objects.filter(group=None).values_list("user", "bytes"))
    shared = dict(Quota.objects.filter(user=None).values_list("group", "bytes"))
    users = [
        records.Use(name, used[key], own.get(key, policy.default_quota), key not in own)
        for key, name in names.items()
    ]
    groups = [
        records.Use(
            group.name, sum(used[user.pk] for user in group.members.all()), shared.get(group.pk)
        )
        for group in UserGroup.objects.prefetch_related("members").order_by("name")
    ]
    return records.Everyone(
        default_quota=policy.default_quota,
        retention_days=policy.retention_days,
        users=sorted(users, key=lambda use: (-use.used, use.name)),
        groups=groups,
        damaged=damage.of_all(),
    )
