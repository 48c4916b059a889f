"""A job's own policy: what becomes of it when an attempt ends, and as time passes."""

import math
from typing import NamedTuple

from portal.jobs.ads import JOB_STATUS
from portal.jobs.models import State
from portal.jobs.moves import NO_CAUSE, Cause, Move
from portal.matchmaking.filters import is_true
from portal.matchmaking.sizes import DEFAULT_REQUESTS, Request, number, size_text
from roost.classad import Ad
from roost.protocol import Ended, Outcome, Usage
from roost.reasons import Reason

PERIODIC_TESTS = ("periodichold", "periodicrelease", "periodicremove")
PERIODIC_ATTRIBUTES = (
    *PERIODIC_TESTS,
    *("periodicholdreason", "periodicholdsubcode", "jobstatus", "holdreasoncode"),
)
_EXIT_TESTS = ("jobmaxretries", "onexitremove", "onexithold")
OPTION_ATTRIBUTES = (
    *_EXIT_TESTS,
    *PERIODIC_TESTS,
    *("killsig", "jobmaxvacatetime", "successcheckpointexitcode", "whentotransferoutput"),
    *("requestmemory", "requestdisk", "retryrequestmemory", "retryrequestdisk", "rerun"),
    *("jobsuccessexitcode", "allowedexecuteduration", "allowedjobduration"),
)
DEFAULT_GRACE_SECONDS = 10
_SIGNALS = {1: "HUP", 2: "INT", 3: "QUIT", 4: "ILL", 6: "ABRT", 8: "FPE", 9: "KILL", 11: "SEGV"}
_SIGNALS |= {13: "PIPE", 14: "ALRM", 15: "TERM"}
_USERS_TO_RELEASE = (Reason.HELD_BY_USER.hold_code, Reason.MAY_HAVE_RUN.hold_code)
_FAULTS = {
    Outcome.INPUT_FAILED: Reason.INPUT_FAILED,
    Outcome.START_FAILED: Reason.START_FAILED,
    Outcome.OUTPUT_FAILED: Reason.OUTPUT_FAILED,
}


class Options(NamedTuple):
    """The parts of the policy that need no machine and no attempt to evaluate."""

    kill_signal: str
    grace_seconds: int
    success_code: int
    checkpoint_code: int | None
    checkpoint_on_evict: bool
    memory_is_limit: bool
    disk_is_limit: bool
    retry_memory_mb: tuple[int, ...]
    retry_disk_kb: tuple[int, ...]
    execute_seconds: int | None
    job_seconds: int | None
    run_once: bool
    judges_exit: bool
    periodic: bool


class Decision(NamedTuple):
    move: Move
    cause: Cause = NO_CAUSE
    edits: dict[str, str] = {}


COMPLETED = Decision(Move.COMPLETE)


def _whole(ad: Ad, name: str) -> int | None:
    value = number(ad.evaluate(name))
    return None if value is None else math.ceil(max(-(2**53), min(value, 2**53)))


def _text(ad: Ad, name: str) -> str:
    value = ad.evaluate(name)
    return value[:2000].replace("\0", "") if isinstance(value, str) else ""


def _sizes(ad: Ad, name: str) -> tuple[int, ...]:
    value = ad.evaluate(name)
    numbers = map(number, value if isinstance(value, list) else [value])
    return tuple(sorted(math.ceil(each) for each in numbers if each))


def _is_stated(ad: Ad, name: str) -> bool:
    return str(ad.lookup(name)) not in (DEFAULT_REQUESTS[name], "0")


def options_of(ad: Ad) -> Options:
    grace = _whole(ad, "jobmaxvacatetime")
    return Options(
        kill_signal=_text(ad, "killsig") or "SIGTERM",
        grace_seconds=DEFAULT_GRACE_SECONDS if grace is None else max(0, grace),
        success_code=_whole(ad, "jobsuccessexitcode") or 0,
        checkpoint_code=_whole(ad, "successcheckpointexitcode"),
        checkpoint_on_evict=_text(ad, "whentotransferoutput").upper() == "ON_EXIT_OR_EVICT",
        memory_is_limit=_is_stated(ad, "RequestMemory"),
        disk_is_limit=_is_stated(ad, "RequestDisk"),
        retry_memory_mb=_sizes(ad, "retryrequestmemory"),
        retry_disk_kb=_sizes(ad, "retryrequestdisk"),
        execute_seconds=_whole(ad, "allowedexecuteduration"),
        job_seconds=_whole(ad, "allowedjobduration"),
        run_once=_text(ad, "rerun").lower() == "never",
        judges_exit=any(name in ad for name in _EXIT_TESTS),
        periodic=any(name in ad for name in PERIODIC_TESTS),
    )


def periodic(ad: Ad) -> Decision | None:
    """As in HTCondor, a hold by the user is the user's to release."""
    held = ad.evaluate("jobstatus") == JOB_STATUS[State.HELD]
    if not held and is_true(ad.evaluate("periodichold")):
        return Decision(Move.HOLD, _held_by(ad, "periodic_hold"))
    if is_true(ad.evaluate("periodicremove")):
        message = f"periodic_remove is true: {ad.lookup('periodicremove')}"
        return Decision(Move.REMOVE, Cause(Reason.REMOVED_BY_POLICY, message))
    by_user = ad.evaluate("holdreasoncode") in _USERS_TO_RELEASE
    if held and not by_user and is_true(ad.evaluate("periodicrelease")):
        message = f"periodic_release is true: {ad.lookup('periodicrelease')}"
        return Decision(Move.RELEASE, Cause(message=message))
    return None


