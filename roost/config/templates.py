"""The presets of POLICY, and what `use CATEGORY : Name(arguments)` stands for."""

import difflib
import re
from collections.abc import Callable, Iterable
from functools import partial

from roost.submit.findings import Mistake, shown

from .catalogue import DEFAULTS

Assignments = list[tuple[str, str]]
Template = Callable[[list[str]], Assignments]

PRESET_PARTS = ("START", "WANT_SUSPEND", "SUSPEND", "CONTINUE", "PREEMPT", "JOB_RENICE_INCREMENT")
_PLUGGED_IN = "OnBattery =!= true"
_SUSPENDED_TOO_LONG = '(Activity == "Suspended" && $(ActivityTimer) > $(MaxSuspendTime))'
_IN_HOURS = "ClockMin >= 60 * ($(WorkdayBeginHour)) && ClockMin < 60 * ($(WorkdayEndHour))"
_AT_WORK = f"(ClockDay >= $(WorkweekFirstDay) && ClockDay <= $(WorkweekLastDay) && {_IN_HOURS})"
_CEILING = "($(MAX_LOAD:$(DETECTED_CPUS) / 2.0))"


def _away(limit: str) -> str:
    return f"(isUndefined(KeyboardIdle) || KeyboardIdle > $({limit}))"


