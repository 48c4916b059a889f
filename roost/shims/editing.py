"""condor_qedit and condor_prio."""

import re
from collections import defaultdict
from itertools import groupby, takewhile
from operator import attrgetter

from roost.ad_records import JobAds
from roost.classad import Ad, ParseError, literal, parse
from roost.client import RoostError, Unreachable

from . import choosing
from .choosing import Choice
from .console import Failure, complain, say
from .flags import ADDRESSING, DEBUG, IGNORED, Arguments, Command, Misuse
from .tables import number

_ASSIGNMENT = re.compile(r"\s*([A-Za-z_]\w*)\s*=(.*)", re.S)
_STEP = re.compile(r"[-+][0-9]{1,9}")
_NOTHING_SET = "failed.  No attributes were set."


def _qedit(arguments: Arguments) -> None:
    words = arguments.words
    named = list(takewhile(choosing.is_id, words))
    if not named and not arguments.has("constraint", "owner", "jobids"):
        named = words[:1]  # a user
    edits = _edits(words[len(named) :])
    ids = " ".join(arguments.all("jobids")).replace(",", " ").split()
    choice = Choice.read(arguments, [*named, *ids] or arguments.all("owner"))
    if not (choice.names_any or choice.constraints):
        raise Misuse("You did not specify any jobs")
    if named or ids:
        choice.constraints += [f"Owner == {literal(name)}" for name in arguments.all("owner")]
    with choosing.connect() as client:
        found = list(choice.runs(client, ["TotalSubmitProcs"]))
        targets = choosing.targets(found, whole=not (choice.jobs or choice.constraints))
        if not found:
            raise Failure(
                f'Failed to set attribute "{min(edits)}" {_where(choice)}\n'
                f"Queue transaction {_NOTHING_SET}"
            )
        try:
            for some in [] if arguments.has("dry-run") else targets:
                client.set_attributes(some, edits)
        except RoostError as error:
            if isinstance(error, Unreachable):
                raise
            raise Failure(f"{error}\nTransaction {_NOTHING_SET}") from None
    verb = "Can Set" if arguments.has("dry-run") else "Set"
    for name in sorted(edits, key=str.lower):
        say(f'{verb} attribute "{name}" for {sum(run.count for run in found)} matching jobs.')


def _edits(words: list[str]) -> dict[str, str]:
    """From `NAME VALUE` and `NAME=VALUE`."""
    edits, left = {}, iter(words)
    for word in left:
        found = _ASSIGNMENT.fullmatch(word)
        name, value = (found[1], found[2]) if found else (word, next(left, None))
        if value is None:
            raise Misuse(f"condor_qedit : expression required after attribute {name}")
        try:
            parse(value)
        except ParseError:
            message = f"Update aborted, illegal value for : {name}\nTransaction {_NOTHING_SET}"
            raise Failure(message) from None
        edits[name] = value
    if not edits:
        raise Misuse("condor_qedit : Error - no attributes specified.")
    return edits


def _where(choice: Choice) -> str:
    if choice.jobs and not (choice.batches or choice.constraints):
        return "for job {}.{}.".format(*choice.jobs[0])
    named = [f"ClusterId == {batch} " for batch in choice.batches]
    named += [f"Owner == {literal(owner)}" for owner in choice.owners]
    return f"by constraint: ( ({choosing.all_of([*choice.constraints, '|| '.join(named)])}) )"


def _prio(arguments: Arguments) -> None:
    steps = [word for word in arguments.words if _STEP.fullmatch(word)]
    choice = Choice.read(arguments, [word for word in arguments.words if word not in steps])
    fixed = arguments.number("p", None)
    if fixed is None and not steps:
        raise Misuse("You must specify a new priority or priority adjustment.")
    if arguments.has("all"):
        choice = Choice()
    elif not choice.names_any:
        raise Misuse("You did not specify any jobs")
    missing = set(choice.jobs)
    with choosing.connect() as client:
        runs = choice.runs(client, ["JobPrio", "TotalSubmitProcs"])
        for batch, own in groupby(runs, attrgetter("batch")):
            by_priority: defaultdict[int, list[JobAds]] = defaultdict(list)
            for run in own:
                now = int(number(Ad.from_text(run.ad), "jobprio"))
                by_priority[now + int(steps[-1]) if fixed is None else fixed].append(run)
                missing -= {job for job in missing if job[0] == batch and job[1] in run.procs}
            whole = len(by_priority) == 1 and all(job[0] != batch for job in choice.jobs)
            for priority, alike in by_priority.items():
                for ids in choosing.targets(alike, whole):
                    client.set_attributes(ids, {"JobPrio": str(priority)})
    for job in sorted(missing):
        complain("Couldn't retrieve current priority for {}.{}.".format(*job))


QEDIT = Command(
    _qedit,
    "[options] {BATCH | BATCH.PROC... | USER} {NAME EXPR | NAME=EXPR}...",
    {
        **choosing.CONSTRAINT,
        "owner USER": "Only this user's jobs.",
        "jobids A,B": "These batches and jobs.",
        "dry-run": "Only count the jobs.",
        **ADDRESSING,
        **DEBUG,
        "forward": IGNORED,
    },
)
PRIO = Command(
    _prio,
    "{-p N | +N | -N} {BATCH | BATCH.PROC | USER | -a}...",
    {
        "p N": "The new priority. Higher runs first.",
        "a|ll": "All your jobs.",
        **ADDRESSING,
        **DEBUG,
    },
)