def _held_by(ad: Ad, command: str) -> Cause:
    name = command.replace("_", "")
    message = _text(ad, f"{name}reason") or f"{command} is true: {ad.lookup(name)}"
    return Cause(Reason.HELD_BY_POLICY, message, _whole(ad, f"{name}subcode") or 0)


def overdue(options: Options, since_claim: float, since_start: float) -> Decision | None:
    for command, allowed, taken, reason in (
        ("allowed_execute_duration", options.execute_seconds, since_start, Reason.RAN_TOO_LONG),
        ("allowed_job_duration", options.job_seconds, since_claim, Reason.JOB_TOO_LONG),
    ):
        if allowed and taken > allowed:
            message = f"It ran past its {command} of {allowed} s. Raise that, and release it."
            return Decision(Move.HOLD, Cause(reason, message))
    return None


def cut_off(options: Options, cause: Cause, edits: dict[str, str] | None = None) -> Decision:
    """The attempt ended through no fault of the job, which therefore uses no retry."""
    if options.run_once:
        message = (
            f"{cause.message} It may have run in part, and it says rerun = never."
            " Check what it did; then release or remove it."
        )
        return Decision(Move.HOLD, Cause(Reason.MAY_HAVE_RUN, message), edits or {})
    return Decision(Move.REQUEUE, cause, edits or {})


def after_interruption(options: Options, ended: Ended, size: Request, machine: str) -> Decision:
    """For every outcome but an exit of the job's own."""
    usage = ended.usage or Usage()
    peak_mb = math.ceil(usage.peak_memory_kb / 1024)
    if ended.outcome in _FAULTS:
        return Decision(Move.HOLD, Cause(_FAULTS[ended.outcome], f"On {machine}: {ended.message}"))
    if ended.outcome == Outcome.OVER_MEMORY:
        return _outgrown(options, "memory", size.memory_mb * 1024, usage.peak_memory_kb)
    if ended.outcome == Outcome.OVER_DISK:
        return _outgrown(options, "disk", size.disk_kb, usage.disk_kb)
    measured = {}
    if not options.memory_is_limit and peak_mb > size.memory_mb:
        measured["MeasuredMemory"] = str(peak_mb)
    if not options.disk_is_limit and usage.disk_kb > size.disk_kb + 1024:
        measured["MeasuredDisk"] = str(usage.disk_kb)
    message = f"{machine} evicted it. {ended.message}".strip()
    return cut_off(options, Cause(Reason.EVICTED, message), measured)


def _outgrown(options: Options, what: str, asked_kb: int, peak_kb: int) -> Decision:
    reason, unit, retries = {
        "memory": (Reason.OVER_MEMORY, 1024, options.retry_memory_mb),
        "disk": (Reason.OVER_DISK, 1, options.retry_disk_kb),
    }[what]
    told = f"It outgrew its request_{what} of {size_text(asked_kb)}"
    told += f", reaching {size_text(peak_kb)}." if peak_kb > asked_kb else "."
    if larger := [amount for amount in retries if amount * unit > asked_kb]:
        cause = Cause(Reason.RETRY, f"{told} It now asks for {size_text(larger[0] * unit)}.")
        return cut_off(options, cause, {f"Request{what.title()}": str(larger[0])})
    try_mb = math.ceil(max(2 * asked_kb, 1.25 * peak_kb) / 1024)
    advice = f"Set request_{what} = {try_mb}MB or more, and release it."
    return Decision(Move.HOLD, Cause(reason, f"{told} {advice}"))


def after_exit(options: Options, ended: Ended, ad: Ad | None, stderr_end: str) -> Decision:
    """`ad` is the job's with its exit in it; only `options.judges_exit` needs one."""
    succeeded = ended.signal is None and ended.exit_code == options.success_code
    missing = ", ".join(f'"{name}"' for name in ended.missing[:5])
    if succeeded and missing:
        message = (
            f"It exited with code {ended.exit_code}, but did not write {missing}, which"
            " transfer_output_files lists. What it did write has come back."
        )
        return Decision(Move.HOLD_ON_EXIT, Cause(Reason.OUTPUT_FAILED, message + stderr_end, 2))
    if ad is not None and is_true(ad.evaluate("onexithold")):
        return Decision(Move.HOLD_ON_EXIT, _held_by(ad, "on_exit_hold"))
    if ad is not None and not _is_done(ad, succeeded):
        return Decision(Move.RETRY, Cause(Reason.RETRY, f"{_how(ended)} It runs again."))
    if succeeded:
        return COMPLETED
    message = _how(ended) + (f" It did not write {missing}." if missing else "") + stderr_end
    return Decision(Move.FAIL, Cause(Reason.SIGNAL if ended.signal else Reason.EXIT_CODE, message))


def _is_done(ad: Ad, succeeded: bool) -> bool:
    retries = _whole(ad, "jobmaxretries")
    if retries is None:
        return number(ad.evaluate("onexitremove")) != 0  # undefined counts as true
    return (
        succeeded
        or (_whole(ad, "numjobcompletions") or 0) > retries
        or is_true(ad.evaluate("retryuntil"))
        or is_true(ad.evaluate("onexitremove"))
    )


def _how(ended: Ended) -> str:
    if ended.signal is None:
        return f"It exited with code {ended.exit_code}."
    name = f" (SIG{_SIGNALS[ended.signal]})" if ended.signal in _SIGNALS else ""
    return f"Signal {ended.signal}{name} ended it."
