"""condor_rm, condor_hold and condor_release."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from roost.ad_records import JobAds
from roost.classad import literal
from roost.client import Client

from . import choosing
from .choosing import Choice
from .console import complain, say
from .flags import ADDRESSING, DEBUG, Arguments, Command, Misuse
from .job_tables import COMPLETED, HELD, IDLE, REMOVED, RUNNING

_ATTRIBUTES = ("JobStatus", "TotalSubmitProcs")


class _Step(NamedTuple):
    states: tuple[int, ...]
    act: Callable[[Client, list[str], Arguments], object]
    skips_others: bool = True  # the portal does, so a whole batch may be named


class _Verb(NamedTuple):
    name: str
    done: str
    steps: list[_Step]
    refusals: dict[int, str]  # by the job's state; 0 for any other


def _hold(client: Client, ids: list[str], arguments: Arguments) -> None:
    subcode = arguments.number("subcode", None) or 0
    client.hold(*ids, reason=arguments.text("reason"), subcode=subcode)


def _remove(client: Client, ids: list[str], arguments: Arguments) -> None:
    client.remove(*ids, reason=arguments.text("reason"))


def _remove_ended(client: Client, ids: list[str], arguments: Arguments) -> None:
    """For the portal the job stays completed, and keeps its results."""
    reason = f"{arguments.text('reason') or 'via condor_rm'} (by user {client.whoami()})"
    client.set_attributes(ids, {"RemoveReason": literal(reason)})


def _dismiss(client: Client, ids: list[str], _: Arguments) -> None:
    client.set_attributes(ids, {"LeaveJobInQueue": "false"})


_HOLD = _Verb(
    "hold",
    "held",
    [_Step((IDLE, RUNNING), _hold)],
    {HELD: "Job {} already held", 0: "Permission denied to hold job {}"},
)
_RELEASE = _Verb(
    "release",
    "released",
    [_Step((HELD,), lambda client, ids, _: client.release(*ids))],
    {0: "Job {} not held to be released"},
)
_REMOVE = _Verb(
    "remove",
    "marked for removal",
    [_Step((COMPLETED,), _remove_ended, False), _Step((IDLE, RUNNING, HELD), _remove)],
    {0: "Job {} already marked for removal"},
)
_FORCE = _Verb(
    "remove",
    "removed locally (remote state unknown)",
    [_Step((REMOVED,), _dismiss, False)],
    {0: "Job {} not in `X' state to be forcibly removed"},
)


def _run(verb: _Verb, arguments: Arguments) -> int:
    verb = _FORCE if arguments.has("forcex") else verb
    choice = Choice.read(arguments)
    is_narrowed = choice.names_any or bool(choice.constraints)
    if arguments.has("all") == is_narrowed:
        both = "Error: -all cannot be used with jobs, users or constraints"
        raise Misuse(both if is_narrowed else "You did not specify any jobs")
    if choice.jobs and choice.constraints:
        complain("Warning, -constraint is ignored for fully qualified job ids")
    with choosing.connect() as client:
        told, problems = _on_jobs(client, verb, choice.jobs, arguments)
        succeeded, group = len(told), replace(choice, jobs=[])
        if group.names_any or group.constraints or arguments.has("all"):
            count = _act(client, verb, group, arguments)
            succeeded += count
            if count:
                told.append(f"All jobs{_label(group)} have been {verb.done}")
            else:
                problems.append(f"Couldn't find/{verb.name} all jobs{_label(group)}")
    if arguments.has("totals"):
        others = "0 Not Found, 0 Bad Status, 0 Already Done, 0 Permission Denied"
        say(f"{succeeded} Succeeded, {len(problems)} Failed, {others}")
    for line in told:
        say(line)
    if problems:
        complain("\n".join(problems if told else ["", *problems]))
    return 0 if told else 1


def _on_jobs(
    client: Client, verb: _Verb, jobs: list[tuple[int, int]], arguments: Arguments
) -> tuple[list[str], list[str]]:
    """What to say of those that were changed, and of the others."""
    runs = list(Choice(jobs=jobs).runs(client, _ATTRIBUTES)) if jobs else []
    states = {(run.batch, proc): int(run.ad["JobStatus"]) for run in runs for proc in run.procs}
    for step in verb.steps:
        for ids in choosing.targets(_in_states(runs, step.states, Counter()), whole=False):
            step.act(client, ids, arguments)
    told, problems = [], []
    for job in jobs:
        name, state = "{}.{}".format(*job), states.get(job)
        if state is None:
            problems.append(f"Job {name} not found")
        elif any(state in step.states for step in verb.steps):
            told.append(f"Job {name} {verb.done}")
        else:
            problems.append(verb.refusals.get(state, verb.refusals[0]).format(name))
    return told, problems


def _act(client: Client, verb: _Verb, choice: Choice, arguments: Arguments) -> int:
    counts = Counter[int]()
    for step in verb.steps:
        runs = _in_states(choice.runs(client, _ATTRIBUTES), step.states, counts)
        for ids in choosing.targets(runs, whole=step.skips_others and not choice.constraints):
            step.act(client, ids, arguments)
    return counts.total()


def _in_states(
    runs: Iterable[JobAds], states: tuple[int, ...], counts: Counter[int]
) -> Iterable[JobAds]:
    for run in runs:
        if (state := int(run.ad["JobStatus"])) in states:
            counts[state] += run.count
            yield run


def _label(choice: Choice) -> str:
    named = [f"ClusterId == {batch}" for batch in choice.batches]
    named += [f"Owner == {literal(owner)}" for owner in choice.owners]
    if choice.constraints or len(named) > 1:
        return (
            f" matching constraint ({choosing.all_of([*choice.constraints, ' || '.join(named)])})"
        )
    if choice.batches:
        return f" in cluster {choice.batches[0]}"
    return f' of user "{choice.owners[0]}"' if choice.owners else ""


def _command(verb: _Verb, flags: dict[str, str]) -> Command:
    shared = {
        **choosing.CONSTRAINT,
        "a|ll": "All your jobs.",
        "totals": "Also say how many jobs were changed.",
    }
    usage = "[options] [BATCH | BATCH.PROC | USER]..."
    return Command(partial(_run, verb), usage, shared | flags | ADDRESSING | DEBUG)


_REASON = {"reason TEXT": "Why. The job's ad keeps it."}
HOLD = _command(_HOLD, {**_REASON, "subcode N": "The job's HoldReasonSubCode."})
RELEASE = _command(_RELEASE, {"reason TEXT": "Accepted, with no effect."})
RM = _command(_REMOVE, {**_REASON, "forcex": "Drop removed jobs that leave_in_queue keeps."})
