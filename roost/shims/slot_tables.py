"""The tables of condor_status."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from roost.classad import Ad

from . import tables
from .console import duration
from .tables import Column, number, string, text

ATTRIBUTES = (
    *("Name", "Machine", "OpSys", "OpSysAndVer", "Arch", "State", "Activity", "LoadAvg", "Cpus"),
    *("Memory", "Disk", "GPUs", "MyCurrentTime", "EnteredCurrentActivity", "EnteredCurrentState"),
    *("KeyboardIdle", "RemoteUser", "JobId", "NumDynamicSlots", "ChildMemory", "TotalLoadAvg"),
    *("TotalSlotCpus", "TotalSlotMemory", "TotalSlotGPUs", "AssignedGPUs"),
)
_STATES = {
    **{name: name for name in ("Owner", "Claimed", "Unclaimed", "Matched", "Preempting")},
    " Drain": "Drained",
    "Backfill": "Backfill",
    "BkIdle": "BackfillIdle",
}


def _since(name: str) -> Callable[[Ad], str]:
    return lambda ad: duration(number(ad, "mycurrenttime") - number(ad, name))


def _gigabytes(name: str) -> Callable[[Ad], str]:
    return lambda ad: f"{number(ad, name) / 1024:.2f}"


def _platform(ad: Ad) -> str:
    arch = string(ad, "arch")
    return f"{'x64' if arch == 'X86_64' else arch}/{string(ad, 'opsysandver')}"


def _cpu_load(ad: Ad) -> str:
    return f"{number(ad, 'totalloadavg') / max(1, number(ad, 'totalslotcpus')):.2f}"


def _letters(ad: Ad) -> str:
    mixed = number(ad, "numdynamicslots")
    return "**" if mixed else string(ad, "state")[:1] + string(ad, "activity")[:1].lower()


def _largest_child(ad: Ad) -> str:
    sizes = ad.evaluate("childmemory")
    return f"{max(sizes) / 1024:9.2f}" if isinstance(sizes, list) and sizes else "*        "


def _counts(prefix: str) -> list[Column[Ad]]:
    return [
        Column("Name           ", text("name")),
        Column("Machine     ", text("machine")),
        Column("RunningJobs", text(f"{prefix}RunningJobs"), True),
        Column("  IdleJobs", text(f"{prefix}IdleJobs"), True),
        Column("  HeldJobs", text(f"{prefix}HeldJobs"), True),
    ]


_NAME = Column("Name              ", text("name"))
_SYSTEM = [Column("OpSys     ", text("opsys")), Column("Arch  ", text("arch"))]
_LOAD = Column[Ad]("LoadAv", lambda ad: f"{number(ad, 'loadavg'):.3f}", True)
_STATE, _ACTIVITY = Column("State    ", text("state")), Column("Activity", text("activity"))
_MEMORY = Column("Mem ", text("memory"), True)
_ACTIVITY_TIME = Column(" ActvtyTime", _since("enteredcurrentactivity"), True)
VIEWS: dict[str, list[Column[Ad]]] = {
    "slots": [_NAME, *_SYSTEM, _STATE, _ACTIVITY, _LOAD, _MEMORY, _ACTIVITY_TIME],
    "claimed": [
        *(_NAME, *_SYSTEM, _LOAD),
        Column("RemoteUser          ", lambda ad: string(ad, "remoteuser")),
        Column("JobId", lambda ad: string(ad, "jobid")),
    ],
    "state": [
        *(_NAME, Column("Cpu", text("cpus"), True), _MEMORY, _LOAD),
        Column("    KbdIdle", lambda ad: duration(number(ad, "keyboardidle")), True),
        *(_STATE, Column("  StateTime", _since("enteredcurrentstate"), True)),
        *(_ACTIVITY._replace(heading="Activ"), _ACTIVITY_TIME),
    ],
    "server": [
        *(_NAME, *_SYSTEM, _LOAD),
        *(Column("  Memory", text("memory"), True), Column("     Disk", text("disk"), True)),
    ],
    "gpus": [
        *(_NAME, Column("ST", _letters)),
        Column("User    ", lambda ad: string(ad, "remoteuser")),
        Column("GPUs", text("gpus"), True),
        Column("Assigned", lambda ad: string(ad, "assignedgpus")),
    ],
    "compact": [
        Column("Machine     ", text("machine")),
        Column("Platform    ", _platform),
        Column("Slots", lambda ad: int(number(ad, "numdynamicslots")), True),
        Column("Cpus", lambda ad: int(number(ad, "totalslotcpus")), True),
        Column("Gpus", text("totalslotgpus"), True),
        Column(" TotalGb", _gigabytes("totalslotmemory"), True),
        *(Column("FreCpu", text("cpus"), True), Column(" FreeGb", _gigabytes("memory"), True)),
        *(Column(" CpuLoad", _cpu_load, True), Column("ST", _letters)),
        Column("Jobs/Min", lambda _: "_", True),
        Column("MaxSlotGb", _largest_child),
    ],
    "schedd": _counts("Total"),
    "submitters": _counts(""),
}


def lines(view: str, ads: list[Ad], only_totals: bool) -> Iterator[str]:
    is_of_jobs = view in ("schedd", "submitters")
    if is_of_jobs or not only_totals:
        yield from tables.lines(VIEWS[view], ads, gap=True)
    if not is_of_jobs:
        yield from _totals(ads, compact=view == "compact")


def _totals(ads: list[Ad], compact: bool) -> Iterator[str]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for ad in ads:
        key = _platform(ad) if compact else f"{string(ad, 'arch')}/{string(ad, 'opsys')}"
        counts[key][string(ad, "state")] += 1
        counts[key]["Claimed"] += int(number(ad, "numdynamicslots")) if compact else 0

    def counted(heading: str) -> Column[tuple[str, Counter[str]]]:
        return Column(heading, lambda row: row[1][_STATES[heading]], True)

    columns: list[Column[tuple[str, Counter[str]]]] = [
        Column(" " * 14, lambda row: f"  {row[0]}", True),
        Column("Total", lambda row: row[1].total(), True),
        *map(counted, _STATES),
    ]
    rows = [*sorted(counts.items()), ("Total", sum(counts.values(), Counter[str]()))]
    *platforms, total = tables.lines(columns, rows, gap=True)
    yield from ("\n", *platforms, "\n", total)
