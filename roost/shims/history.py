"""condor_history."""

from collections.abc import Iterator
from itertools import islice, takewhile

from roost.classad import Ad, Expr, literal
from roost.client import Client
from roost.client.calls.ads import Place
from roost.userlog.reading import LogReader

from . import choosing, job_tables, listing, tables
from .choosing import Choice
from .console import Failure, write_all
from .flags import ADDRESSING, DEBUG, IGNORED, Arguments, Command


def _run(arguments: Arguments) -> None:
    choice, asked = Choice.read(arguments), listing.Listing(arguments)
    choice.everyone = True
    if log := arguments.text("userlog"):
        batches = sorted({event.batch for event in LogReader(log).read()})
        choice.constraints.append(f"member(ClusterId, {literal([*batches])})")
        if not choice.names_any:
            choice.batches = batches or [0]
    limit = max(0, arguments.number("limit", None) or 0) or None
    with choosing.connect() as client:
        attributes = asked.attributes if asked else list(job_tables.HISTORY.attributes)
        jobs = islice(_jobs(client, choice, attributes, arguments, limit), limit)
        if asked:
            write_all(asked.pieces(jobs, always_enclosed=True))
        else:
            write_all(tables.fitted(tables.lines(job_tables.HISTORY.columns, jobs), arguments))
        choosing.settle(client)


def _jobs(
    client: Client, choice: Choice, attributes: list[str], arguments: Arguments, limit: int | None
) -> Iterator[Ad]:
    order = arguments.last("forwards", "backwards")
    forwards = bool(order and order.name == "forwards")
    stop, most = _stop(arguments), arguments.number("scanlimit") or None
    if stop and forwards:
        raise Failure("Error: Argument -forwards cannot be combined with -since.")
    place: Place = "oldest history" if forwards else "history"
    if not (stop or most):
        return choosing.each_job(choice.runs(client, attributes, place, limit))
    # Jobs that are not chosen also end the search, so the choice is made here.
    wanted, stop = listing.expression(_as_constraint(choice)), stop or listing.expression("false")
    needed = listing.reads(wanted, stop)
    attributes = [*attributes, *needed] if attributes and needed is not None else []
    scanned = choosing.each_job(client.job_ads(attributes=attributes, place=place, page=500), most)
    return filter(wanted.holds, takewhile(lambda ad: not stop.holds(ad), scanned))


def _stop(arguments: Arguments) -> Expr | None:
    """What is true of the first job that is too old."""
    if (moment := arguments.number("completedsince")) is not None:
        return listing.expression(f"CompletionDate > 0 && CompletionDate <= {moment}")
    if not (since := arguments.text("since")):
        return None
    if choosing.is_id(since):
        since = _as_constraint(Choice.read(Arguments([], [since])))
    return listing.expression(since)


def _as_constraint(choice: Choice) -> str:
    named = [
        *(f"ClusterId == {batch}" for batch in choice.batches),
        *(f"ClusterId == {batch} && ProcId == {proc}" for batch, proc in choice.jobs),
        *(f"Owner == {literal(owner)}" for owner in choice.owners),
    ]
    return choosing.all_of([" || ".join(named), *choice.constraints]) or "true"


HISTORY = Command(
    _run,
    "[options] [BATCH | BATCH.PROC | USER]...",
    {
        **choosing.CONSTRAINT,
        "limit,match N": "At most N jobs.",
        "backwards": "The latest first, as without it.",
        "forwards": "The oldest first.",
        "since ID|EXPR": "Stop at this job, or at the first for which this is true.",
        "completedsince TIME": "Stop at the first job that completed before this Unix time.",
        "scanlimit N": "Look at no more than N jobs.",
        "userlog FILE": "Only the batches in this user log.",
        **tables.WIDE,
        **listing.FLAGS,
        **ADDRESSING,
        **DEBUG,
        "local": IGNORED,
        "stream-results": IGNORED,
    },
    usage_on_stdout=True,
)
