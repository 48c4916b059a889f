"""The settings' names and defaults, and the macros that every configuration may use."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

# What a slot may set for itself, as SLOT2_START or SLOT_TYPE_1_START, by its name in the slot's ad.
POLICY_ATTRIBUTES = {
    "START": "Start",
    "RANK": "Rank",
    "WANT_SUSPEND": "WANT_SUSPEND",
    "SUSPEND": "SUSPEND",
    "CONTINUE": "CONTINUE",
    "PREEMPT": "PREEMPT",
    "MAXJOBRETIREMENTTIME": "MaxJobRetirementTime",
    "WANT_VACATE": "WANT_VACATE",
    "KILL": "KILL",
    "MACHINE_MAX_VACATE_TIME": "MachineMaxVacateTime",
}

# What an agent senses at each poll.
SENSED_ATTRIBUTES = (
    *("LoadAvg", "CondorLoadAvg", "ForeignLoadAvg", "TotalLoadAvg", "TotalCondorLoadAvg"),
    *("KeyboardIdle", "ConsoleIdle", "OnBattery", "BatteryPercent", "ClockMin", "ClockDay"),
    *("CpuIsBusy", "CpuBusyTime"),
)

DEFAULTS = {
    "NUM_CPUS": "$(DETECTED_CPUS)",
    "MEMORY": "$(DETECTED_MEMORY)",
    "DISK": "",
    "RESERVED_CPUS": "0",
    "RESERVED_MEMORY": "0",
    "RESERVED_DISK": "64",
    "MAX_JOBS": "",
    "NUM_SLOTS": "",
    "JOB_START_COUNT": "1",
    "JOB_START_DELAY": "0",
    "MAX_STARTS_PER_SECOND": "",
    "MAX_LOAD": "",
    "POLICY": "dedicated",
    "START": "$(POLICY.START:true)",
    "RANK": "0",
    "WANT_SUSPEND": "$(POLICY.WANT_SUSPEND:SUSPEND)",
    "SUSPEND": "$(POLICY.SUSPEND:false)",
    "CONTINUE": "$(POLICY.CONTINUE:true)",
    "PREEMPT": "$(POLICY.PREEMPT:false)",
    "MAXJOBRETIREMENTTIME": "0",
    "WANT_VACATE": "true",
    "KILL": "false",
    "MACHINE_MAX_VACATE_TIME": "$(MachineMaxVacateTime)",
    "JOB_RENICE_INCREMENT": "$(POLICY.JOB_RENICE_INCREMENT:0)",
    "LOCAL_PAUSE": "true",
    "POLLING_INTERVAL": "5",
    "UPDATE_INTERVAL": "300",
    "STARTD_ATTRS": "",
    "STARTD_CRON_JOBLIST": "",
    "FILESYSTEM_DOMAIN": "$(FULL_HOSTNAME)",
    "CACHE_SIZE": "10GB",
    "EXECUTE": "",
    "TRUST_ALL_USERS": "false",
    "SWITCH_ACCOUNTS": "true",
    "JOB_UID_RANGE": "70000-99999",
    "JOB_GROUPS": "",
    "JOB_ACCOUNT": "",
    "USE_CGROUPS": "true",
    "CONTAINER_RUNTIMES": "podman, docker, apptainer",
    "ALLOW_URL_INPUTS": "false",
    "ALLOW_UPGRADES": "false",
    "PYTHON": "",
    "LOCAL_CONFIG_DIR": "",
    "LOCAL_CONFIG_FILE": "",
    "REQUIRE_LOCAL_CONFIG_FILE": "true",
    "ALLOW_PORTAL_SETTINGS": "",
}

# No file can open these to the portal.
LOCAL_ONLY = ("ALLOW_PORTAL_SETTINGS", "ALLOW_UPGRADES")
# These run a program on the machine, read its files, or weaken the isolation of its jobs.
GUARDED = (
    *LOCAL_ONLY,
    "ALLOW_URL_INPUTS",
    "CONTAINER_*",
    "EXECUTE",
    "JOB_ACCOUNT",
    "JOB_GROUPS",
    "JOB_UID_RANGE",
    "LOCAL_CONFIG_*",
    "LOCAL_PAUSE",
    "PYTHON",
    "STARTD_CRON_*",
    "SWITCH_ACCOUNTS",
    "TRUST_ALL_USERS",
    "USE_CGROUPS",
)

# HTCondor's names for the parts of a policy. Where nobody can be sensed, nobody is at the desk.
HELPERS = {
    "MINUTE": "60",
    "HOUR": "3600",
    "MachineMaxVacateTime": "600",
    "MaxVacateTime": "600",
    "MaxSuspendTime": "600",
    "StartIdleTime": "900",
    "ContinueIdleTime": "300",
    "BackgroundLoad": "0.3",
    "HighLoad": "0.5",
    "StateTimer": "(time() - EnteredCurrentState)",
    "ActivityTimer": "(time() - EnteredCurrentActivity)",
    "ActivationTimer": "(time() - (JobStart ?: time()))",
    "NonCondorLoadAvg": "ForeignLoadAvg",
    "CPUIdle": "($(NonCondorLoadAvg) <= $(BackgroundLoad))",
    "CPUBusy": "($(NonCondorLoadAvg) >= $(HighLoad))",
    "CpuBusyTimer": "CpuBusyTime",
    "KeyboardBusy": "((KeyboardIdle < $(MINUTE)) =?= true)",
    "KeyboardNotBusy": "(!$(KeyboardBusy))",
    "ConsoleBusy": "((ConsoleIdle < $(MINUTE)) =?= true)",
    "MachineBusy": "($(CPUBusy) || $(KeyboardBusy))",
    "JustCPU": "($(CPUBusy) && $(KeyboardNotBusy))",
    "IsVanilla": "(TARGET.JobUniverse == 5)",
    "SmallJob": "(TARGET.ImageSize < 15360)",
    "WorkdayBeginHour": "8",
    "WorkdayEndHour": "18",
    "WorkweekFirstDay": "1",
    "WorkweekLastDay": "5",
}


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)


def host_macros(
    name: str, host: str, system: str, arch: str, cpus: int, memory_mb: int
) -> dict[str, str]:
    return {
        "MACHINE_NAME": name,
        "FULL_HOSTNAME": host,
        "HOSTNAME": host.partition(".")[0],
        "OPSYS": system,
        "ARCH": arch,
        "IsLinux": str(system == "LINUX").lower(),
        "IsWindows": str(system == "WINDOWS").lower(),
        "IsStartd": "true",
        "SUBSYSTEM": "STARTD",
        "DETECTED_CPUS": str(cpus),
        "DETECTED_CPUS_LIMIT": str(cpus),
        "DETECTED_CORES": str(cpus),
        "DETECTED_MEMORY": str(memory_mb),
    }
