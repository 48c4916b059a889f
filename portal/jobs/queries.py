"""Batches and jobs as the API and the pages show them. Each list takes a fixed number of queries.

A list comes with the key after which its next page starts, or None.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
from django.db.models import (
    Count,
    Exists,
    F,
    FilteredRelation,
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
from portal.dispatch.questions import why_batches, why_jobs
from portal.leavers.models import is_inherited
from portal.refusals import Refusal
from roost.records import (
    STATES,
    AttemptRow,
    BatchDetail,
    BatchRow,
    Command,
    EventRow,
    Explanation,
    JobDetail,
    JobRow,
    QueueRow,
)
from roost.submit.findings import Finding
from roost.submit.source import Source

from . import ads, definitions, estimate, safeguards
from .models import PROC_BITS, PROC_MASK, Attempt, Batch, Event, Job, State, Step, job_id

MAX_BATCH = 2**31 - 1
MAX_HISTORY = 200  # a job's detail holds its newest attempts and events
_COUNTERS = ("total", *STATES)
_BATCH_FIELDS = (*_COUNTERS, "name", "named", "created", "finished", "trial")
_ENVIRONMENT = {"env", "environment"}


# Who sees what.


def visible(user: User) -> QuerySet[Batch]:
    batches = Batch.objects.defer("source")
    return batches if user.is_admin else batches.filter(owner=user)


def batch_for(user: User, batch_id: int) -> Batch:
    """A batch that the user may see and act on. Another's is refused as if it did not exist."""
    batches = visible(user).select_related("owner")
    found = batches.filter(pk=batch_id).first() if batch_id <= MAX_BATCH else None
    if found is None:
        whose = "There is" if user.is_admin else "You have"
        raise Refusal(f"{whose} no batch {batch_id}.", code="no_such_batch", status=404)
    return found


def owned_batch(user: User, batch_id: int) -> Batch:
    """A batch whose files, logs and description the user may read: only their own."""
    found = batch_for(user, batch_id)
    if found.owner_id != user.pk:
        message = f"Only {found.owner.username} may read the files and logs of batch {batch_id}."
        raise Refusal(message, code="not_yours", status=403)
    return found


def check_proc(batch: Batch, proc: int) -> None:
    if not 0 <= proc < batch.total:
        raise Refusal(
            f"There is no job {batch.pk}.{proc}; the batch's last is {batch.pk}.{batch.total - 1}.",
            code="no_such_job",
            status=404,
        )


def _readable(text: str, is_owner: bool) -> str:
    """A reason's later lines may quote the job's log."""
    return text if is_owner else text.partition("\n")[0]


# Batches.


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
    sums = _sums([head for head in heads if head["named"]])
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
    _add_reasons(user, {batch.pk: detail})
    return detail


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
    held = [batch for batch, row in rows.items() if row.held and not row.idle]
    for batch, owner, code, reason in _first_holds(held):
        rows[batch].reason_code, rows[batch].reason = code, _readable(reason, owner == user.pk)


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


# Jobs.


def job_rows(
    user: User,
    batch: Batch,
    states: Sequence[str] = (),
    after: int | None = None,
    limit: int = 100,
) -> tuple[list[JobRow], int | None]:
    """In order, whether or not they have a row in the database yet. `after` is a proc."""
    first = 0 if after is None else min(after + 1, batch.total)
    steps = _steps(batch).filter(rows__lt=F("count"), first__gt=first - F("count"))
    rests = list((steps.filter(rest_state__in=states) if states else steps)[: limit + 1])
    stored = dict(_stored_rows(batch, states, first, limit + 1))
    # A job that got its row between the two queries is in both.
    unstored = (pair for pair in _rest_rows(batch, rests, first) if pair[0] not in stored)
    found = list(islice(heapq.merge(stored.items(), unstored, key=itemgetter(0)), limit + 1))
    rows = dict(found[:limit])
    if batch.owner_id != user.pk:
        for row in rows.values():
            row.reason = _readable(row.reason, is_owner=False)
    if idle := [proc for proc, row in rows.items() if row.state == "idle"]:
        for proc, why in why_jobs(batch.pk, idle).items():
            rows[proc].reason_code, rows[proc].reason = str(why.code), why.message
    return list(rows.values()), found[limit - 1][0] if len(found) > limit else None


def job_row(user: User, batch: Batch, proc: int) -> JobRow:
    check_proc(batch, proc)
    return job_rows(user, batch, after=proc - 1, limit=1)[0][0]


def job_detail(user: User, batch: Batch, proc: int) -> JobDetail:
    row, step = job_row(user, batch, proc), _step_of(batch, proc)
    is_owner = batch.owner_id == user.pk
    job = Job.objects.filter(pk=job_id(batch.pk, proc)).first()
    attempts = Attempt.objects.filter(job=job_id(batch.pk, proc)).select_related("machine")
    newest = list(attempts.defer("machine__advert").order_by("-number")[:MAX_HISTORY])
    if job:
        job.reason = _readable(job.reason, is_owner)
    ad = ads.of_job(batch, step, proc, job, newest[0] if newest else None)
    defined = definitions.of(step, job.version if job else None).job(batch.pk, proc)
    submitted = is_owner and not is_inherited(batch)
    return JobDetail(
        **asdict(row),
        owner=batch.owner.username,
        changed=job.changed if job else step.rest_changed,
        command=Command.of(defined),
        tries=[_attempt_row(attempt, is_owner) for attempt in reversed(newest)],
        events=events(user, batch, proc),
        ad={
            name: text for name, text in ad.items() if submitted or name.lower() not in _ENVIRONMENT
        },
        environment=defined.environment if submitted else None,
    )


