"""A job's ClassAd: its definition's, under the user's edits, under what the portal knows."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from django.db.models import Count, Min

from portal.matchmaking.sizes import DEFAULT_REQUESTS
from roost.classad import Ad, literal
from roost.protocol import AdText
from roost.reasons import Reason

from . import definitions
from .models import Attempt, Batch, Event, Job, State, Step

JOB_STATUS = {
    State.IDLE.value: 1,
    State.RUNNING.value: 2,
    State.REMOVED.value: 3,
    State.COMPLETED.value: 4,
    State.FAILED.value: 4,
    State.HELD.value: 5,
}
# What rules of access and fair share read, so that no edit may change it.
PORTAL_ATTRIBUTES = frozenset(
    {"owner", "user", "ownergroups", "clusterid", "procid", "qdate", "jobstatus", "jobuniverse"}
    | {"acctgroup", "accountinggroup", "numjobstarts", "numjobcompletions"}
)
NEVER_RAN = {"NumJobStarts": "0", "NumJobCompletions": "0", "NumShadowStarts": "0"}


def overlaid(base: Mapping[str, str], *layers: Mapping[str, str]) -> AdText:
    """Later layers win, whatever the letter case of a name."""
    named = {name.lower(): (name, text) for each in (base, *layers) for name, text in each.items()}
    return dict(named.values())


def seconds(moment: datetime) -> str:
    return str(int(moment.timestamp()))


def identity(owner: str, groups: Sequence[str], created: datetime) -> AdText:
    name = literal(owner)
    return {
        "Owner": name,
        "User": name,
        "OwnerGroups": literal(",".join(groups)),
        "QDate": seconds(created),
    }


def status(state: str, since: datetime, reason_code: str = "", reason: str = "") -> AdText:
    ad = {"JobStatus": str(JOB_STATUS[state]), "EnteredCurrentStatus": seconds(since)}
    if state == State.HELD:
        ad["HoldReason"] = literal(reason)
        ad["HoldReasonCode"] = str(Reason(reason_code).hold_code)
        ad["HoldReasonSubCode"] = "0"
    return ad


def ending(exit_code: int | None, signal: int | None) -> AdText:
    if signal is not None:
        return {"ExitBySignal": "true", "ExitSignal": str(signal), "ExitCode": "undefined"}
    if exit_code is not None:
        return {"ExitBySignal": "false", "ExitCode": str(exit_code), "ExitSignal": "undefined"}
    return {}


def usage(run_seconds: float, cpu_seconds: float, peak_memory_kb: int) -> AdText:
    ad = {"RemoteWallClockTime": repr(run_seconds), "RemoteUserCpu": repr(cpu_seconds)}
    if peak_memory_kb:
        ad["ResidentSetSize"] = ad["ImageSize"] = str(peak_memory_kb)
        ad["MemoryUsage"] = str(-(-peak_memory_kb // 1024))
    return ad


def careers(batch: int, jobs: Sequence[Job]) -> dict[int, AdText]:
    """By proc, what sums up all the attempts of those jobs that have had one."""
    procs = {job.pk: job.proc for job in jobs if job.attempts}
    if not procs:
        return {}
    holds = Event.objects.filter(batch=batch, proc__in=procs.values(), kind="hold")
    held = dict(holds.values_list("proc").annotate(Count("pk")))
    starts = Attempt.objects.filter(job__in=procs).values_list("job").annotate(Min("claimed"))
    return {
        procs[key]: {"JobStartDate": seconds(first), "NumHolds": str(held.get(procs[key], 0))}
        for key, first in starts
    }


def history(job: Job, last: Attempt | None) -> AdText:
    """What the job's newest attempt left in its ad."""
    if last is None:
        return {}
    starts = str(job.attempts)
    host = literal(f"{last.slot_name}@{last.machine.name}")
    return {
        "NumJobStarts": starts,
        "NumShadowStarts": starts,
        "JobRunCount": starts,
        "NumJobCompletions": str(job.completions),
        "LastRemoteHost" if last.ended else "RemoteHost": host,
        "MachineAttrMachine0": literal(last.machine.name),
        "JobCurrentStartDate": seconds(last.claimed),
        "JobCurrentStartExecutingDate": seconds(last.started or last.claimed),
        **ending(last.exit_code, last.signal),
        **usage(last.run_seconds, last.cpu_seconds, last.peak_memory_kb),
    }


def row_status(job: Job) -> AdText:
    ad = status(job.state, job.changed, job.reason_code, job.reason)
    if job.state == State.HELD:
        ad["HoldReasonSubCode"] = str(job.reason_subcode)
    return ad


def rest_status(step: Step) -> AdText:
    return status(step.rest_state, step.rest_changed, step.rest_reason_code, step.rest_reason)


def of_job(batch: Batch, step: Step, proc: int, job: Job | None, last: Attempt | None) -> AdText:
    """The whole ad, for showing. `job` is None where it has no row."""
    groups = sorted(group.name for group in batch.owner.user_groups.all())
    ad = overlaid(
        definitions.of(step, job.version if job else None).job(batch.pk, proc).ad,
        step.edits,
        (job and job.edits) or {},
        NEVER_RAN,
        history(job, last) if job else {},
        careers(batch.pk, [job]).get(proc, {}) if job else {},
        row_status(job) if job else rest_status(step),
        identity(batch.owner.username, groups, batch.created),
    )
    matched = Ad.from_text(overlaid(DEFAULT_REQUESTS, ad))
    return overlaid({name: literal(matched.evaluate(name)) for name in DEFAULT_REQUESTS}, ad)
