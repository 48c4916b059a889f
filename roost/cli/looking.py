"""q, why and status."""

import json
import shlex
from collections.abc import Iterable
from typing import cast

import click

from roost.records import STATES, BatchRow, JobDetail, JobRow, JobState, MachineRow, QueueRow

from . import output, results
from .progress import time_left
from .shared import connect, json_option

_NAME_WIDTH = 32


@click.command()
@click.argument("id", required=False, metavar="[BATCH | JOB]")
@click.option("-a", "--all", "finished", is_flag=True, help="Finished batches too.")
@click.option("--owner", default="", metavar="USER", help="Only this user's batches.")
@click.option("--name", default="", metavar="NAME", help="Each batch that was given this name.")
@click.option(
    "--state",
    "states",
    type=click.Choice(STATES, case_sensitive=False),
    multiple=True,
    help="Only jobs in this state, or batches that have one.",
)
@click.option("-l", "--long", "with_ad", is_flag=True, help="A job's ClassAd too.")
@json_option
def q(
    id: str | None,
    finished: bool,
    owner: str,
    name: str,
    states: tuple[str, ...],
    with_ad: bool,
    as_json: bool,
) -> None:
    """Show the queue, a batch's jobs, or one job's history.

    You see your own batches, and an admin sees everyone's. In the table, an owner's batches of
    one chosen name share a row.
    """
    client = connect()
    if with_ad and "." not in (id or ""):
        raise click.UsageError("--long needs a job, such as 7.0.")
    if id is None:
        listing = client.batches if as_json or name else client.queue
        rows = listing(all=finished, owner=owner, name=name)
        wanted = [row for row in rows if not states or any(getattr(row, each) for each in states)]
        output.json_value(wanted) if as_json else _batches(wanted, finished)
    elif "." in id:
        job = client.job(id)
        output.json_value([job]) if as_json else _history(job, with_ad)
    else:
        jobs = list(client.jobs(id, *cast(tuple[JobState, ...], states)))
        output.json_value(jobs) if as_json else _jobs(jobs)
        if not as_json:
            results.tell_remarks(detail := client.batch(id))
            if estimate := time_left(detail.seconds_left):
                output.notice(estimate)


def _batches(rows: list[BatchRow], finished: bool) -> None:
    if not rows:
        hint = '"roost submit FILE" queues one.' if finished else "--all adds the finished ones."
        output.say(f"No {'' if finished else 'unfinished '}batches. {hint}")
        return
    several_owners = len({row.owner for row in rows}) > 1
    output.table(
        ("BATCH", "OWNER", "NAME", "TRIAL", "TOTAL", *(state.upper() for state in STATES), "WHY"),
        (
            (
                _batch_label(row),
                row.owner if several_owners else None,
                output.cut(row.name, _NAME_WIDTH),
                row.trial,
                row.total,
                *(getattr(row, state) or None for state in STATES),
                _gist(row.reason),
            )
            for row in rows
        ),
    )


def _batch_label(row: BatchRow) -> str:
    if isinstance(row, QueueRow) and row.batches > 1:
        return f"{row.batch}..{row.latest} ({row.batches:,})"
    return str(row.batch)


def _jobs(jobs: list[JobRow]) -> None:
    if not jobs:
        output.say("No job is in that state.")
        return
    output.table(
        ("JOB", "STATE", "EXIT", "MACHINE", "ATTEMPTS", "TIME", "MEMORY", "WHY"),
        (
            (
                *(job.job, job.state, _exit(job.exit_code, job.signal), job.machine, job.attempts),
                *_usage(job.run_seconds, job.peak_memory_kb),
                _gist(job.reason),
            )
            if job.attempts
            else (job.job, job.state, "", "", "", "", "", _gist(job.reason))
            for job in jobs
        ),
    )


def _gist(reason: str) -> str:
    """Its first line and, where it goes on to quote a log, the last."""
    if "\n" not in reason:
        return reason
    first, *_, last = reason.split("\n")
    return f"{first} {last}"


def _exit(code: int | None, signal: int | None) -> str:
    return f"signal {signal}" if signal else "" if code is None else str(code)