def progress(batch: Batch, proc: int) -> tuple[str, int]:
    """A job's state and its number of attempts."""
    check_proc(batch, proc)
    found = Job.objects.filter(pk=job_id(batch.pk, proc)).values_list("state", "attempts").first()
    return found or (_step_of(batch, proc).rest_state, 0)


def events(user: User, batch: Batch, proc: int | None = None) -> list[EventRow]:
    """What happened to the whole batch and, if one is given, to that job. Oldest first."""
    about = Q(batch=batch, proc=None) | Q(batch=batch, proc=proc)
    if proc is not None:
        about &= ~Q(kind="fix")  # it is of some jobs only, whose own events tell of it
    newest = Event.objects.filter(about).order_by("-pk").values(*EventRow.__struct_fields__)
    rows = [EventRow(**values) for values in newest[:MAX_HISTORY]]
    for row in rows:
        row.message = _readable(row.message, batch.owner_id == user.pk)
    return rows[::-1]


def commands(batch: Batch, procs: Sequence[int]) -> dict[int, Command]:
    """What each of a page's jobs runs."""
    if not procs:
        return {}
    steps = _steps(batch).filter(first__lte=max(procs), first__gt=min(procs) - F("count"))
    keys = [job_id(batch.pk, proc) for proc in procs]
    own = dict(Job.objects.filter(pk__in=keys).values_list("pk", "version"))
    return {
        proc: Command.of(definitions.of(step, own.get(job_id(batch.pk, proc))).job(batch.pk, proc))
        for step in steps
        for proc in procs
        if step.first <= proc < step.stop
    }


def why(user: User, batch: Batch, proc: int | None = None) -> Explanation:
    """Of a whole batch, it explains the first job of the state that most needs explaining."""
    if proc is None:
        order = ("idle", "held", "failed", "running", "removed", "completed")
        state = next(state for state in order if getattr(batch, state))
        found = job_rows(user, batch, [state], limit=1)[0]
        proc = found[0].proc if found else 0
    row = job_row(user, batch, proc)
    if row.state == State.IDLE and (waiting := why_jobs(batch.pk, [proc]).get(proc)):
        return msgspec.convert(msgspec.to_builtins(waiting), Explanation)
    if row.state == State.RUNNING and row.reason_code != "suspended":
        return Explanation(row.state, f"Job {row.job} is running on {row.machine}.")
    told = f"Job {row.job} {'has' if row.state == State.COMPLETED else 'is'} {row.state}."
    return Explanation(row.reason_code or row.state, row.reason or told)


def _steps(batch: Batch) -> QuerySet[Step]:
    return batch.steps.defer("definition").order_by("first")


def _step_of(batch: Batch, proc: int) -> Step:
    return _steps(batch).filter(first__lte=proc).order_by("-first")[0]


def _stored_rows(
    batch: Batch, states: Sequence[str], first: int, limit: int
) -> Iterator[tuple[int, JobRow]]:
    jobs = Job.objects.filter(pk__gte=job_id(batch.pk, first), pk__lt=job_id(batch.pk, batch.total))
    if states:
        jobs = jobs.filter(state__in=states)
    last = FilteredRelation("tries", condition=Q(tries__number=F("attempts")))
    columns = jobs.annotate(last=last).values_list(
        *("pk", "state", "attempts", "result", "reason_code", "reason"),
        *("last__machine__name", "last__slot_name", "last__exit_code", "last__signal"),
        *("last__run_seconds", "last__peak_memory_kb", "last__state"),
    )
    batch_id = batch.pk
    for key, state, attempts, result, code, reason, *tried in columns.order_by("pk")[:limit]:
        machine, slot, exit_code, signal, seconds, memory, phase = tried
        if phase == "suspended":
            code, reason = phase, f"{machine} has suspended it, by its policy or a pause."
        if state == "idle" and not result:  # it starts afresh, so its last ending says nothing
            exit_code = signal = None
        proc = key & PROC_MASK
        row = JobRow(
            job=f"{batch_id}.{proc}",
            state=state,
            exit_code=exit_code,
            machine=machine,
            slot=slot,
            attempts=attempts,
            reason=reason,
            reason_code=code,
            signal=signal,
            run_seconds=seconds,
            peak_memory_kb=memory,
        )
        yield proc, row


def _rest_rows(batch: Batch, steps: Iterable[Step], first: int) -> Iterator[tuple[int, JobRow]]:
    batch_id = batch.pk
    for step in steps:
        state, code, reason = step.rest_state, step.rest_reason_code, step.rest_reason
        for proc in range(max(first, step.rest.start), step.stop):
            yield (
                proc,
                JobRow(job=f"{batch_id}.{proc}", state=state, reason=reason, reason_code=code),
            )


def _attempt_row(attempt: Attempt, is_owner: bool) -> AttemptRow:
    fields = {name: getattr(attempt, name) for name in AttemptRow.__struct_fields__}
    fields["machine"] = attempt.machine.name
    fields["message"] = _readable(attempt.message, is_owner)
    fields["notices"] = (attempt.notices or []) if is_owner else []
    return AttemptRow(**fields)
