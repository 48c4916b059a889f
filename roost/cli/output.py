"""Prints. Answers go to standard output and all else to standard error; text stays text."""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import itemgetter

import click
import msgspec

from roost.submit.findings import Finding
from roost.terminal import inert as inert

COLOURS = {
    "running": "cyan",
    "busy": "cyan",
    "held": "yellow",
    "completed": "green",
    "failed": "red",
    "offline": "red",
    "quarantined": "red",
    "error": "red",
    "warning": "yellow",
}
_NARROWEST_NOTE = 40


def one_line(text: str) -> str:
    return text if text.isprintable() else inert(re.sub(r"\s*[\n\t]\s*", " ", text))


def say(text: str) -> None:
    click.echo(inert(text))


def notice(text: str) -> None:
    # Through sys.stderr itself, which a progress bar replaces in order to stay below.
    print(inert(text), file=sys.stderr, flush=True)


def complain(text: str, level: str = "error") -> None:
    click.echo(f"{click.style(f'{level}:', COLOURS.get(level), bold=True)} {inert(text)}", err=True)


def findings(found: Iterable[Finding]) -> None:
    for finding in found:
        complain(str(finding), finding.level)


def json_value(value: object) -> None:
    """In ASCII, which every terminal and code page leaves as it is."""
    sys.stdout.write(json.dumps(msgspec.to_builtins(value)) + "\n")
    sys.stdout.flush()


def table(headings: Sequence[str], rows: Iterable[Sequence[str | int | None]]) -> None:
    """Empty columns are left out, unless all are. On a terminal, the last is cut to fit."""
    rows = list(rows)
    if set(map(len, rows)) - {len(headings)}:
        raise ValueError("A row needs one cell for each heading.")
    by_column = (list(map(itemgetter(place), rows)) for place in range(len(headings)))
    columns = [
        _column(heading, values)
        for heading, values in zip(headings, by_column, strict=True)
        if any(values) or 0 in values
    ] or [[heading] for heading in headings]
    if sys.stdout.isatty() and "WHY" in columns[-1][0]:
        used = sum(_width(click.unstyle(column[0])) + 2 for column in columns[:-1])
        room = max(_NARROWEST_NOTE, shutil.get_terminal_size().columns - used)
        columns[-1] = [cut(cell.rstrip(), room) for cell in columns[-1]]
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    lines[0] = click.style(lines[0], bold=True)
    click.echo("\n".join(lines))


def _column(heading: str, values: Sequence[str | int | None]) -> list[str]:
    if heading == "JOB" and set(map(type, values)) == {str}:  # plain ids, and maybe a million
        ids = [heading, *map(str, values)]
        return list(map(str.ljust, ids, repeat(max(map(len, ids)))))
    shown = {
        value: f"{value:,}" if isinstance(value, int) else one_line(value or "")
        for value in {heading, *values}
    }
    width = 0 if heading == "WHY" else max(map(_width, shown.values()))
    pad = str.rjust if any(isinstance(value, int) for value in shown) else str.ljust
    cells = {value: pad(text, width + len(text) - _width(text)) for value, text in shown.items()}
    if heading == "STATE":
        for state in COLOURS.keys() & cells.keys():
            cells[state] = cells[state].replace(state, click.style(state, COLOURS[state]))
    return [cells[heading], *map(cells.__getitem__, values)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def cut(text: str, room: int) -> str:
    return text if len(text) <= room else text[: room - 3] + "..."


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(count: float) -> str:
    """In powers of 1,024, as a description's units are."""
    for unit in ("B", "KB", "MB", "GB"):
        if count < 1024:
            return f"{count:.1f}".removesuffix(".0") + f" {unit}"
        count /= 1024
    return f"{count:.1f} TB"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
