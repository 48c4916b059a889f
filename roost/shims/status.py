"""condor_status."""

import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import urlsplit

from roost.classad import Ad, Expr, literal
from roost.client import Client
from roost.condor_version import VERSION

from . import choosing, listing, slot_tables, tables
from .console import Failure, write_all
from .flags import DEBUG, IGNORED, Arguments, Command
from .job_tables import HELD, IDLE, RUNNING

_FILTERS = {
    "avail": 'State == "Unclaimed" && Cpus > 0',
    "claimed": 'State == "Claimed"',
    "gpus": "TotalGPUs > 0 && GPUs > 0 || PartitionableSlot =?= true && TotalSlotGPUs > 0",
    "compact": "DynamicSlot =!= true",
}
_COUNTED = {"Running": RUNNING, "Idle": IDLE, "Held": HELD}


def _run(arguments: Arguments) -> None:
    asked, limit = listing.Listing(arguments, of_jobs=False), arguments.number("limit", 1)
    constraints = arguments.all("constraint")
    tests = [listing.expression(text, "invalid constraint: ") for text in constraints]
    keys = [listing.expression(text) for text in arguments.all("sort") if text != "no"]
    view = arguments.last(*slot_tables.VIEWS)
    name = view.name if view else "slots"
    with choosing.connect() as client:
        if name in ("schedd", "submitters"):
            ads = [ad for ad in _queues(client, name) if all(test.holds(ad) for test in tests)]
        else:
            wanted = asked.attributes if asked else list(slot_tables.ATTRIBUTES)
            for_sorting = listing.reads(*keys)
            names = [*wanted, *for_sorting, "Name"] if wanted and for_sorting is not None else []
            ads = _slots(client, arguments, names)
    ads = sorted(ads, key=lambda ad: _order(ad, keys))[:limit]
    if asked:
        write_all(asked.pieces(ads))
    elif ads:
        write_all(slot_tables.lines(name, ads, only_totals=arguments.has("total")))


def _slots(client: Client, arguments: Arguments, attributes: list[str]) -> list[Ad]:
    hosts = [*arguments.words, *arguments.all("direct")]
    named = [f"Name == {literal(host)} || Machine == {literal(host)}" for host in hosts]
    for host, clause in zip(hosts, named, strict=True):
        if "@" not in host and not any(client.slot_ads(clause, ["Name"])):
            raise Failure(f"condor_status: unknown host {host}")
    filters = [clause for flag, clause in _FILTERS.items() if arguments.has(flag)]
    constraint = choosing.all_of([" || ".join(named), *filters, *arguments.all("constraint")])
    return [Ad.from_text(ad) for ad in client.slot_ads(constraint, attributes)]


def _queues(client: Client, view: str) -> Iterator[Ad]:
    """The portal as HTCondor's one schedd, or the users who have jobs in it."""
    host = urlsplit(client.url).hostname or ""
    is_schedd = view == "schedd"
    counts: dict[str, Counter[int]] = {host: Counter()} if is_schedd else {}
    for run in client.job_ads(attributes=["Owner", "JobStatus"]):
        name = host if is_schedd else run.ad["Owner"].strip('"')
        counts.setdefault(name, Counter())[int(run.ad["JobStatus"])] += run.count
    for name, states in counts.items():
        ad = Ad({"Name": name, "Machine": host, "ScheddName": host, "CondorVersion": VERSION})
        ad["MyType"] = "Scheduler" if is_schedd else "Submitter"
        for word, state in _COUNTED.items():
            ad[f"{'Total' * is_schedd}{word}Jobs"] = states[state]
        yield ad


def _order(ad: Ad, keys: list[Expr]) -> list[object]:
    """By the keys, then by machine and slot, with the numbers in names taken as numbers."""
    values = [key.evaluate(ad) for key in keys]
    slot, _, machine = tables.string(ad, "name").lower().rpartition("@")
    return [
        *((0, each) if isinstance(each, int | float) else (1, str(each)) for each in values),
        *(re.sub(r"\d+", lambda found: found[0].zfill(20), name) for name in (machine, slot)),
    ]


STATUS = Command(
    _run,
    "[options] [MACHINE | SLOT@MACHINE]...",
    {
        "con|straint EXPR": "Only slots for which this is true.",
        "avail,available": "Slots with room.",
        "claimed,run": "Slots that run a job, with its user.",
        "gpus": "Slots with GPUs.",
        "compact": "A line for each machine.",
        "state": "How long each slot has been in its state.",
        "server": "Memory and disk.",
        "slot,startd": "Slots, as without it.",
        "schedd": "The portal's queue.",
        "submitters": "The users with jobs, as far as you may see them.",
        "direct MACHINE": "Only this machine.",
        "t|otal,totals": "Only the totals.",
        "sort EXPR": "Order by this.",
        "limit N": "At most N slots.",
        **listing.FLAGS,
        "wide:": "Accepted: lines are never cut.",
        "pool HOST": IGNORED,
        **DEBUG,
        "expert": IGNORED,
    },
)
