"""condor_q -analyze: HTCondor's report, and then the portal's own reason."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from roost.ad_records import JobAds
from roost.classad import Ad, Expr, parse, tree
from roost.client import Client

from . import choosing, spelling
from .console import say, write_all
from .job_tables import COMPLETED, HELD, IDLE, REMOVED, RUNNING
from .tables import number, string

_STATES = {RUNNING: "running", REMOVED: "removed", COMPLETED: "completed", HELD: "held"}
_VERDICTS = (
    "are rejected by your job's requirements",
    "reject your job because of their own requirements",
    "match and are already running your jobs",
    "match but are serving other users",
    "are able to run your job",
)
_REJECTED, _REFUSES, _YOURS, _OTHERS, _ABLE = range(len(_VERDICTS))
_WIDTH = 80
_START = parse("Start ?: true")


def analyse(client: Client, runs: Iterable[JobAds], banner: str, better: bool) -> None:
    """The first of each stretch of consecutive jobs stands for all of it."""
    slots = [Ad.from_text(ad) for ad in client.slot_ads()]
    say(banner)
    for run in runs:
        name = f"{run.batch}.{run.first}"
        for job in choosing.each_job(client.job_ads([name])):
            write_all(f"{line}\n" for line in _report(job, slots, better))
            if number(job, "jobstatus") == IDLE:
                why = client.why(name)
                say(f"The portal says: {why.message}")
                for fix in why.fixes:
                    edits = " ".join(f"'{key}={value}'" for key, value in fix.settings.items())
                    say(f"    {fix.label}: roost edit {name} {edits}")
                say()


def _report(job: Ad, slots: list[Ad], better: bool) -> Iterator[str]:
    batch, proc = int(number(job, "clusterid")), int(number(job, "procid"))
    name, requirements = f"{batch}.{proc:03}", job.lookup("requirements") or parse("true")
    yield from (f"The Requirements expression for job {name} is", "")
    yield from (*_wrapped(spelling.expression(requirements)), "")
    if better:
        yield from _conditions(name, job, requirements, slots)
    name = f"{batch:03}.{proc:03}"
    if state := _STATES.get(int(number(job, "jobstatus"))):
        yield from ("", f"{name}:  Job is {state}.", "")
    if reason := string(job, "holdreason"):
        yield from (f"Hold reason: {reason}", "")
    best: dict[str, int] = {}
    for slot in slots:
        machine = string(slot, "machine")
        best[machine] = max(best.get(machine, _REJECTED), _verdict(job, requirements, slot))
    counts = Counter(best.values())
    yield f"{name}:  Run analysis summary ignoring user priority.  Of {len(best)} machines,"
    yield from (f"{counts[each]:7} {text}" for each, text in enumerate(_VERDICTS))
    yield ""
    if counts[_REJECTED] == len(best):
        yield from ("WARNING:  Be advised:", "   No machines matched the jobs's constraints", "")


def _wrapped(text: str) -> Iterator[str]:
    """A line ends only after &&."""
    line = "   "
    for part in re.split(r"(?<=&&) ", text):
        if line.strip() and len(line) + len(part) >= _WIDTH:
            yield line
            line = "   "
        line += f" {part}"
    yield line


def _conditions(name: str, job: Ad, requirements: Expr, slots: list[Ad]) -> Iterator[str]:
    own = job.to_text(job.closure(requirements.references.my | requirements.references.bare))
    yield from (f"Job {name} defines the following attributes:", "")
    yield from (f"    {key} = {spelling.tidy(own[key])}" for key in sorted(own, key=str.lower))
    yield from ("", f"The Requirements expression for job {name} reduces to these conditions:", "")
    yield from ("         Slots", "Step    Matched  Condition", "-----  --------  ---------")
    for step, clause in enumerate(requirements.clauses()):
        matched = sum(clause.holds(job, slot) for slot in slots)
        text = spelling.expression(Expr(tree.ungrouped(clause.node)))
        yield f"{f'[{step}]':<5} {matched:9}  {text}"
    yield ""


def _verdict(job: Ad, requirements: Expr, slot: Ad) -> int:
    if not requirements.holds(job, slot):
        return _REJECTED
    state = string(slot, "state")
    if state == "Claimed":
        return _YOURS if string(slot, "remoteowner") == string(job, "owner") else _OTHERS
    if state != "Unclaimed" or not _START.holds(slot, job):
        return _REFUSES
    return _ABLE if number(slot, "cpus") >= number(job, "requestcpus") else _REJECTED