def _usage(seconds: float | None, memory_kb: int | None) -> tuple[str, str]:
    time = output.duration(seconds) if seconds else ""
    return time, output.size(1024 * memory_kb) if memory_kb else ""


def _history(job: JobDetail, with_ad: bool) -> None:
    output.say(f"Job {job.job}: {job.state}. {job.reason}".strip())
    output.say(
        output.one_line(f"Command: {shlex.join([job.command.executable, *job.command.arguments])}")
    )
    if job.tries:
        output.say("")
        output.table(
            ("ATTEMPT", "MACHINE", "STATE", "EXIT", "TIME", "MEMORY", "NOTES"),
            (
                (
                    *(each.number, f"{each.slot_name}@{each.machine}", each.outcome or each.state),
                    _exit(each.exit_code, each.signal),
                    *_usage(each.run_seconds, each.peak_memory_kb),
                    " ".join([each.message, *(each.notices or [])]).strip(),
                )
                for each in job.tries
            ),
        )
    output.say("")
    output.table(
        ("TIME", "EVENT", "BY", "WHY"),
        (
            (f"{each.at.astimezone():%Y-%m-%d %H:%M:%S}", each.kind, each.actor, each.message)
            for each in job.events
        ),
    )
    if with_ad:
        output.say("")
        _ad(job.ad.items())


def _ad(attributes: Iterable[tuple[str, str]]) -> None:
    for name, text in sorted(attributes, key=lambda pair: pair[0].lower()):
        output.say(output.one_line(f"{name} = {text}"))


@click.command()
@click.argument("job")
@json_option
def why(job: str, as_json: bool) -> None:
    """Say why a job waits, is held or failed, and what would help.

    For a batch, it explains the first such job.
    """
    found = connect().why(job)
    if as_json:
        output.json_value(found)
        return
    output.say(found.message)
    if found.clauses:
        output.say("")
        output.table(
            ("MACHINES RULED OUT", "BY"), ((each.removes, each.text) for each in found.clauses)
        )
    for fix in found.fixes:
        changes = shlex.join(f"{name}={value}" for name, value in fix.settings.items())
        output.say(f"\n{fix.label}\n  roost edit {job} {changes}")


@click.command()
@click.argument("names", nargs=-1, metavar="[MACHINE]...")
@click.option(
    "-c",
    "--constraint",
    default="",
    metavar="EXPR",
    help="Only machines for which a ClassAd expression holds, such as 'Memory > 8000'.",
)
@click.option("-l", "--long", "with_ad", is_flag=True, help="Each machine's attributes.")
@json_option
def status(names: tuple[str, ...], constraint: str, with_ad: bool, as_json: bool) -> None:
    """Show the machines, and how much of each is in use."""
    wanted = {name.lower() for name in names}
    found = connect().machines(constraint)
    machines = [each for each in found if not wanted or each.name.lower() in wanted]
    if as_json:
        output.json_value(machines)
    elif not machines:
        hint = 'There are no machines. "roost-agent run" adds one.'
        output.say("No machine matches." if names or constraint else hint)
    elif with_ad:
        for machine in machines:
            _ad((name, json.dumps(value, ensure_ascii=False)) for name, value in machine.ad.items())
            output.say("")
    else:
        headings = ("NAME", "STATE", "SYSTEM", "JOBS", "CORES", "MEMORY", "LOAD", "GROUP", "WHY")
        output.table(headings, map(_machine, machines))


def _machine(machine: MachineRow) -> tuple[str | int | None, ...]:
    system = " ".join(str(machine.ad[name]) for name in ("OpSys", "Arch") if name in machine.ad)
    load = machine.ad.get("LoadAvg")
    barred = output.counted(machine.bars, "batch", "batches")
    memory = (output.size(2**20 * each) for each in (machine.used_memory_mb, machine.memory_mb))
    return (
        *(machine.name, machine.state, system, machine.jobs),
        f"{machine.used_cpus} of {machine.cpus}",
        " of ".join(memory),
        f"{load:.1f}" if isinstance(load, int | float) else None,
        machine.group,
        machine.note or (f"It is barred from {barred}." if machine.bars else ""),
    )
