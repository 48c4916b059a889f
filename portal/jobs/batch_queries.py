"""Batches as the API and the pages show them. Each list takes a fixed number of queries.

A list comes with the key after which its next page starts, or None.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from django.db.models import (
    Count,
    Exists,
    Max,
    Min,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
)
from django.utils import timezone
from msgspec.structs import asdict

from portal.accounts.models import User
from portal.dispatch.questions import why_batches
from portal.workflows import remarks as workflow_remarks
from roost.records import (
    STATES,
    BatchDetail,
    BatchRow,
    QueueRow,
)
from roost.submit.findings import Finding
from roost.submit.source import Source

from . import estimate, safeguards, sql
from .access import readable, visible
from .models import PROC_BITS, Batch, Job, State, Step

_COUNTERS = ("total", *STATES)
_BATCH_FIELDS = (*_COUNTERS, "name", "named", "created", "finished", "trial", "workflow")


class BatchFilter(NamedTuple):
    active: bool = False  # only those with a job that is idle, running or held
    state: str = ""  # only those with a job in this state
    owner: str = ""
    name: str = ""  # exactly this chosen name: the batches behind a row of the queue
    search: str = ""  # part of a name, or a batch's number

    def condition(self) -> Q:
        condition = Q(finished=None) if self.active else Q()
        if self.state in STATES:
            condition &= Q(**{f"{self.state}__gt": 0})
        if self.owner:
            condition &= Q(owner__username=self.owner)
        if self.name:
            condition &= Q(name=self.name, named=True)
        if self.search:
            is_number = self.search.isdecimal() and len(self.search) < 10
            condition &= Q(name__icontains=self.search) | Q(pk=int(self.search) if is_number else 0)
        return condition


EVERY_BATCH = BatchFilter()


def batch_rows(
    user: User, wanted: BatchFilter = EVERY_BATCH, after: int | None = None, limit: int = 100
) -> tuple[list[BatchRow], int | None]:
    """Newest first."""
    found, last = _newest(visible(user).filter(wanted.condition()), after, limit)
    rows = [BatchRow(**_row_fields(each)) for each in found]
    _add_reasons(user, {row.batch: row for row in rows})
    return rows, last


def queue_rows(
    user: User, wanted: BatchFilter = EVERY_BATCH, after: int | None = None, limit: int = 100
) -> tuple[list[QueueRow], int | None]:
    """Newest first. A row sums all the batches of its name, if any of them passes the filter."""
    matching = visible(user).filter(wanted.condition())
    newer = Batch.objects.filter(
        wanted.condition(),
        owner=OuterRef("owner"),
        name=OuterRef("name"),
        named=True,
        pk__gt=OuterRef("pk"),
    )
    heads, last = _newest(matching.filter(Q(named=False) | ~Exists(newer)), after, limit)
    named = [head for head in heads if head["named"]]
    sums = _sums(named) if named else {}
    rows = []
    for head in heads:
        own = {"batches": 1, "latest": head["pk"], "reason_batch": head["pk"]}
        summed = sums[head["owner"], head["name"]] if head["named"] else {}
        rows.append(QueueRow(**_row_fields(head) | own | summed))
    _add_reasons(user, {row.reason_batch: row for row in rows if row.reason_batch})
    return rows, last


def batches_of_row(batch: Batch) -> QuerySet[Batch]:
    """The batches that share this one's row of the queue, itself included."""
    batches = Batch.objects.defer("source").order_by("pk")
    if not batch.named:
        return batches.filter(pk=batch.pk)
    return batches.filter(owner=batch.owner_id, name=batch.name, named=True)


def batch_row(batch: Batch) -> BatchRow:
    """Without a reason, so it asks nothing of the database or the dispatcher."""
    fields = {name: getattr(batch, name) for name in _BATCH_FIELDS}
    return BatchRow(batch=batch.pk, owner=batch.owner.username, **fields)


