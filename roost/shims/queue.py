"""condor_q."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from roost.ad_records import JobAds
from roost.client import Client

from . import choosing, job_tables, listing, tables
from .choosing import Choice
from .console import say, write, write_all
from .flags import ADDRESSING, DEBUG, IGNORED, Arguments, Command, Misuse
from .job_tables import HELD, IDLE, RUNNING

_STATES = {"hold": HELD, "run": RUNNING, "idle": IDLE}


def _run(arguments: Arguments) -> None:
    choice = Choice.read(arguments, [*arguments.words, *arguments.all("submitter")])
    choice.everyone = arguments.has("allusers", "global")
    states = [name for name in _STATES if arguments.has(name)]
    if len(states) > 1:
        raise Misuse(f"Error: -{states[0]} and -{states[1]} are incompatible")
    choice.constraints += [f"JobStatus == {_STATES[name]}" for name in states]
    asked, limit = listing.Listing(arguments), arguments.number("limit", 1)
    with choosing.connect() as client:
        if asked:
            runs = choice.runs(client, asked.attributes, page=limit)
            write_all(asked.pieces(choosing.each_job(runs, limit)))
        elif arguments.has("analyze", "better-analyze"):
            from . import analysis

            runs = _limited(choice.runs(client, ["clusterid"]), limit)
            analysis.analyse(client, runs, _banner(client), arguments.has("better-analyze"))
        else:
            _for_people(client, choice, arguments, "".join(states))
        choosing.settle(client)


def _banner(client: Client) -> str:
    address = urlsplit(client.url)
    return f"\n\n-- Schedd: {address.hostname} : <{address.netloc}?..."


def _for_people(client: Client, choice: Choice, arguments: Arguments, state: str) -> None:
    everybody = _states_by_owner(client)
    if arguments.has("global") and not everybody:
        say("All queues are empty")
        return
    say(f"{_banner(client)} @ {time.strftime('%m/%d/%y %H:%M:%S')}")
    limit, shown = arguments.number("limit", 1), Counter[int]()

    def runs(attributes: Iterable[str]) -> Iterator[JobAds]:
        for run in _limited(choice.runs(client, attributes, page=limit), limit):
            shown[int(run.ad["JobStatus"])] += run.count
            yield run

    layout = arguments.last("batch", "nobatch")
    if arguments.has("totals"):
        for _ in runs(["JobStatus"]):
            pass
    elif layout.name == "batch" if layout else not state:
        counts_done = not (choice.jobs or choice.constraints)
        write_all(job_tables.of_batches(runs(job_tables.BATCH_ATTRIBUTES), counts_done))
        say()
    else:
        time_flag = arguments.last(*job_tables.TIME_COLUMNS)
        view = job_tables.BY_STATE.get(state) or job_tables.of_jobs(
            time_flag.name if time_flag else "", arguments.has("dag")
        )
        table = tables.lines(view.columns, choosing.each_job(runs(view.attributes)))
        write_all(tables.fitted(table, arguments))
        if state in ("run", "idle"):
            return
        say()
    say(job_tables.totals("query", shown) + " ")
    if not (choice.names_any or choice.everyone):
        me = client.whoami()
        say(job_tables.totals(me, everybody.get(me, Counter())) + " ")
    write(job_tables.totals("all users", sum(everybody.values(), Counter[int]())) + "\n\n")


def _states_by_owner(client: Client) -> dict[str, Counter[int]]:
    found: dict[str, Counter[int]] = {}
    for run in client.job_ads(attributes=["JobStatus", "Owner"]):
        states = found.setdefault(run.ad["Owner"].strip('"'), Counter())
        states[int(run.ad["JobStatus"])] += run.count
    return found


def _limited(runs: Iterable[JobAds], limit: int | None) -> Iterator[JobAds]:
    for run in runs:
        if limit is not None:
            run.count = min(run.count, limit)
            limit -= run.count
        yield run
        if limit == 0:
            return


Q = Command(
    _run,
    "[options] [BATCH | BATCH.PROC | USER]...",
    {
        **choosing.CONSTRAINT,
        "al|lusers": "Everybody's jobs, as far as you may see them.",
        "g|lobal": "The same.",
        "s|ubmitter USER": "This user's jobs.",
        "ho|ld,held": "Held jobs, with their reasons.",
        "r|un,running": "Running jobs, with their machines.",
        "idle": "Idle jobs, with their requests.",
        "limit N": "At most N jobs.",
        "batch": "A line for each batch.",
        "nobatch": "A line for each job.",
        "dag": "With -nobatch: the names of a workflow's nodes.",
        "cputime": "With -nobatch: CPU time in place of run time.",
        "currentrun": "With -nobatch: the time of the current run alone.",
        "totals": "Only the totals.",
        "analyze:": "Why jobs do not run.",
        "better-analyze:": "The same, with the slots that each condition matches.",
        **tables.WIDE,
        **listing.FLAGS,
        **ADDRESSING,
        **DEBUG,
        "stream-results": IGNORED,
        "expert": IGNORED,
    },
    usage_on_stdout=True,
)
