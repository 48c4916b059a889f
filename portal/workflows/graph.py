"""The live graph of a workflow, as a part of its batch's pages."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from portal.jobs.models import Batch
from portal.live.feeds import Part
from roost.workflow_records import NodeState

from . import drawing, queries
from .drawing import Box, Drawing, drawing_of
from .models import Workflow
from .store import Nodes, Run

# The colour of each state is that of a job's. A box takes that of the first state that it has.
TONES: dict[str, str] = {
    "failed": "failed",
    "held": "held",
    "running": "running",
    "pre": "running",
    "post": "running",
    "ready": "queued",
    "waiting": "idle",
    "cancelled": "removed",
    "done": "completed",
}
_IN_A_BAR = ("completed", "failed", "removed", "running", "held", "queued")
_WORDS = {"pre": "PRE script", "post": "POST script"}
_PADDING, _LETTERS, _THINNEST = 10, 17, 3


class Drawn(NamedTuple):
    x: float
    y: int
    link: str
    label: str
    note: str
    title: str
    tone: str
    many: bool
    bar: tuple[tuple[str, float, float], ...]  # the tone, start and length of each piece


def current(batch: int) -> Drawing:
    return drawing_of(batch, Workflow.objects.values_list("shape", flat=True).get(pk=batch))


def words(state: str) -> str:
    return _WORDS.get(state, state)


def part(batch: Batch, drawn: Drawing, states: dict[int, NodeState]) -> Part:
    singles = [box.nodes[0] for box in drawn.boxes if len(box.nodes) == 1]
    runs = {run.number: run for run in Nodes(batch.pk).some([n for n in singles if n in states])}
    detail = queries.detail(batch, states)
    context = {
        "workflow": detail,
        "nodes": len(states),
        "legend": [
            (state, words(state), TONES[state], n) for state, n in detail.counts.items() if n
        ],
        "boxes": [_drawn(batch.pk, box, states, runs.get(box.nodes[0])) for box in drawn.boxes],
        "edges": drawn.edges,
        "size": (drawn.width + 2 * drawing.GAP, drawn.height + 2 * drawing.GAP),
        "box": (drawing.WIDTH, drawing.HEIGHT, drawing.WIDTH - 2 * _PADDING),
    }
    return Part("graph", "workflows/graph.html", context)


def _drawn(batch: int, box: Box, states: Mapping[int, NodeState], run: Run | None) -> Drawn:
    counts = Counter[str](states.get(number, "waiting") for number in box.nodes)
    state, total = next(state for state in TONES if counts[state]), len(box.nodes)
    link = f"/batches/{batch}/nodes/?box={box.nodes[0]}#contents"
    if run:
        note = words(state) + (f" · retry {run.retries}" if run.retries else "")
        title = f"{run.name}: {note}"
        if (proc := queries.telling_job(run)) is not None:
            link = f"/jobs/{batch}.{proc}/"
    else:
        count = counts[state]
        note = f"{total:,} {words(state)}" if count == total else f"{count:,} of {total:,} {state}"
        told = ", ".join(f"{count:,} {words(state)}" for state, count in counts.most_common())
        title = f"{box.label}: {told}" + (f", in {box.levels:,} levels" if box.levels > 1 else "")
    bar = tuple(_bar(counts)) if total > 1 else ()
    return Drawn(box.x, box.y, link, _cut(box.label), note, title, TONES[state], total > 1, bar)


def _bar(counts: Counter[str]) -> Iterator[tuple[str, float, float]]:
    """One failure among thousands still shows."""
    tones: Counter[str] = Counter()
    for state, count in counts.items():
        tones[TONES[state]] += count
    room, start = drawing.WIDTH - 2 * _PADDING - _THINNEST * len(tones), float(_PADDING)
    for tone in filter(tones.__contains__, _IN_A_BAR):
        length = _THINNEST + room * tones[tone] / tones.total()
        yield tone, round(start, 1), round(length, 1)
        start += length


def _cut(label: str) -> str:
    """Names tend to differ at their ends."""
    return label if len(label) <= _LETTERS else f"{label[:7]}…{label[8 - _LETTERS :]}"