def batch_detail(user: User, batch: Batch) -> BatchDetail:
    findings = batch.findings if batch.owner_id == user.pk else []
    detail = BatchDetail(
        **asdict(batch_row(batch)),
        age_seconds=(timezone.now() - batch.created).total_seconds(),
        seconds_left=estimate.seconds_left(batch),
        findings=msgspec.convert(findings, list[Finding]),
    )
    detail.barred = safeguards.barred(batch)
    detail.remarks = safeguards.remarks(batch, detail.barred)
    detail.has_failures = bool(batch.failed or (batch.held and _has_fault(batch)))
    detail.remarks += workflow_remarks.of(batch.pk) if batch.workflow else []
    _add_reasons(user, {batch.pk: detail})
    return detail


def _has_fault(batch: Batch) -> bool:
    query = f"SELECT 1 FROM jobs_job WHERE cause > '' AND (id >> {PROC_BITS}) = %s LIMIT 1"
    return bool(sql.run(query, [batch.pk]))


def totals(user: User) -> dict[str, int]:
    """How many of the jobs that the user sees are idle, running and held."""
    sums = {f"{state}_jobs": Sum(state, default=0) for state in ("idle", "running", "held")}
    found = visible(user).filter(finished=None).aggregate(**sums)
    return {name.removesuffix("_jobs"): count for name, count in found.items()}


def source(batch: Batch) -> Source:
    """For the owner alone: it may hold their environment."""
    return msgspec.json.decode(batch.source, type=Source)


def _newest(
    batches: QuerySet[Batch], after: int | None, limit: int
) -> tuple[list[Any], int | None]:
    if after is not None:
        batches = batches.filter(pk__lt=after)
    columns = batches.order_by("-pk").values("pk", "owner", "owner__username", *_BATCH_FIELDS)
    found = list(columns[: limit + 1])
    return found[:limit], found[limit - 1]["pk"] if len(found) > limit else None


def _row_fields(values: dict[str, Any]) -> dict[str, Any]:
    fields = {name: values[name] for name in _BATCH_FIELDS}
    return fields | {"batch": values["pk"], "owner": values["owner__username"]}


def _sums(heads: list[Any]) -> dict[tuple[int, str], dict[str, Any]]:
    members = Batch.objects.filter(
        named=True,
        owner__in={head["owner"] for head in heads},
        name__in={head["name"] for head in heads},
    )
    groups = members.values("owner", "name").annotate(
        **{f"all_{name}": Sum(name) for name in _COUNTERS},
        all_batches=Count("pk"),
        all_batch=Min("pk"),
        all_latest=Max("pk"),
        all_created=Min("created"),
        ended=Max("finished"),
        first_idle=Min("pk", filter=Q(idle__gt=0)),
        first_held=Min("pk", filter=Q(held__gt=0)),
    )
    sums = {}
    for group in map(dict[str, Any], groups):
        fields = {name[4:]: value for name, value in group.items() if name.startswith("all_")}
        is_open = fields["idle"] or fields["running"] or fields["held"]
        fields["finished"] = None if is_open else group["ended"]
        fields["reason_batch"] = group["first_idle"] or group["first_held"]
        sums[group["owner"], group["name"]] = fields
    return sums


def _add_reasons(user: User, rows: Mapping[int, BatchRow]) -> None:
    if waiting := [batch for batch, row in rows.items() if row.idle]:
        for batch, why in why_batches(waiting).items():
            rows[batch].reason_code, rows[batch].reason = str(why.code), why.message
    if held := [batch for batch, row in rows.items() if row.held and not row.idle]:
        for batch, owner, code, reason in _first_holds(held):
            rows[batch].reason_code, rows[batch].reason = code, readable(reason, owner == user.pk)


def _first_holds(batches: list[int]) -> Iterator[tuple[int, int, str, str]]:
    keys = 2**PROC_BITS
    jobs = Job.objects.filter(
        state=State.HELD, pk__gte=OuterRef("pk") * keys, pk__lt=(OuterRef("pk") + 1) * keys
    ).order_by("pk")
    steps = Step.objects.filter(batch=OuterRef("pk"), rest_state=State.HELD).order_by("first")
    found = Batch.objects.filter(pk__in=batches).values_list(
        "pk",
        "owner",
        *(Subquery(jobs.values(column)[:1]) for column in ("reason_code", "reason")),
        *(Subquery(steps.values(column)[:1]) for column in ("rest_reason_code", "rest_reason")),
    )
    for batch, owner, code, reason, rest_code, rest_reason in found:
        yield batch, owner, code or rest_code or "", reason or rest_reason or ""
