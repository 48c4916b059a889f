"""Jobs as the API and the pages show them. Each list takes a fixed number of queries.

A list comes with the key after which its next page starts, or None.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter

import msgspec
from django.db.models import F, FilteredRelation, Q, QuerySet
from msgspec.structs import asdict

from portal.accounts.models import User
from portal.dispatch.questions import why_jobs
from portal.leavers.models import is_inherited
from roost.records import (
    AttemptRow,
    Command,
    EventRow,
    Explanation,
    JobDetail,
    JobRow,
)
from roost.submit.edits import edited

from . import ads, definitions
from .access import check_proc, readable
from .models import PROC_MASK, Attempt, Batch, Event, Job, State, Step, job_id

MAX_HISTORY = 200  # a job's detail holds its newest attempts and events
_ENVIRONMENT = {"env", "environment"}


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
            row.reason = readable(row.reason, is_owner=False)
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
        job.reason = readable(job.reason, is_owner)
    ad = ads.of_job(batch, step, proc, job, newest[0] if newest else None)
    defined = definitions.of(step, job.version if job else None).job(batch.pk, proc)
    defined = edited(defined, step.edits, job.edits if job else None)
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
        row.message = readable(row.message, batch.owner_id == user.pk)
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
    fields["message"] = readable(attempt.message, is_owner)
    fields["notices"] = (attempt.notices or []) if is_owner else []
    return AttemptRow(**fields)
