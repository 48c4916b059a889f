"""table, plot, stats, files, gather and grep."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from roost.answer_records import Preview, Spread, Table, Value
from roost.client import RoostError

from . import output
from .progress import Bar, counts, time_left
from .shared import connect, json_option

if TYPE_CHECKING:
    from roost.client.answers import Answers

_NOTHING_FOUND = 1
_BAR_WIDTH = 40
_where = click.option(
    "--where", default="", metavar="FILTER", help='As "loss < 0.5 and state = completed".'
)


def _answers(batch: str, bar: Bar) -> "Answers":
    return connect().answers(batch, progress=partial(bar.counting, "Reading the jobs"))


def _saved(path: str, as_json: bool) -> None:
    output.json_value({"file": path}) if as_json else output.say(f"Saved {path}.")


@click.command()
@click.argument("batch")
@click.option(
    "--from",
    "sources",
    multiple=True,
    metavar="FILE",
    help="From now on, read values from this file of each job: stdout, or a path that may hold * "
    "and $(name).",
)
@click.option("--auto", is_flag=True, help="Let the portal choose those files again.")
@_where
@click.option("--sort", default="", metavar="[-]COLUMN", help='After "-", highest first.')
@click.option("-c", "--column", "columns", multiple=True, metavar="NAME", help="Only this column.")
@click.option("-n", "--limit", type=click.IntRange(min=0), metavar="N", help="The first N rows.")
@click.option(
    "-o", "--output", "to", metavar="FILE", help="Save all rows as FILE.csv or FILE.xlsx."
)
@json_option
def table(
    batch: str,
    sources: tuple[str, ...],
    auto: bool,
    where: str,
    sort: str,
    columns: tuple[str, ...],
    limit: int | None,
    to: str | None,
    as_json: bool,
) -> None:
    """Show each job's parameters and the values in its outputs.

    Values come from JSON, CSV or name=value lines. Without --from, the portal picks the files by
    looking at the first results.
    """
    if (auto and sources) or (to and limit is not None):
        pair = "--auto and --from" if auto and sources else "--limit and --output"
        raise click.UsageError(f"{pair} do not go together.")
    with Bar() as bar:
        answers = _answers(batch, bar)
        if sources or auto:
            answers.choose_sources(sources or None)
        if to:
            answers.export(to, where=where, sort=sort, columns=columns)
        else:
            found = answers.table(where=where, sort=sort, columns=columns, limit=limit)
    if to:
        _saved(to, as_json)
    elif as_json:
        output.json_value(found)
    else:
        _print_table(found, every_column=bool(columns))
        unused = [
            each for each in answers.sources().suggestions if each.source not in found.sources
        ]
        if found.sources:
            output.notice(f"Values are from {', '.join(found.sources)}.")
        for each in unused:
            output.notice(f"--from '{each.source}' gives {output.cut(', '.join(each.names), 60)}.")


def _print_table(found: Table, every_column: bool) -> None:
    if not found.rows:
        output.say("No rows.")
        return
    shown = [n for n, each in enumerate(found.columns) if every_column or each.name != "process"]
    output.table(
        [*(output.one_line(found.columns[n].name) for n in shown), "WHY"],
        (
            [*(_text(row.values[n]) for n in shown), " ".join(dict.fromkeys(row.gaps.values()))]
            for row in found.rows
        ),
    )


def _text(value: Value) -> str:
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


@click.command()
@click.argument("batch")
@click.argument("x")
@click.argument("y")
@click.option("-o", "--output", "to", default="plot.svg", metavar="FILE", show_default=True)
@_where
@click.option(
    "--color", "--colour", "colour", default="", metavar="COLUMN", help="One of up to 8 values."
)
@click.option("--log-x", is_flag=True, help="A logarithmic horizontal axis.")
@click.option("--log-y", is_flag=True, help="A logarithmic vertical axis.")
@json_option
def plot(
    batch: str,
    x: str,
    y: str,
    to: str,
    where: str,
    colour: str,
    log_x: bool,
    log_y: bool,
    as_json: bool,
) -> None:
    """Plot column Y of the table against column X, as SVG."""
    if not to.lower().endswith(".svg"):
        raise click.BadParameter("the name must end in .svg.", param_hint="--output")
    with Bar() as bar:
        _answers(batch, bar).plot(x, y, to, where=where, colour=colour, log_x=log_x, log_y=log_y)
    _saved(to, as_json)


@click.command()
@click.argument("batch")
@json_option
def stats(batch: str, as_json: bool) -> None:
    """Show a batch's time left, run times and memory."""
    with Bar() as bar:
        charts = _answers(batch, bar).charts()
    if as_json:
        output.json_value(charts)
        return
    found = connect().batch(batch)
    output.say(f"Batch {found.batch}: {counts(found)}. {time_left(charts.seconds_left)}".strip())
    if charts.run_seconds:
        _print_spread("Run time", charts.run_seconds, output.duration, "s")
    if charts.memory_mb:
        _print_spread("Peak memory", charts.memory_mb, lambda mb: output.size(mb * 2**20), "MB")
        output.say(charts.advice)


