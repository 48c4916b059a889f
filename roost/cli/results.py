"""wait, tail and fetch."""

import codecs
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NoReturn

import click

from roost.client import Client, WaitTimeout
from roost.follower.places import home, may_have_work
from roost.records import BatchDetail, SetAside

from . import output
from .progress import Bar, counts
from .shared import connect, json_option

_SOME_DID_NOT_COMPLETE = 1
_RESULT_MISSING = 2
_TIMED_OUT = 3
_MAX_NOTICES = 10
_OBSTACLES = {
    "shared": "is the name of more than one result",
    "changed": "has changed here since the batch was submitted",
    "outside": "would leave this folder",
    "blocked": "has a file or a folder in its way",
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@click.command()
@click.argument("batch")
@click.option(
    "--timeout", type=click.FloatRange(min=0), metavar="S", help="Give up after S seconds."
)
@json_option
def wait(batch: str, timeout: float | None, as_json: bool) -> None:
    """Wait until no job of a batch is idle or running.

    It exits 0 if all jobs completed, 1 if some did not, 2 if a followed batch lacks a result, and
    3 at the timeout. It outlasts a restart of the portal, and Ctrl-C leaves the jobs running.
    """
    if timeout is not None and math.isnan(timeout):
        raise click.BadParameter("it must be a number of seconds.", param_hint="--timeout")
    wait_and_exit(connect(), batch, timeout, output.json_value if as_json else tell)


def wait_and_exit(
    client: Client,
    batch: int | str,
    timeout: float | None,
    report: Callable[[BatchDetail], None] | None,
) -> NoReturn:
    try:
        with Bar() as bar:
            found = client.wait(batch, timeout, watch=bar.jobs if bar.is_visible else None)
        status = 0 if found.completed == found.total else _SOME_DID_NOT_COMPLETE
        # If the batch is followed, a script will now look for its files.
        is_behind = may_have_work(home()) and not client.following.catch_up(batch, timeout=timeout)
        if lacking := _undelivered(found):
            output.complain(lacking)
            status = status or _RESULT_MISSING
        elif is_behind:
            output.complain('Not all files are written yet. "roost follow" says why.', "warning")
    except WaitTimeout as error:
        output.notice(f"Timed out. {error}")
        found, status = error.batch, _TIMED_OUT
    if report:
        report(found)
    sys.exit(status)


def _undelivered(batch: BatchDetail) -> str:
    if not home().exists():
        return ""
    from roost.follower import undelivered

    return undelivered.of_batch(batch.batch, batch.created)


def tell(batch: BatchDetail) -> None:
    output.say(f"Batch {batch.batch}: {counts(batch)}.")
    for remark in batch.remarks:
        output.say(remark.message)
    if batch.has_failures:
        output.say(f'"roost failures {batch.batch}" and "roost q {batch.batch}" say why.')
    elif batch.held:
        output.say(f'"roost q {batch.batch}" says why.')


def tell_remarks(batch: BatchDetail) -> None:
    for remark in batch.remarks:
        output.complain(remark.message, "note")


@click.command()
@click.argument("job")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job has ended or is held.")
@click.option("--stderr", is_flag=True, help="Its standard error, not its standard output.")
@click.option(
    "-c", "--bytes", "last", type=click.IntRange(min=1), metavar="N", help="Only the last N bytes."
)
@click.option(
    "--attempt", type=click.IntRange(min=1), metavar="N", help="Attempt N, not the newest."
)
@json_option
def tail(
    job: str, follow: bool, stderr: bool, last: int | None, attempt: int | None, as_json: bool
) -> None:
    """Print a job's output, while it runs or after it has ended.

    With -f it waits for the job to start, and follows it through its retries. A pipe or a file
    gets the exact bytes; on a terminal, control characters are spelled out.
    """
    pieces = connect().tail(job, follow=follow, stderr=stderr, last=last, attempt=attempt)
    if as_json:
        output.json_value({"job": job, "text": b"".join(pieces).decode(errors="replace")})
    elif sys.stdout.isatty():
        _show(pieces)
    else:
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()


def _show(pieces: Iterable[bytes]) -> None:
    for text in codecs.iterdecode(pieces, "utf-8", "replace"):
        # A carriage return is kept, so that a job's own progress bar redraws its line.
        lines = _COLOUR.sub("", text).split("\r")
        click.echo("\r".join(map(output.inert, lines)), nl=False)


@click.command()
@click.argument("batch")
@click.option(
    "--to", default=".", metavar="DIR", help="Where to put them. [default: the current folder]"
)
@click.option("--logs", is_flag=True, help="Also output for which the description names no file.")
@json_option
def fetch(batch: str, to: str, logs: bool, as_json: bool) -> None:
    """Download the results of a batch, or of one job.

    They are laid out as HTCondor would lay them out in the job folder. A result of job 7.3 goes
    to DIR/7.3/ instead where jobs share its name, where it would overwrite a file changed since
    submit, or where it would leave DIR for a place that was not recorded at submit.

    Fetching again brings only what is new.
    """
    with Bar() as bar:
        fetched = connect().fetch(batch, to, logs=logs, progress=bar.transfer)
    _explain(fetched.set_aside)
    if fetched.unfinished:
        output.notice(
            f"{output.counted(fetched.unfinished, 'job has', 'jobs have')} yet to finish."
        )
    if as_json:
        output.json_value(fetched)
    elif fetched.files:
        files = f"{output.counted(fetched.files, 'file')} ({output.size(fetched.bytes)})"
        there = fetched.files - fetched.written
        already = f" {there:,} did not need downloading." if there else ""
        output.say(f"Fetched {files} to {fetched.directory}.{already}")
    else:
        hint = "" if logs else " --logs fetches what the jobs printed."
        output.say(f"There are no result files.{hint}")


def _explain(set_aside: Iterable[SetAside]) -> None:
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for each in set_aside:
        groups[each.why, each.name].append(each.path)
    for (why, name), paths in list(groups.items())[:_MAX_NOTICES]:
        kept = f"the job's is {paths[0]}"
        if len(paths) > 1:
            kept = f"all {len(paths):,} are kept, from {paths[0]} to {paths[-1]}"
        output.complain(output.one_line(f'"{name}" {_OBSTACLES[why]}, so {kept}'), "note")
    if len(groups) > _MAX_NOTICES:
        more = output.counted(len(groups) - _MAX_NOTICES, "more name")
        output.complain(f"{more} went to the jobs' own folders. --json lists them.", "note")
