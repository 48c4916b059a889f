"""The tables of condor_q and condor_history."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from roost.ad_records import JobAds
from roost.classad import Ad

from . import tables
from .console import date, duration
from .listing import job_id, padded_job_id
from .tables import Column, number, string, text

IDLE, RUNNING, REMOVED, COMPLETED, HELD = 1, 2, 3, 4, 5
_LETTERS = " IRXCH"
_UNIVERSES = {5: "Vanilla", 7: "Scheduler", 12: "Local"}
_NO_BATCHES = "OWNER BATCH_NAME      SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS\n"
_EVERY = ("ClusterId", "Owner", "JobStatus", "QDate")
_TIMES = ("RemoteWallClockTime", "ShadowBday", "ServerTime")
_COMMAND = ("Cmd", "Args", "Arguments", "JobDescription")


class View(NamedTuple):
    columns: list[Column[Ad]]
    attributes: tuple[str, ...]


def _current_run(ad: Ad) -> float:
    since = number(ad, "shadowbday")
    return since and number(ad, "servertime") - since


def _run_time(ad: Ad) -> str:
    return duration(number(ad, "remotewallclocktime") + _current_run(ad))


def _size(ad: Ad) -> str:
    return f"{number(ad, 'memoryusage') or number(ad, 'imagesize') / 1024:.1f}"


def _command(ad: Ad, program: str) -> str:
    if description := string(ad, "jobdescription"):
        return f"({description})"
    return f"{program} {string(ad, 'args') or string(ad, 'arguments')}".rstrip()


def _short_command(ad: Ad) -> str:
    return _command(ad, re.split(r"[/\\]", string(ad, "cmd"))[-1])


def _node(ad: Ad) -> str:
    node = string(ad, "dagnodename")
    return f" |-{node}" if node else string(ad, "owner")


def _completed(ad: Ad) -> str:
    return date(moment) if (moment := number(ad, "completiondate")) else ""


_ID = Column(" ID     ", padded_job_id)
_OWNER = Column("OWNER         ", text("owner"))
_SUBMITTED = Column[Ad]("  SUBMITTED", lambda ad: date(number(ad, "qdate")))
_STATE = Column[Ad]("ST", lambda ad: _LETTERS[int(number(ad, "jobstatus"))])
_RUN_TIME = Column("    RUN_TIME", _run_time, True)
TIME_COLUMNS: dict[str, Column[Ad]] = {
    "cputime": Column("    CPU_TIME", lambda ad: duration(number(ad, "remoteusercpu")), True),
    "currentrun": _RUN_TIME._replace(cell=lambda ad: duration(_current_run(ad))),
}


def of_jobs(time: str, nodes: bool) -> View:
    """`time` may be a key of TIME_COLUMNS."""
    columns = [
        *(_ID, Column("OWNER/NODENAME   ", _node) if nodes else _OWNER, _SUBMITTED),
        *(TIME_COLUMNS.get(time, _RUN_TIME), _STATE, Column("PRI", text("jobprio"))),
        *(Column("SIZE", _size, True), Column("CMD", _short_command)),
    ]
    usage = ("RemoteUserCpu", "MemoryUsage", "ImageSize", "JobPrio", "DAGNodeName")
    return View(columns, (*_EVERY, *_TIMES, *_COMMAND, *usage))


BY_STATE = {
    "hold": View(
        [
            *(_ID, _OWNER),
            Column("HELD_SINCE ", lambda ad: date(number(ad, "enteredcurrentstatus"))),
            Column("HOLD_REASON", text("holdreason")),
        ],
        (*_EVERY, "EnteredCurrentStatus", "HoldReason"),
    ),
    "run": View(
        [_ID, _OWNER, _SUBMITTED, _RUN_TIME, Column("HOST(S)", text("remotehost"))],
        (*_EVERY, *_TIMES, "RemoteHost"),
    ),
    "idle": View(
        [
            *(_ID, _OWNER),
            Column("UNIVERSE ", lambda ad: _UNIVERSES.get(int(number(ad, "jobuniverse")), "")),
            Column("CPUS", text("requestcpus"), True),
            Column("MEMORY", text("requestmemory"), True),
            Column("STARTS", text("numjobstarts"), True),
            Column("LAST_HOST", text("lastremotehost")),
        ],
        (*_EVERY, "JobUniverse", "RequestCpus", "RequestMemory", "NumJobStarts", "LastRemoteHost"),
    ),
}
HISTORY = View(
    [
        *(Column(" ID    ", job_id), _OWNER, _SUBMITTED._replace(heading="SUBMITTED  ")),
        Column(
            "RUN_TIME    ", lambda ad: _run_time(ad) if number(ad, "numjobstarts") else "", True
        ),
        *(_STATE, Column("COMPLETED  ", _completed)),
        Column("CMD            ", lambda ad: _command(ad, string(ad, "cmd"))),
    ],
    (*_EVERY, *_COMMAND, "RemoteWallClockTime", "NumJobStarts", "CompletionDate"),
)
BATCH_ATTRIBUTES = (*_EVERY, "JobBatchName", "TotalSubmitProcs")


@dataclass
class _Line:
    """One batch, or an owner's batches of one name."""

    owner: str
    name: str
    submitted: float
    first: tuple[int, int]
    last: tuple[int, int] = (0, 0)
    total: int = 0
    states: Counter[int] = field(default_factory=Counter)

    def ids(self) -> str:
        (batch, proc), (last_batch, last_proc) = self.first, self.last
        if batch != last_batch:
            return f"{batch}.{proc} ... {last_batch}.{last_proc}"
        return f"{batch}.{proc}" + (f"-{last_proc}" if last_proc != proc else "")


def of_batches(runs: Iterable[JobAds], counts_done: bool) -> Iterator[str]:
    """With `counts_done`, a job that is not among the runs has left the queue."""
    found: dict[tuple[str, str], _Line] = {}
    for run in runs:
        ad = Ad.from_text(run.ad)
        key = string(ad, "owner"), string(ad, "jobbatchname") or f"ID: {run.batch}"
        line = found.setdefault(key, _Line(*key, number(ad, "qdate"), (run.batch, run.first)))
        if line.last[0] != run.batch:
            line.total += int(number(ad, "totalsubmitprocs"))
        line.last = run.batch, run.procs[-1]
        line.states[int(number(ad, "jobstatus"))] += run.count
    if not found:
        return iter([_NO_BATCHES])

    def done(line: _Line) -> object:
        return (counts_done and line.total - line.states.total()) or "_"

    def counted(heading: str, state: int) -> Column[_Line]:
        return Column(heading, lambda line: line.states[state] or "_", True)

    columns: list[Column[_Line]] = [
        Column("OWNER   ", lambda line: line.owner),
        Column("BATCH_NAME ", lambda line: line.name),
        Column("  SUBMITTED", lambda line: date(line.submitted)),
        *(Column("  DONE", done, True), counted("  RUN ", RUNNING), counted("  IDLE", IDLE)),
        *[counted("  HOLD", HELD)] * any(line.states[HELD] for line in found.values()),
        Column(" TOTAL", lambda line: line.total, True),
        Column("JOB_IDS", _Line.ids),
    ]
    return tables.lines(columns, found.values())


def totals(label: str, states: Counter[int]) -> str:
    return (
        f"Total for {label}: {states.total()} jobs; {states[COMPLETED]} completed, "
        f"{states[REMOVED]} removed, {states[IDLE]} idle, {states[RUNNING]} running, "
        f"{states[HELD]} held, 0 suspended"
    )
