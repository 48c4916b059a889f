"""Conditions that parse, but are never or always true: nothing else would ever say so."""

import re
from collections.abc import Iterator

from roost import classad

from . import advice, settings
from .findings import Finding, Mistake
from .step import Step

# What the portal adds to a job's ad.
HISTORY = (
    *("ClusterId", "ProcId", "Owner", "User", "OwnerGroups", "QDate", "CurrentTime"),
    *("JobStatus", "EnteredCurrentStatus", "HoldReason", "HoldReasonCode", "HoldReasonSubCode"),
    *("NumJobStarts", "NumShadowStarts", "JobRunCount", "NumJobCompletions", "NumHolds"),
    *("JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate", "ShadowBday"),
    *("CompletionDate", "ExitCode", "ExitBySignal", "ExitSignal"),
    *("RemoteHost", "LastRemoteHost", "MachineAttrMachine0", "MeasuredMemory", "MeasuredDisk"),
    *("RemoteWallClockTime", "RemoteUserCpu", "MemoryUsage", "ResidentSetSize", "ImageSize"),
)
_KNOWN = settings.ATTRIBUTES | {name.lower(): name for name in (*HISTORY, *settings.DEFAULT_AD)}
_INSTEAD = {"exitstatus": "ExitCode", "servertime": "time()", "numrestarts": "NumJobStarts"}
_POLICY = (
    *("periodic_hold", "periodic_release", "periodic_remove"),
    *("on_exit_hold", "on_exit_remove", "retry_until", "leave_in_queue"),
)
_NUMBERS = (
    *("allowed_execute_duration", "allowed_job_duration", "job_max_vacate_time"),
    *("deferral_time", "deferral_window", "on_exit_hold_subcode", "periodic_hold_subcode"),
)
_MOST_NAMES = 3
_STATUS_AS_TEXT = re.compile(r'\bJobStatus\s*(?:[=!]=|=[?!]=)\s*"', re.I)
_YEAR_2001 = 10**9


def about_conditions(step: Step, mentions: advice.Mentions) -> Iterator[Finding]:
    """Judged on the step's first job."""
    for command in (*_POLICY, *_NUMBERS, "requirements", "rank", "require_gpus"):
        if command not in step.context.spellings:
            continue
        try:
            condition = classad.parse(step.values(1, step.first).get(command) or "true")
        except (Mistake, classad.ParseError):  # a command that goes unused is not tried
            continue
        file, line = step.line_of(command)
        if not condition.references.all and isinstance(condition.evaluate(), str):
            message = f"In double quotes, {command} is only text. Leave out the outer quotes."
            yield Finding("warning", "quotes", line, message, file)
        elif slip := _slip(command, condition):
            yield Finding("warning", "bad-value", line, slip, file)
        elif command in _POLICY or command in _NUMBERS:
            for name in _unknown_names(step, condition)[:_MOST_NAMES]:
                if mentions.first_doubt(f"{command} {name}"):
                    message = _about_name(step, command, condition, name)
                    yield Finding("warning", "unknown-attribute", line, message, file)


def _slip(command: str, condition: classad.Expr) -> str | None:
    if command in _POLICY and _STATUS_AS_TEXT.search(condition.text):
        return "JobStatus is a number: 1 is idle, 2 running and 5 held."
    value = None if condition.references.all else condition.evaluate()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    if command == "deferral_time" and 0 < value < _YEAR_2001:
        return (
            f"deferral_time is a Unix time, and {value} is long past. "
            f"For a delay, write $(SUBMIT_TIME) + SECONDS."
        )
    if command == "retry_until":
        is_code = isinstance(value, int) or not value
        return None if is_code else f"{value} is no exit code, and as a condition is always true."
    if command == "leave_in_queue" and value not in (0, 1):
        return f"{command} is a condition, and {value} is always true. Write true or false."
    if command in _POLICY and value not in (0, 1):
        test = "ExitCode ==" if command.startswith("on_exit") else "time() - EnteredCurrentStatus >"
        return f"{command} is a condition, and {value} is always true. Write {test} {value}."
    return None


def _unknown_names(step: Step, condition: classad.Expr) -> list[str]:
    own = {name.lower() for setting in step.settings for name in setting.attributes}
    return sorted((condition.references.my | condition.references.bare) - own - _KNOWN.keys())


def _about_name(step: Step, command: str, condition: classad.Expr, name: str) -> str:
    start = condition.text.lower().find(name)
    typed = (condition.text[start : start + len(name)] if start >= 0 else name)[:60]
    near = _INSTEAD.get(name) or _KNOWN.get(advice.nearest(name, _KNOWN, 0.85) or "")
    if name in step.context.texts or name in step.context.columns:
        near = f"$({typed})"
    fix = f"Did you mean {near}?" if near else f"Do without it, or set it with +{typed}."
    return f"{command} reads {typed}, which jobs do not have here, so it is undefined. {fix}"
