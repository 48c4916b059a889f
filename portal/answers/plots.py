"""One column of the table against another."""

from collections.abc import Sequence
from typing import NamedTuple

from django.http import HttpResponse
from django.template.loader import render_to_string

from portal.pages.templatetags.ui import counted
from portal.refusals import Refusal
from portal.storage import ranges

from . import drawing
from .cells import number_in
from .drawing import Axis, Figure, Point
from .exports import require_complete
from .table import JOB, PROCESS, Field, Table

MAX_COLOURS = 8
_MAX_NAMES = 50
_MAX_LINKED = 400


class Plot(NamedTuple):
    x: str
    y: str
    colour: str = ""
    log_x: bool = False
    log_y: bool = False


def draw(table: Table, procs: Sequence[int], plot: Plot) -> Figure:
    x, y = (PROCESS if (each := table.field(name)) == JOB else each for name in plot[:2])
    kept = _drawable(table, y, _drawable(table, x, procs, plot.log_x), plot.log_y)
    if not kept:
        needed = "a value above 0" if plot.log_x or plot.log_y else "a value"
        raise _refusal(f"No job has {needed} for both {x.name} and {y.name}.")
    x_axis, xs = _axis(table, x, kept, plot.log_x)
    y_axis, ys = _axis(table, y, kept, plot.log_y)
    figure = Figure(f"{y.name} against {x.name}, for {counted(len(kept), 'job')}", x_axis, y_axis)
    colours = _colours(table, plot.colour, kept, figure) if plot.colour else [0] * len(kept)
    if len(kept) <= _MAX_LINKED:
        places = zip(x_axis.places(xs), y_axis.places(ys), colours, strict=True)
        for row, (across, up, colour) in zip(table.rows(kept, [x, y]), places, strict=True):
            job, (first, second) = f"{table.batch.pk}.{row.proc}", row.cells
            title = drawing.cut(f"Job {job}: {x.name} = {first[0]}, {y.name} = {second[0]}", 200)
            figure.points.append(Point(f"{across:.2f}%", f"{100 - up:.2f}%", colour, job, title))
    else:
        figure.shapes = drawing.scatter(x_axis, xs, y_axis, ys, colours)
    remarks = ["A stronger shade stands for more jobs."] if len(kept) > drawing.MAX_DOTS else []
    if left_out := len(procs) - len(kept):
        remarks.append(f"Left out: {counted(left_out, 'job')} with no value to draw.")
    figure.remark = " ".join(remarks)
    return figure


def response(table: Table, procs: Sequence[int], plot: Plot) -> HttpResponse:
    """As a file to save."""
    require_complete(table.progress)
    drawn = render_to_string("answers/figure_file.svg", {"figure": draw(table, procs, plot)})
    saved = {"Content-Disposition": f'attachment; filename="batch-{table.batch.pk}.svg"'}
    return HttpResponse(drawn, "image/svg+xml", headers=ranges.INERT | saved)


def _drawable(table: Table, field: Field, procs: Sequence[int], log: bool) -> list[int]:
    if not field.tally.is_numeric:
        texts = table.column(field, "texts")
        return [proc for proc in procs if texts[proc] is not None]
    numbers, least = table.column(field, "numbers"), 0 if log else -drawing.LARGEST
    most = drawing.LARGEST
    return [proc for proc in procs if (each := numbers[proc]) is not None and least < each < most]


def _axis(table: Table, field: Field, procs: list[int], log: bool) -> tuple[Axis, Sequence[float]]:
    title = drawing.cut(field.name, 60)
    if field.tally.is_numeric:
        values = list(map(table.column(field, "numbers").__getitem__, procs))
        axis = (drawing.logarithmic if log else drawing.linear)(title, min(values), max(values))
        return axis, values
    names, values = _classes(table, field, procs, _MAX_NAMES, "An axis of text")
    axis = drawing.named(title, names)
    return axis, values


def _colours(table: Table, name: str, procs: list[int], figure: Figure) -> list[int]:
    field = table.field(name)
    names, colours = _classes(table, field, procs, MAX_COLOURS, "The colour")
    figure.legend = [drawing.cut(f"{field.name} = {each or 'empty'}", 40) for each in names]
    return colours


def _classes(
    table: Table, field: Field, procs: list[int], most: int, use: str
) -> tuple[list[str], list[int]]:
    """The column's different values in order, and each job's place among them."""
    texts = list(map(table.column(field, "texts").__getitem__, procs))
    different = set(texts)
    if len(different) > most:
        raise _refusal(
            f"{use} tells at most {most} values apart, and {field.name} has {len(different):,}. "
            "Choose another column, or filter the table."
        )
    names = sorted(different, key=lambda text: (number_in(text or "") or 0, text or ""))
    places = {name: place for place, name in enumerate(names)}
    return names, list(map(places.__getitem__, texts))


def _refusal(message: str) -> Refusal:
    return Refusal(message, code="cannot_plot")
