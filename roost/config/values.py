"""A machine's settings, as checked values."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from roost.protocol import AdText, Device, Setting, Slot
from roost.submit.findings import shown

from . import attributes
from .probes import Probe, read_datasets, read_probes
from .reader import means_optional
from .resources import read_extras, read_variables
from .slots import read_slots
from .table import KB, MB, Table, amount

_UIDS = re.compile(r"(\d{1,10})\s*-\s*(\d{1,10})")


class Hardware(NamedTuple):
    cpus: int
    memory_mb: int
    free_disk_kb: int
    gpus: Sequence[Device] = ()
    known: bool = True  # False on the portal, which checks a layer for any machine


class StartLimit(NamedTuple):
    """At most so many starts in any such time."""

    starts: int
    seconds: float


@dataclass(frozen=True)
class Values:
    hardware: Hardware
    cpus: int  # on offer, without what is reserved
    memory_mb: int
    disk_kb: int
    reserved_cpus: int
    reserved_memory_mb: int
    reserved_disk_mb: int
    slots: list[Slot]
    device_variables: dict[str, list[str]]
    max_jobs: int | None
    start_limits: list[StartLimit]
    policy: AdText
    cpu_busy: str
    low_priority: bool
    local_pause: bool
    polling_seconds: float
    update_seconds: float
    attributes: AdText
    probes: list[Probe]
    datasets: dict[str, str]
    file_system_domain: str
    cache_mb: int
    execute: Path | None
    trust_all_users: bool
    switch_accounts: bool
    job_uids: range
    job_groups: tuple[str, ...]
    job_account: str
    use_cgroups: bool
    container_runtimes: tuple[str, ...]
    allow_url_inputs: bool
    allow_upgrades: bool
    python: str
    origin: Callable[[str], str]
    in_force: list[Setting]
    problems: list[str]

    @classmethod
    def read(cls, table: Table, hardware: Hardware) -> Self:
        """The result is sound only if `table.errors` stays empty."""
        for name in ("POLICY", "ALLOW_PORTAL_SETTINGS", "LOCAL_CONFIG_DIR", "LOCAL_CONFIG_FILE"):
            table.text(name)
        sizes, extras = _sizes(table, hardware), read_extras(table, hardware.gpus)
        slots = read_slots(table, sizes, extras, hardware.known)
        attributes.point_out_valueless(table, {name for slot in slots for name in slot.ad})
        policy, published = attributes.policy(table), attributes.published(table)
        attributes.check_size(table, [policy, published, *(slot.ad for slot in slots)])
        max_jobs, execute = _max_jobs(table), table.plain("EXECUTE")
        _doubt_required_files(table)
        return cls(
            hardware=hardware,
            cpus=sizes["cpus"],
            memory_mb=sizes["memory"],
            disk_kb=sizes["disk"],
            reserved_cpus=table.number("RESERVED_CPUS"),
            reserved_memory_mb=table.number("RESERVED_MEMORY", MB),
            reserved_disk_mb=table.number("RESERVED_DISK", MB),
            slots=slots,
            device_variables=read_variables(table, extras),
            max_jobs=max_jobs,
            start_limits=_start_limits(table),
            policy=policy,
            cpu_busy=table.expression("CPUBusy") or "false",
            low_priority=_lowers_priority(table),
            local_pause=table.switch("LOCAL_PAUSE"),
            polling_seconds=max(table.seconds("POLLING_INTERVAL") or 5, 0.1),
            update_seconds=max(table.seconds("UPDATE_INTERVAL") or 300, 1),
            attributes=published,
            probes=read_probes(table),
            datasets=read_datasets(table),
            file_system_domain=table.plain("FILESYSTEM_DOMAIN"),
            cache_mb=table.number("CACHE_SIZE", MB),
            execute=Path(execute) if execute else None,
            trust_all_users=table.switch("TRUST_ALL_USERS"),
            switch_accounts=table.switch("SWITCH_ACCOUNTS"),
            job_uids=_uids(table),
            job_groups=tuple(table.words("JOB_GROUPS")),
            job_account=table.plain("JOB_ACCOUNT"),
            use_cgroups=table.switch("USE_CGROUPS"),
            container_runtimes=tuple(table.words("CONTAINER_RUNTIMES")),
            allow_url_inputs=table.switch("ALLOW_URL_INPUTS"),
            allow_upgrades=table.switch("ALLOW_UPGRADES"),
            python=table.plain("PYTHON"),
            origin=table.origin,
            # These two come last: they tell what has been read.
            in_force=table.in_force(),
            problems=[str(warning) for warning in table.warnings()],
        )


def _max_jobs(table: Table) -> int | None:
    if (most := table.real("MAX_JOBS")) is None:
        return None
    table.doubt_fraction("MAX_JOBS", table.text("MAX_JOBS"), int(most))
    return int(most)


def _lowers_priority(table: Table) -> bool:
    text = table.expression("JOB_RENICE_INCREMENT") or "0"
    if re.fullmatch(r"[A-Za-z]+|-\d+", text):
        problem = f"is {shown(text)}, not a number from 0 up, so jobs get a low priority."
        table.warn("JOB_RENICE_INCREMENT", f"{problem} Write 0 or 10.", "doubtful-value")
    return amount(text) != 0


def _doubt_required_files(table: Table) -> None:
    name = "REQUIRE_LOCAL_CONFIG_FILE"
    text = table.text(name) if table.origin(name) != "default" else ""
    if text.lower() not in ("", "true", "yes", "t", "on", "1", "false", "no", "f", "0"):
        taken = "false" if means_optional(text) else "true"
        problem = f"is {shown(text)}, which is taken as {taken}. Write true or false."
        table.warn(name, problem, "doubtful-value")


def _sizes(table: Table, hardware: Hardware) -> dict[str, int]:
    cpus = table.number("NUM_CPUS") or hardware.cpus
    memory = table.number("MEMORY", MB) or hardware.memory_mb
    for name in ("MEMORY", "RESERVED_MEMORY"):
        text = table.text(name)
        if re.fullmatch(r"[1-9]\d?", text) and int(text) <= 64:
            problem = f'is {text} MB. If you mean {text} GB, write "{name} = {text}GB".'
            table.warn(name, problem, "suspicious-unit")
    free_disk = max(hardware.free_disk_kb - table.number("RESERVED_DISK", MB) * 1024, 0)
    return {
        "cpus": _without(table, cpus, "RESERVED_CPUS", None),
        "memory": _without(table, memory, "RESERVED_MEMORY", MB),
        "disk": table.number("DISK", KB) or free_disk,
    }


def _without(table: Table, total: int, setting: str, unit: int | None) -> int:
    """A line for the whole pool may leave a small machine nothing. Its owner still comes first."""
    left = total - table.number(setting, unit)
    if left <= 0:
        whole = f"{total:,} MB" if unit else f"{total:,} core{'' if total == 1 else 's'}"
        table.warn(setting, f"leaves none of the {whole} to jobs.", "nothing-left")
    return max(left, 0)


def _start_limits(table: Table) -> list[StartLimit]:
    """The slowest first."""
    limits = []
    count, delay = table.number("JOB_START_COUNT") or 1, table.seconds("JOB_START_DELAY")
    if delay:
        limits.append(StartLimit(count, min(delay, 1e9)))
    elif count > 1:
        table.warn("JOB_START_COUNT", "has no effect without a JOB_START_DELAY.")
    if rate := table.real("MAX_STARTS_PER_SECOND"):
        count = max(int(rate), 1)
        limits.append(StartLimit(count, min(max(count / rate, 1), 1e9)))
    elif rate == 0:
        table.warn(
            "MAX_STARTS_PER_SECOND",
            'is 0, which is no limit. To start no jobs, write "MAX_JOBS = 0".',
            "no-limit",
        )
    return sorted(limits, key=lambda limit: limit.starts / limit.seconds)


def _uids(table: Table) -> range:
    text = table.text("JOB_UID_RANGE")
    match = _UIDS.fullmatch(text)
    if match and 1000 <= int(match[1]) <= int(match[2]) < 2**31:
        return range(int(match[1]), int(match[2]) + 1)
    problem = f"must be unused uids from 1000 up, such as 70000-99999, and not {shown(text)}."
    table.refuse("JOB_UID_RANGE", problem)
    return range(0)