def _print_spread(title: str, spread: Spread, shown: Callable[[float], str], unit: str) -> None:
    output.say(
        f"\n{title}: median {shown(spread.median)}, 95% within {shown(spread.p95)}, "
        f"most {shown(spread.most)}."
    )
    tallest = max(each.jobs for each in spread.bins)
    for each in filter(lambda each: each.jobs, spread.bins):
        bar = "#" * max(1, each.jobs * _BAR_WIDTH // tallest)
        output.say(f"{each.low:>8g} to {f'{each.high:g} {unit}':<10} {each.jobs:>8,}  {bar}")


@click.command()
@click.argument("id", metavar="BATCH | JOB")
@click.argument("path", default="")
@click.option("--inputs", is_flag=True, help="The submitted folder, not the results.")
@json_option
def files(id: str, path: str, inputs: bool, as_json: bool) -> None:
    """List results or inputs, or show the start of one.

    PATH is one of a job's results; with --inputs, a file or a directory of the submitted folder.
    """
    client, (batch, _, proc) = connect(), id.partition(".")
    answers = client.answers(batch)
    if inputs:
        try:
            entries = list(answers.inputs(path))
        except RoostError as error:
            if error.code != "no_such_file":
                raise
            return _print_preview(answers.preview(path), as_json)
        rows = [
            (f"{each.path}/", "")
            if each.kind == "directory"
            else (each.path, output.size(each.size))
            for each in entries
        ]
        return output.json_value(entries) if as_json else _print_files(("FILE", "SIZE"), rows)
    if path:
        if not proc.isdecimal():
            raise click.UsageError(f"Name the job whose file to show, such as {batch}.0.")
        return _print_preview(answers.preview(path, int(proc)), as_json)
    found = list(client.results(id))
    lines = [(f"{batch}.{each.proc}", each.path, output.size(each.size)) for each in found]
    return output.json_value(found) if as_json else _print_files(("JOB", "FILE", "SIZE"), lines)


def _print_files(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    output.table(headings, rows) if rows else output.say("No files.")


def _print_preview(preview: Preview, as_json: bool) -> None:
    if as_json:
        output.json_value(preview)
    elif preview.kind in ("image", "binary"):
        what = "an image" if preview.kind == "image" else "a binary file"
        output.say(f"It is {what} of {output.size(preview.size)}. The portal's pages have it.")
    else:
        output.say(preview.text.replace("\r\n", "\n").removesuffix("\n"))
        if preview.cut:
            output.notice(f"That may be only the start of its {output.size(preview.size)}.")


@click.command()
@click.argument("batch")
@click.argument("file")
@click.option("-o", "--output", "to", metavar="ZIP", help="batch-7-files.zip by default.")
@json_option
def gather(batch: str, file: str, to: str | None, as_json: bool) -> None:
    """Save one file from every job, as a zip.

    FILE is stdout, stderr, or a path that may hold * and $(name). It exits 1 if no job has it.
    """
    import zipfile

    to = to or f"batch-{batch}-files.zip"
    connect().answers(batch).gather(file, to)
    with zipfile.ZipFile(to) as saved:
        count = len(saved.infolist())
    if as_json:
        output.json_value({"file": to, "files": count})
    else:
        output.say(f"Saved {output.counted(count, 'file')} in {to}.")
    sys.exit(0 if count else _NOTHING_FOUND)


@click.command()
@click.argument("batch")
@click.argument("text")
@click.option("--stdout", "stream", flag_value="stdout", help="Only standard output.")
@click.option("--stderr", "stream", flag_value="stderr", help="Only standard error.")
@json_option
def grep(batch: str, text: str, stream: str | None, as_json: bool) -> None:
    """Find text in the logs of a batch's jobs.

    TEXT is plain, in any letter case. Each log gives up to 3 lines. It exits 1 if none has it.
    """
    hits, partly = [], 0
    for stretch in connect().answers(batch).search(text, stream or ""):
        hits += stretch.hits
        partly += stretch.partly_searched
        for hit in [] if as_json else stretch.hits:
            output.say(f"{hit.job} {hit.stream}:{hit.line or ''}: {hit.text}")
    if as_json:
        output.json_value(hits)
    if partly:
        output.notice(f"Of {output.counted(partly, 'long log')}, only the end was searched.")
    sys.exit(0 if hits else _NOTHING_FOUND)
