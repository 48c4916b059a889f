"""failures, fix, resubmit and reproduce."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence

import click

from roost.failure_records import FailureGroup

from . import output, results
from .progress import Bar
from .shared import connect, json_option, settings
from .submitting import report, wait_option

_GROUPS_SHOWN = 20
_LOG_LINES = 8
_changes = click.argument("changes", nargs=-1, metavar="[FILE | NAME=VALUE]...")
_cause = click.option(
    "--cause", default="", metavar="ID", help='One group, by its ID in "roost failures".'
)


@click.command()
@click.argument("batch")
@_cause
@json_option
def failures(batch: str, cause: str, as_json: bool) -> None:
    """Group a batch's failures by cause, the commonest first.

    It covers failed jobs, and those held for a fault. With --cause it lists that group's jobs.
    """
    client = connect()
    if cause:
        jobs = list(client.failed_jobs(batch, cause))
        output.json_value(jobs) if as_json else output.say("\n".join(jobs))
        return
    groups, detail = client.failures(batch), client.batch(batch)
    results.tell_remarks(detail)
    if as_json:
        output.json_value(groups)
        return
    if not groups:
        output.say(f"No job of batch {detail.batch} has failed, or is held for a fault.")
    rest = " --rest" if any(each.held for each in detail.remarks) else ""
    for group in groups[:_GROUPS_SHOWN]:
        _group(group)
        if group.reason_code:
            changes = " ".join(map("=".join, group.suggestion.items())) or "MENDED_FILE"
            output.say(f"  Fix:      roost fix {detail.batch} --cause {group.id}{rest} {changes}")
        output.say("")
    if more := groups[_GROUPS_SHOWN:]:
        rarer = output.counted(sum(each.jobs for each in more), "more job has", "more jobs have")
        output.say(f"{rarer} rarer causes. --json lists them.")


def _group(group: FailureGroup) -> None:
    title = f"{output.counted(group.jobs, 'job')} {group.state}: {output.inert(group.head)}"
    click.echo(click.style(title, bold=True))
    for line in group.quoted:
        output.say(f"  {line}")
    good = group.compared_completed
    for trait in group.parameters:
        others = f", and {trait.completed:,} of {good:,} completed" if good else ""
        told = f"{trait.wording} ({trait.jobs:,} of {group.compared:,}{others})"
        output.say(f"  Common:   {output.one_line(told)}")
    if group.machines:
        shares = (
            f"{each.name} {each.jobs:,} ({each.completed:,} completed)" for each in group.machines
        )
        output.say(f"  Machines: {', '.join(shares)}")
    said = group.told if group.held else ""
    output.say(f"  Sample:   job {group.sample}{'. ' * bool(said)}{said}")
    for line in group.log.splitlines()[-_LOG_LINES:]:
        output.say(f"    | {line}")


def _split(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    files = [word for word in words if "=" not in word or os.path.lexists(word)]
    return settings(tuple(word for word in words if word not in files)), files


@click.command()
@click.argument("id", metavar="BATCH | JOB")
@_changes
@_cause
@click.option("--rest", is_flag=True, help="Also jobs yet to run, as those that a trial has held.")
@wait_option
@json_option
def fix(
    id: str, changes: tuple[str, ...], cause: str, rest: bool, wait: bool, as_json: bool
) -> None:
    """Mend what made jobs fail, and run only those again.

    Each FILE replaces the batch's file of that path; the description's own file replaces the
    description. Each NAME=VALUE sets a request, a command, a macro or a queue variable. Earlier
    attempts are kept.

    \b
      roost fix 7 --cause 3fa9c1e2 sweep.py
      roost fix 7 request_memory=4GB
    """
    client, (named, files) = connect(), _split(changes)
    with Bar() as bar:
        fixed = client.fix(id, named, files=files, cause=cause, rest=rest, progress=bar.transfer)
    output.findings(fixed.findings)
    if as_json:
        output.json_value(fixed)
    else:
        released = f" Released {output.counted(fixed.released, 'job')}." if fixed.released else ""
        output.say(f"Requeued {output.counted(fixed.rerun, 'job')}.{released}")
    if wait:
        results.wait_and_exit(client, id.partition(".")[0], None, None if as_json else results.tell)


@click.command()
@click.argument("batch")
@_changes
@click.option("--name", default="", metavar="NAME", help="Name the new batch.")
@wait_option
@json_option
def resubmit(batch: str, changes: tuple[str, ...], name: str, wait: bool, as_json: bool) -> None:
    """Submit a batch again, with changes and no new upload.

    Each NAME=VALUE wins over the description's own line. Only a FILE that you name is uploaded,
    in place of the batch's file of that path.

    \b
      roost resubmit 7 alpha=0.7 request_memory=4GB
    """
    client, (named, files) = connect(), _split(changes)
    with Bar() as bar:
        submitted = client.resubmit(batch, named, files=files, name=name, progress=bar.transfer)
    report(client, submitted, wait, as_json)


@click.command()
@click.argument("job")
@click.option("--to", metavar="DIR", help="A new or empty folder. [default: job-7.3]")
@click.option(
    "--attempt", type=click.IntRange(min=1), metavar="N", help="Attempt N, not the newest."
)
@click.option("--run", is_flag=True, help="Then run it, and exit as it does.")
@json_option
def reproduce(job: str, to: str | None, attempt: int | None, run: bool, as_json: bool) -> None:
    """Download an attempt's exact inputs and command, to run it here.

    DIR gets sandbox/ with the inputs, attempt.json with the command line and the environment,
    and run.py, which runs it on Linux or Windows.
    """
    with Bar() as bar:
        found = connect().reproduce(job, to, attempt=attempt, progress=bar.transfer)
    for note in found.notes:
        output.complain(note, "note")
    if as_json:
        output.json_value(found)
    else:
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        files = output.counted(found.files, "input file")
        told = f"Job {found.job} is in {found.directory}, with {files}."
        output.notice(told) if run else output.say(f"{told} Run it with:\n  {join(found.command)}")
    if run:
        sys.exit(subprocess.call(found.command, stdout=sys.stderr if as_json else None))
