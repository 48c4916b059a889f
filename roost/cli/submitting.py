"""submit and check."""

import os
import shlex
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from roost.client import Client
from roost.records import Submitted

from . import output, results
from .progress import Bar
from .shared import connect, json_option, settings

if TYPE_CHECKING:
    from roost.submit.source import WorkflowOptions

_REFUSED = 2
_SUBMITTED = "Submitted {} as batch {}."


def _description(words: Sequence[str]) -> dict[str, Any]:
    """The client's arguments. As for condor_submit, NAME=VALUE may also come before FILE."""
    files = [word for word in words if "=" not in word] or [
        w for w in words[:1] if os.path.isfile(w)
    ]
    overrides = [word for word in words if word not in files]
    settings((*files[1:], *overrides))
    if files and files != ["-"]:
        return {"file": files[0], "overrides": overrides}
    if not files and sys.stdin.isatty():
        raise click.UsageError("Name a description, such as job.sub, or pipe one in.")
    from roost.client.describing import MAX_FILE_BYTES

    text = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    if not text.strip():
        raise click.UsageError("Standard input is empty. Name a description, such as job.sub.")
    return {"text": text, "overrides": overrides}


_words: Callable[..., Any] = click.argument("words", nargs=-1, metavar="FILE [NAME=VALUE]...")
wait_option = click.option("--wait", is_flag=True, help='Then wait, and exit as "roost wait" does.')


@click.command()
@_words
@click.option("--name", default="", metavar="NAME", help="Name the batch, as batch_name does.")
@wait_option
@click.option("--follow", is_flag=True, help="Have outputs and the user log appear in this folder.")
@click.option(
    "--trial",
    type=click.IntRange(min=1),
    metavar="N",
    help="Run the first N jobs alone. The rest start, sized from those, only if they complete.",
)
@click.option(
    "--max-failures",
    type=click.IntRange(min=1),
    metavar="N",
    help="Hold the waiting jobs once N have failed.",
)
@click.option(
    "--max-jobs",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Let at most N of a workflow's nodes run at once.",
)
@click.option(
    "--resume",
    type=click.IntRange(min=1),
    metavar="BATCH",
    help="Run what is left of that workflow, from the files as they are now.",
)
@click.option("--dry-run", is_flag=True, help="Only list the jobs. Needs no portal.")
@click.option("--key", default="", metavar="KEY", help="A repeat with this key queues nothing new.")
@json_option
def submit(
    words: tuple[str, ...],
    name: str,
    wait: bool,
    follow: bool,
    trial: int | None,
    max_failures: int | None,
    max_jobs: int | None,
    resume: int | None,
    dry_run: bool,
    key: str,
    as_json: bool,
) -> None:
    """Upload what a description names, and queue its jobs.

    FILE is in HTCondor's submit language; "-" reads standard input. Paths in it are relative to
    the current folder. Each NAME=VALUE is read as if it were one of its first lines.
    A FILE that ends in .dag is a workflow in DAGMan's language.

    \b
      roost submit job.sub
      roost submit job.sub size=large --name sweep --wait
    """
    client, description = connect(), _description(words)
    if dry_run:
        _dry_run(client, description, as_json)
        return
    with Bar() as bar:
        submitted = client.submit(
            **description,
            name=name,
            key=key,
            trial=trial,
            max_failures=max_failures,
            follow=follow,
            workflow=_workflow_options(description, max_jobs),
            resume=resume,
            progress=bar.transfer,
        )
    report(client, submitted, wait, as_json, "Queued {} of batch {}." if resume else _SUBMITTED)


def _workflow_options(
    description: dict[str, Any], max_jobs: int | None
) -> "WorkflowOptions | None":
    if max_jobs is None:
        return None
    if not description.get("file", "").lower().endswith(".dag"):
        raise click.UsageError('--max-jobs is for a .dag file. A description has "max_running".')
    from roost.submit.source import WorkflowOptions

    return WorkflowOptions(max_jobs=max_jobs)


def report(
    client: Client, submitted: Submitted, wait: bool, as_json: bool, told: str = _SUBMITTED
) -> None:
    output.findings(submitted.findings)
    if as_json:
        output.json_value({"batch": submitted.batch, "jobs": submitted.jobs})
    else:
        output.say(told.format(output.counted(submitted.jobs, "job"), submitted.batch))
    if wait:
        results.wait_and_exit(client, submitted.batch, None, None if as_json else results.tell)


def _dry_run(client: Client, description: dict[str, Any], as_json: bool) -> None:
    jobs = client.dry_run(**description)
    if as_json:
        output.json_value({"jobs": jobs})
    elif jobs:
        output.table(
            ("JOB", "FOLDER", "COMMAND"),
            (
                (
                    f"1.{job['proc']}",
                    job.get("initialdir"),
                    shlex.join([job["executable"], *job["arguments"]]),
                )
                for job in jobs
            ),
        )
    else:
        output.say("It queues no job.")


@click.command()
@_words
@json_option
def check(words: tuple[str, ...], as_json: bool) -> None:
    """Find a description's mistakes, and count the machines that fit.

    It uploads and queues nothing. It exits 2 if submit would refuse the description.
    """
    checked = connect().check(**_description(words))
    if as_json:
        output.json_value(checked)
        output.findings(each for each in checked.findings if each.level == "error")
    else:
        output.findings(checked.findings)
        if checked.ok:
            fit, total = checked.machines.fit, output.counted(checked.machines.total, "machine")
            output.say(
                f"It makes {output.counted(checked.jobs, 'job')}. {fit:,} of {total} can run it."
            )
            for job in checked.preview:
                output.say(
                    f"  {job.proc}: {output.one_line(shlex.join([job.executable, *job.arguments]))}"
                )
    if not checked.ok:
        sys.exit(_REFUSED)
