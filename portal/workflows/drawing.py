"""Lays a workflow out in rows. However large it is, it gets few boxes: alike nodes share one."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from roost.dag.nodes import ROOT

from .store import Nodes, Run

WIDTH, HEIGHT, GAP, RISE = 136, 46, 12, 30
MAX_ROWS, MAX_IN_ROW = 14, 7
DRAWN_SINGLY = 30  # up to so many nodes, each has its own box
_MAX_EDGES = 300
_SPARE_ROWS = 3  # among which long chains are spread, to show how far they have come
_DIGITS = re.compile(r"\d+")


@dataclass(eq=False)
class Box:
    nodes: list[int]
    label: str
    levels: int  # more than one where its nodes follow each other
    row: int
    x: float = 0
    after: set["Box"] = field(default_factory=set)

    @property
    def y(self) -> int:
        return self.row * (HEIGHT + RISE)


class Drawing(NamedTuple):
    boxes: list[Box]
    edges: str  # an SVG path
    width: int
    height: int
    names: dict[int, str]


@lru_cache(maxsize=8)
def drawing_of(batch: int, _shape: int) -> Drawing:
    runs = {run.number: run for run in Nodes(batch).all()}
    before = _flattened(runs)
    order = list(TopologicalSorter(before).static_order())
    named = {number: run for number, run in runs.items() if run.name}
    levels = _levels(order, before, named)
    rows = [
        _boxes(band, row, len(named) <= DRAWN_SINGLY) for row, band in enumerate(_bands(levels))
    ]
    _connect(rows, order, before)
    boxes = [box for row in rows for box in row]
    for box in boxes:
        if runs[box.nodes[0]].spec.final:  # an edge from every loose end would only clutter
            box.after = {each for each in box.after if each.row == box.row - 1}
    width = _arrange(rows)
    names = {number: run.name for number, run in named.items()}
    return Drawing(boxes, _edges(boxes), width, len(rows) * (HEIGHT + RISE) - RISE, names)


def _flattened(runs: Mapping[int, Run]) -> dict[int, list[int]]:
    """What comes directly before each. A subdag follows its nodes; its negative is its start."""
    before: dict[int, list[int]] = {}
    held: dict[int, list[Run]] = {}
    for run in runs.values():
        if run.number != ROOT:
            held.setdefault(run.spec.scope, []).append(run)
            start = [-run.spec.scope] if run.spec.scope != ROOT else []
            before[run.number] = run.spec.parents or start
    for scope, inner in held.items():
        last = [run.number for run in inner if not run.spec.children and not run.spec.final]
        for final in (run.number for run in inner if run.spec.final):
            before[final], last = last or before[final], [final]
        if scope != ROOT:
            before[-scope], before[scope] = before[scope], last
    return before


def _levels(
    order: list[int], before: Mapping[int, list[int]], named: Mapping[int, Run]
) -> list[list[Run]]:
    reached: dict[int, int] = {}
    for number in order:
        above = max((reached[each] for each in before[number]), default=0)
        reached[number] = above + (number in named)
    levels: list[list[Run]] = [[] for _ in range(max(reached.values(), default=0))]
    for number, run in named.items():
        levels[reached[number] - 1].append(run)
    return levels


def _family(run: Run) -> str:
    return _DIGITS.sub("*", run.name)


def _bands(levels: list[list[Run]]) -> Iterator[list[list[Run]]]:
    """The levels of each row. Where rows run short, levels of the same families share one."""
    if len(levels) <= MAX_ROWS or sum(map(len, levels)) <= DRAWN_SINGLY:
        yield from ([level] for level in levels)
        return
    alike = [list(run) for _, run in groupby(levels, lambda level: set(map(_family, level)))]
    if len(alike) > MAX_ROWS:
        alike = [levels]
    spare = min(MAX_ROWS - len(alike), _SPARE_ROWS)
    for run in alike:
        parts = min(len(run), 1 + spare * len(run) // len(levels))
        cuts = [len(run) * part // parts for part in range(parts + 1)]
        yield from (run[start:stop] for start, stop in pairwise(cuts))


def _boxes(band: list[list[Run]], row: int, singly: bool) -> list[Box]:
    level_of = {run: level for level, runs in enumerate(band) for run in runs}
    keys: list[Callable[[Run], object]] = [_family, lambda run: run.spec.file, lambda run: ""]
    if len(band) == 1:
        keys.insert(0, lambda run: run.number)
    for key in keys:
        groups: dict[object, list[Run]] = {}
        for run in level_of:
            groups.setdefault(key(run), []).append(run)
        if singly or len(groups) <= MAX_IN_ROW:
            break
    boxes = []
    for runs in groups.values():
        levels = len({level_of[run] for run in runs})
        boxes.append(Box([run.number for run in runs], _label(runs, levels), levels, row))
    return boxes


def _label(runs: list[Run], levels: int) -> str:
    if len(runs) == 1:
        return runs[0].name
    families = set(map(_family, runs))
    if len(families) > 1:
        return f"{runs[0].name} … {runs[-1].name}"
    family = next(iter(families))
    return family if levels < len(runs) else f"{runs[0].name}…{runs[-1].name[family.find('*') :]}"


def _connect(rows: list[list[Box]], order: list[int], before: Mapping[int, list[int]]) -> None:
    """A join has no box, and passes on those that lead to it."""
    own = {number: box for row in rows for box in row for number in box.nodes}
    passed: dict[int, set[Box]] = {}
    for number in order:
        found: set[Box] = set()
        for each in before[number]:
            found.update([own[each]] if each in own else passed[each])
        if box := own.get(number):
            box.after.update(each for each in found if each.row < box.row)
        else:
            passed[number] = found


def _arrange(rows: list[list[Box]]) -> int:
    """Each box goes as near below its parents as its row allows. Returns the width."""
    pitch = WIDTH + GAP
    width = max(map(len, rows), default=1) * pitch - GAP
    for row in rows:
        middle = (width - WIDTH) / 2
        wanted = {box: fmean([each.x for each in box.after] or [middle]) for box in row}
        row.sort(key=wanted.__getitem__)
        for start, count, left in _clusters([wanted[box] for box in row], pitch, width):
            for place in range(count):
                row[start + place].x = round(left + place * pitch)
    return width


def _clusters(wanted: list[float], pitch: int, width: int) -> list[tuple[int, int, float]]:
    """Runs of boxes that touch: the first one's position, how many, and their left edge."""
    found: list[tuple[int, int, float]] = []
    for position in range(len(wanted)):
        start, count = position, 1
        while True:
            left = fmean(wanted[start : start + count]) - (count - 1) * pitch / 2
            left = max(0, min(left, width + GAP - count * pitch))
            if not found or found[-1][2] + found[-1][1] * pitch <= left + 0.5:
                break
            start, count = found[-1][0], count + found.pop()[1]
        found.append((start, count, left))
    return found


def _edges(boxes: Iterable[Box]) -> str:
    pairs = [(each, box) for box in boxes for each in box.after]
    pairs.sort(key=lambda pair: (pair[1].row - pair[0].row, pair[1].row, pair[0].x, pair[1].x))
    return "".join(_curve(*pair) for pair in pairs[:_MAX_EDGES])


def _curve(parent: Box, child: Box) -> str:
    """One that skips rows runs down the gap beside its parent, rather than behind other boxes."""
    x, y = round(parent.x + WIDTH / 2), parent.y + HEIGHT
    to_x, half, path = round(child.x + WIDTH / 2), RISE // 2, ""
    start = f"M{x} {y}"
    if child.row > parent.row + 1:
        side = x + (WIDTH + GAP) // 2 * (1 if to_x >= x else -1)
        path = f"C{x} {y + half} {side} {y + half // 2} {side} {y + RISE}V{child.y - RISE}"
        x, y = side, child.y - RISE
    return f"{start}{path}C{x} {y + half} {to_x} {y + half} {to_x} {child.y}"
