"""What the portal knows of a job, under HTCondor's names and in its words."""

import re
import signal
from collections.abc import Sequence

from django.db.models import F, Q, Sum

from portal.jobs import ads
from portal.jobs.access import readable
from portal.jobs.models import Attempt, AttemptState, Batch, Job, State
from roost.classad import literal
from roost.protocol import AdText
from roost.reasons import Reason

from .walking import Stretch

# Lower-cased names, by what must be read to know them.
OF_BATCH = frozenset(
    {"clusterid", "owner", "user", "qdate", "servertime", "totalsubmitprocs", "jobbatchname"}
    | {"jobstatus", "procid"}
)
OF_ROW = frozenset(
    {"enteredcurrentstatus", "completiondate", "holdreason", "holdreasoncode", "holdreasonsubcode"}
    | {"removereason", "globaljobid"}
)
OF_ATTEMPTS = frozenset(
    {"numjobstarts", "numshadowstarts", "jobruncount", "numjobcompletions", "numjobmatches"}
    | {"remotehost", "lastremotehost", "machineattrmachine0", "currenthosts", "numholds"}
    | {"jobstartdate", "jobcurrentstartdate", "jobcurrentstartexecutingdate", "shadowbday"}
    | {"exitbysignal", "exitcode", "exitsignal", "exitreason", "lastmatchtime", "lastjobstatus"}
    | {"remotewallclocktime", "lastremotewallclocktime", "committedtime", "cumulativeslottime"}
    | {"remoteusercpu", "cumulativeremoteusercpu", "residentsetsize", "imagesize", "memoryusage"}
    | {"diskusage", "cpusprovisioned", "memoryprovisioned", "diskprovisioned", "gpusprovisioned"}
    | {"assignedgpus", "residentsetsize_raw", "diskusage_raw", "cpususage"}
)
_BY_USER = re.compile(r"(Held|Removed) by (\S+?)(?:\.|: (.*))", re.S)
_COMMANDS = {"Held": "condor_hold", "Removed": "condor_rm"}


def of_batch(batch: Batch, now: int) -> AdText:
    owner = literal(batch.owner.username)
    return {
        "ClusterId": str(batch.pk),
        "Owner": owner,
        "User": owner,
        "QDate": ads.seconds(batch.created),
        "ServerTime": str(now),
        "TotalSubmitProcs": str(batch.total),
    }


def of_state(stretch: Stretch, proc: int, is_owner: bool, host: str) -> AdText:
    step, row, state = stretch.step, stretch.row, stretch.state
    code = row.reason_code if row else step.rest_reason_code
    reason = _worded(code, readable(row.reason if row else step.rest_reason, is_owner))
    ad = ads.status(state, stretch.changed, code, reason)
    submitted = ads.seconds(step.batch.created)
    ad["GlobalJobId"] = literal(f"{host}#{step.batch_id}.{proc}#{submitted}")
    if state == State.HELD and row:
        ad["HoldReasonSubCode"] = str(row.reason_subcode)
    elif state == State.REMOVED:
        ad["RemoveReason"] = literal(reason)
    elif state in (State.COMPLETED, State.FAILED):
        ad["CompletionDate"] = ad["EnteredCurrentStatus"]
        if "RemoveReason" in step.edits or "RemoveReason" in ((row and row.edits) or {}):
            ad["JobStatus"] = "3"  # condor_rm of a job that has ended and stayed in the queue
    if code == Reason.SUBMITTED_HELD:
        ad.pop("HoldReasonSubCode", None)
    return ad


def _worded(code: str, reason: str) -> str:
    """Scripts look for HTCondor's words in the reasons that people cause."""
    if code == Reason.SUBMITTED_HELD:
        return "submitted on hold at user's request"
    by_user = code in (Reason.HELD_BY_USER, Reason.REMOVED_BY_USER)
    if by_user and (found := _BY_USER.fullmatch(reason)):
        return f"{found[3] or 'via ' + _COMMANDS[found[1]]} (by user {found[2]})"
    return reason.replace("\n", " ")  # scripts read a job from a line


def of_attempts(rows: Sequence[Job]) -> dict[int, AdText]:
    """By key, for those jobs that have had an attempt."""
    tried = {row.pk: row for row in rows if row.attempts}
    attempts = Attempt.objects.filter(job__in=tried)
    newest = attempts.filter(number=F("job__attempts")).select_related("machine")
    ended = Q(ended__isnull=False)
    sums = attempts.values_list("job").annotate(
        seconds=Sum("run_seconds", filter=ended, default=0),
        cpu=Sum("cpu_seconds"),
        slot=Sum(F("run_seconds") * F("cpus"), filter=ended, default=0),
    )
    found = {
        last.job_id: _of_attempt(tried[last.job_id], last)
        for last in newest.defer("machine__advert")
    }
    for key, seconds, cpu_seconds, slot_seconds in sums:
        if key in found:
            found[key]["RemoteWallClockTime"] = _whole(seconds)
            found[key]["CumulativeRemoteUserCpu"] = _whole(cpu_seconds)
            found[key]["CumulativeSlotTime"] = _whole(slot_seconds)
    for batch in {row.batch_id for row in tried.values()}:
        own = [row for row in tried.values() if row.batch_id == batch and row.pk in found]
        careers = ads.careers(batch, own)
        for row in own:
            # HTCondor has no NumHolds before the first hold.
            career = careers.get(row.proc, {}).items()
            found[row.pk] |= {name: text for name, text in career if text != "0"}
    return found


def _of_attempt(row: Job, last: Attempt) -> AdText:
    ad = {name: text for name, text in ads.history(row, last).items() if text != "undefined"}
    ad |= {
        "NumJobMatches": str(row.attempts),
        "LastMatchTime": ad["JobCurrentStartDate"],
        "RemoteUserCpu": _whole(last.cpu_seconds),
        "CpusProvisioned": str(last.cpus),
        "MemoryProvisioned": str(last.memory_mb),
        "DiskProvisioned": str(last.disk_kb),
        "GPUsProvisioned": str((last.resources or {}).get("gpus", 0)),
    }
    if last.run_seconds:
        ad["CpusUsage"] = repr(last.cpu_seconds / last.run_seconds)
    if last.used_disk_kb:
        ad["DiskUsage"] = ad["DiskUsage_RAW"] = str(last.used_disk_kb)
    if last.peak_memory_kb:
        ad["ResidentSetSize_RAW"] = str(last.peak_memory_kb)
    if gpus := (last.devices or {}).get("gpus"):
        ad["AssignedGPUs"] = literal(",".join(gpus))
    if last.signal in signal.valid_signals():
        name = signal.strsignal(last.signal or 0)
        ad["ExitReason"] = literal(f"died on signal {last.signal} ({name})")
    if last.state != AttemptState.ENDED:
        claimed = ad["JobCurrentStartDate"]
        return ad | {"CurrentHosts": "1", "ShadowBday": claimed, "LastJobStatus": "1"}
    ad["LastRemoteWallClockTime"] = _whole(last.run_seconds)
    if row.state in (State.COMPLETED, State.FAILED):
        ad |= {"CommittedTime": str(round(last.run_seconds)), "LastJobStatus": "2"}
    return ad


def _whole(seconds: float) -> str:
    """HTCondor counts whole seconds, and keeps them as a real."""
    return f"{round(seconds)}.0"