PRESETS: dict[str, dict[str, str]] = {
    "dedicated": {},
    "desktop": {
        "START": f"({_away('StartIdleTime')} && $(CPUIdle) && {_PLUGGED_IN})",
        "SUSPEND": "($(KeyboardBusy) || CpuBusyTime > 2 * $(MINUTE) || OnBattery =?= true)",
        "CONTINUE": f"({_away('ContinueIdleTime')} && $(CPUIdle) && $(ActivityTimer) > 10)",
        # An owner who sets WANT_SUSPEND = false wants the jobs gone instead.
        "PREEMPT": f"({_SUSPENDED_TOO_LONG} || (SUSPEND && WANT_SUSPEND =?= false))",
        "JOB_RENICE_INCREMENT": "10",
    },
    "nights_and_weekends": {"START": f"(!{_AT_WORK})", "PREEMPT": _AT_WORK},
    "load_ceiling": {
        "START": f"(ForeignLoadAvg <= {_CEILING})",
        "SUSPEND": f"(ForeignLoadAvg > {_CEILING})",
        "CONTINUE": f"(ForeignLoadAvg <= 0.7 * {_CEILING} && $(ActivityTimer) > 10)",
        "PREEMPT": _SUSPENDED_TOO_LONG,
    },
}


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _hint(name: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(name, known, n=1)
    return f" Did you mean {near[0]}?" if near else ""


def preset(name: str) -> dict[str, str]:
    for known, parts in PRESETS.items():
        if _key(known) == _key(name or "dedicated"):
            return parts
    message = f"POLICY must be one of {', '.join(PRESETS)}, and not {shown(name)}."
    comment = " A comment needs a line of its own." if "#" in name else ""
    raise Mistake("policy", message + comment)


def _policy(name: str, arguments: list[str]) -> Assignments:
    return [("POLICY", name), *((part, DEFAULTS[part]) for part in PRESET_PARTS[:-1])]


def _hours(arguments: list[str]) -> Assignments:
    """HTCondor's: 8 to 17, on every day unless the first day of the week is given."""
    begin, end, first, last = (*arguments, "", "", "", "")[:4]
    return [
        ("WorkdayBeginHour", begin or "8"),
        ("WorkdayEndHour", end or "17"),
        ("WorkweekFirstDay", first or "0"),
        ("WorkweekLastDay", last or ("5" if first else "6")),
    ]


def _desktop_hours(arguments: list[str]) -> Assignments:
    return _policy("nights_and_weekends", []) + _hours(arguments)


def _desktop_idle(arguments: list[str]) -> Assignments:
    found = [*_policy("desktop", []), ("WANT_SUSPEND", "false")]
    if any(arguments):
        found += [*_hours(arguments), ("START", f"($(START) || !{_AT_WORK})")]
        found += [("PREEMPT", f"($(PREEMPT) && {_AT_WORK})")]
    return found


def _preempt_when(condition: str) -> Assignments:
    holds = f"(({condition}) =?= true)"
    return [
        ("PREEMPT", f"({holds} || ($(PREEMPT)))"),
        ("WANT_SUSPEND", f"(!{holds} && ($(WANT_SUSPEND)))"),
        ("MAXJOBRETIREMENTTIME", f"({holds} ? 0 : ($(MAXJOBRETIREMENTTIME)))"),
    ]


def _preempt_if(arguments: list[str]) -> Assignments:
    if not arguments[0]:
        raise Mistake("use", "Name the macro that holds the condition: Preempt_If(NAME).")
    return _preempt_when(f"$({arguments[0]})")


def _limit_runtime(arguments: list[str]) -> Assignments:
    limit = ("MAX_JOB_RUNTIME", arguments[0] or "$(MAX_JOB_RUNTIME:86400)")
    return [limit, *_preempt_when("TotalJobRunTime > $(MAX_JOB_RUNTIME)")]


def _slots(number: str, count: str, shares: list[str], partitionable: str) -> Assignments:
    number = number or "1"
    if not number.isdecimal():
        raise Mistake("use", f"The slot type must be a number, and not {shown(number)}.")
    return [
        (f"SLOT_TYPE_{number}", ", ".join(shares) or "auto"),
        (f"NUM_SLOTS_TYPE_{number}", count),
        (f"SLOT_TYPE_{number}_PARTITIONABLE", partitionable),
    ]


def _partitionable_slot(arguments: list[str]) -> Assignments:
    return _slots(arguments[0], "1", arguments[1:], "true")


def _static_slots(arguments: list[str]) -> Assignments:
    count = "".join(arguments[1:2]) or "$INT(NUM_CPUS) - ($(RESERVED_CPUS:0))"
    return _slots(arguments[0], count, arguments[2:], "false")


def _probe(mode: str, arguments: list[str]) -> Assignments:
    name, *rest = arguments
    period = rest.pop(0) if mode == "Periodic" and rest else "0"
    if not name or not rest:
        needs = "a name, a period and a program" if mode == "Periodic" else "a name and a program"
        raise Mistake("use", f"This template needs {needs}, in parentheses.")
    parts = {"MODE": mode, "PERIOD": period, "EXECUTABLE": rest[0], "ARGS": ",".join(rest[1:])}
    listed = ("STARTD_CRON_JOBLIST", f"$(STARTD_CRON_JOBLIST) {name}")
    return [listed, *((f"STARTD_CRON_{name}_{part}", text) for part, text in parts.items())]


def _always_so(arguments: list[str]) -> Assignments:
    return []


TEMPLATES: dict[str, dict[str, Template]] = {
    "POLICY": {
        **{name: partial(_policy, name) for name in PRESETS},
        "Always_Run_Jobs": partial(_policy, "dedicated"),
        "UWCS_Desktop": partial(_policy, "desktop"),
        "Desktop_Hours": _desktop_hours,
        "Desktop_Idle": _desktop_idle,
        "Preempt_If": _preempt_if,
        "Limit_Job_Runtimes": _limit_runtime,
        "Preempt_If_Runtime_Exceeds": _limit_runtime,
        "Preempt_If_Memory_Exceeded": lambda _: _preempt_when("MemoryUsage > Memory"),
        "Preempt_If_Disk_Exceeded": lambda _: _preempt_when("DiskUsage > Disk"),
        "Preempt_If_Cpus_Exceeded": lambda _: _preempt_when("CpusUsage > Cpus + 0.8"),
        "Hold_If_Memory_Exceeded": _always_so,
        "Hold_If_Disk_Exceeded": _always_so,
    },
    "FEATURE": {
        "GPUs": _always_so,
        "Policy_Expr_Fragments": _always_so,
        "PartitionableSlot": _partitionable_slot,
        "StaticSlots": _static_slots,
        "StartdCronPeriodic": partial(_probe, "Periodic"),
        "StartdCronOneShot": partial(_probe, "OneShot"),
        "StartdCronContinuous": partial(_probe, "WaitForExit"),
    },
}
# HTCondor has these too. A file that names one is still read.
WITHOUT_EFFECT = (
    *("Hold_If_Cpus_Exceeded", "Hold_If_Runtime_Exceeds", "Want_Hold_If", "GPUsMonitor", "Monitor"),
    *("Startd_Publish_CpusUsage", "Remote_Config", "Remote_Runtime_Config", "Ganglia", "OAuth"),
    *("UWCS_Desktop_Policy_Values", "TestingMode_Policy_Values", "AssignAccountingGroup", "KRB"),
)


def template(category: str, name: str) -> Template | None:
    """None for one of HTCondor's that means nothing here."""
    if category.upper() in ("ROLE", "SECURITY") or _key(name) in map(_key, WITHOUT_EFFECT):
        return None
    known = TEMPLATES.get(category.upper())
    if known is None:
        raise Mistake("use", f'"use" takes POLICY or FEATURE, and not {shown(category)}.')
    for spelling, found in known.items():
        if _key(spelling) == _key(name):
            return found
    raise Mistake("use", f"{category} has no template {shown(name)}.{_hint(name, known)}")
