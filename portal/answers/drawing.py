"""Lays out a chart for templates/answers/figure.svg.

Places are percentages of the plot's area, so a chart fits any width while its text keeps its size.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_DOTS = 3000  # more points are counted in a grid
_GRID = 160, 80
_SHADES = 5
_TICKS = 5
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
LARGEST = 1e300  # beyond it, the width of a range would overflow


class Label(NamedTuple):
    at: str
    text: str


class Shape(NamedTuple):
    """A path in a square of 100 by 100, with y upwards."""

    kind: str  # dots, cells, bars, line or guide
    path: str
    colour: int = 0
    opacity: str = "1"
    title: str = ""


class Point(NamedTuple):
    """A dot that leads to its job."""

    x: str
    y: str
    colour: int
    job: str
    title: str


@dataclass
class Axis:
    title: str
    low: float
    high: float
    marks: list[tuple[float, str]]
    log: bool = False

    def scaled(self, values: Sequence[float]) -> Iterable[float]:
        return map(math.log10, values) if self.log else values

    def places(self, values: Sequence[float]) -> list[float]:
        low, scale = self.low, 100 / (self.high - self.low)
        return [(each - low) * scale for each in self.scaled(values)]

    def place(self, value: float) -> float:
        return self.places([value])[0]

    def labels(self, flipped: bool = False) -> list[Label]:
        places = self.places([value for value, _ in self.marks])
        return [
            Label(f"{100 - at if flipped else at:.2f}%", text)
            for at, (_, text) in zip(places, self.marks, strict=True)
            if -0.01 <= at <= 100.01
        ]

    def labels_upwards(self) -> list[Label]:
        return self.labels(flipped=True)


@dataclass
class Figure:
    summary: str  # what it shows, for those who cannot see it
    x: Axis
    y: Axis
    shapes: list[Shape] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    legend: list[str] = field(default_factory=list)  # by colour
    remark: str = ""


def short(number: float, digits: int = 4) -> str:
    if 10 ** min(digits, 4) <= abs(number) < 10**7 and number == round(number):
        return f"{number:,.0f}"
    return f"{number + 0.0:.{digits}g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def round_step(span: float, count: int = _TICKS) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(span / count))
    return next(power * each for each in (1, 2, 5, 10) if power * each * count >= span * 0.999)


def linear(title: str, low: float, high: float, margin: float = 0.03, whole: bool = False) -> Axis:
    """`whole`: its marks are whole numbers."""
    if high - low <= max(abs(high) * 1e-13, 1e-290):
        room = abs(high) / 10 if abs(high) > 1e-280 else 1
        low, high = low - room * bool(margin), high + room
    room = (high - low) * margin
    step = max(round_step(high - low), whole)
    digits = max(4, math.ceil(math.log10(max(abs(low), abs(high)) / step + 1)) + 1)
    marks = _marks(low - room, high + room, step, lambda value: short(value, digits))
    return Axis(title, low - room, high + room, marks)


def logarithmic(title: str, low: float, high: float) -> Axis:
    bottom, top = math.log10(low), math.log10(high)
    room = (top - bottom) * 0.03 if top - bottom > 1e-9 else 0.5
    stride = math.ceil((top - bottom + room) / _TICKS)
    multiples = (1,) if top - bottom > 2 else (1, 2, 5)
    powers = range(max(math.floor(bottom), -300) // stride * stride, math.ceil(top) + 1, stride)
    values = [each * 10.0 ** max(power, -300) for power in powers for each in multiples]
    marks = [(value, short(value)) for value in values]
    if 1e-9 < top - bottom < 0.7:
        marks = [mark for mark in linear(title, low, high).marks if mark[0] > 0]
    return Axis(title, bottom - room, top + room, marks, log=True)


def named(title: str, names: Sequence[str]) -> Axis:
    room = max(4, 48 // len(names))
    marks = [(float(at), cut(name, room)) for at, name in enumerate(names)]
    return Axis(title, -0.5, len(names) - 0.5, marks[:: math.ceil(len(names) / 12)])


def cut(text: str, room: int) -> str:
    if not text.isprintable():
        text = "".join(char if char.isprintable() else " " for char in text[: room + 1])
    return text if len(text) <= room else text[: room - 1] + "\N{HORIZONTAL ELLIPSIS}"


def timed(title: str, low: float, high: float) -> Axis:
    """Of seconds, labelled in the unit that suits them."""
    if high - low < _TICKS:
        return linear(f"{title} (s)", low, high, 0)
    step = next((each for each in _TIME_STEPS if each * _TICKS >= high - low), 0)
    step = step or round(round_step((high - low) / 86400)) * 86400
    units = ((86400, "days"), (3600, "h"), (60, "min"), (1, "s"))
    length, unit = next(each for each in units if each[0] <= step)
    marks = _marks(low, high, step, lambda value: short(value / length))
    return Axis(f"{title} ({unit})", low, high, marks)


def _marks(
    low: float, high: float, step: float, label: Callable[[float], str]
) -> list[tuple[float, str]]:
    steps = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return [(each * step, label(each * step)) for each in steps]


def line(kind: str, xs: Sequence[float], ys: Sequence[float], colour: int = 0) -> Shape:
    return Shape(
        kind, "M" + "L".join(f"{x:.2f} {y:.2f}" for x, y in zip(xs, ys, strict=True)), colour
    )


def bar(left: float, right: float, height: float, title: str) -> Shape:
    """One job among 100,000 still shows."""
    path = f"M{left:.2f} 0V{max(height, 0.8):.2f}H{max(right, left + 0.4):.2f}V0z"
    return Shape("bars", path, title=title)


def scatter(
    x: Axis, xs: Sequence[float], y: Axis, ys: Sequence[float], colours: Sequence[int] = ()
) -> list[Shape]:
    """Dots or, for many, a grid whose cells are darker the more they hold."""
    colours = colours or [0] * len(xs)
    if len(xs) > MAX_DOTS:
        return _grid(x, x.scaled(xs), y, y.scaled(ys), colours)
    dots = defaultdict(set)
    for colour, across, up in zip(colours, x.places(xs), y.places(ys), strict=True):
        dots[colour].add(f"M{across:.1f} {up:.1f}h0")
    return [Shape("dots", "".join(sorted(dots[each])), each, "0.7") for each in sorted(dots)]


def _grid(
    x: Axis, xs: Iterable[float], y: Axis, ys: Iterable[float], colours: Sequence[int]
) -> list[Shape]:
    """A cell has the colour of most of its points, and a lone point still shows."""
    (columns, rows), left, bottom, floor = _GRID, x.low, y.low, math.floor
    across, up, kinds = columns / (x.high - left), rows / (y.high - bottom), max(colours) + 1
    counts = Counter(
        [
            (floor((at - left) * across) * rows + floor((height - bottom) * up)) * kinds + colour
            for at, height, colour in zip(xs, ys, colours, strict=True)
        ]
    )
    cells: dict[int, tuple[int, int]] = {}
    for key, count in reversed(counts.most_common()):
        cell, colour = divmod(key, kinds)
        cells[cell] = colour, count + (cells[cell][1] if cell in cells else 0)
    scale = (_SHADES - 1) / math.log(max(count for _, count in cells.values()) + 1)
    paths = defaultdict(list)
    for cell, (colour, count) in cells.items():
        paths[colour, round(math.log(count) * scale)].append(
            f"M{cell // rows} {cell % rows}h1v1h-1z"
        )
    return [
        Shape("cells", "".join(path), colour, f"{0.4 + 0.6 * shade / (_SHADES - 1):.2f}")
        for (colour, shade), path in sorted(paths.items())
    ]
