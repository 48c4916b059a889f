"""A batch's progress, run times and memory. They tell nothing of its files, so admins see them."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from django.db.models import Count, F, Max
from django.utils import timezone

from portal.jobs import ads, definitions, estimate
from portal.jobs.models import Attempt, Batch, Job, State, job_id
from portal.matchmaking.sizes import DEFAULT_MEMORY_MB, after_overrun_mb
from portal.pages.templatetags.ui import counted, duration, size
from roost.answer_records import Bin, Charts, Spread
from roost.reasons import Reason

from . import cache, drawing
from .drawing import Axis, Figure

_BINS = 30
_MOMENTS = 100
_HEADROOM = 1.5
_SMALLEST_REQUEST = 128


class Measures:
    def __init__(self, batch: Batch, seconds: float) -> None:
        self.batch = batch
        facts = cache.Cache(batch, [cache.FACTS], seconds)
        ended, self._times, peaks, requests = (
            facts.column(cache.FACTS, name, "numbers")
            for name in ("ended", "seconds", "memory_mb", "requested_mb")
        )
        self._peaks = [peak for peak in peaks if peak is not None]
        self._requests = []
        if _asks_for_memory(batch, requests):
            pairs = zip(requests, peaks, strict=True)
            self._requests = [request for request, peak in pairs if peak is not None]
        requested = _spread(self._requests)
        memory = _spread(self._peaks, reach=requested.most / 2 if requested else 0)
        self.charts = Charts(
            ended=_cumulative([each for each in ended if each is not None]),
            seconds_left=estimate.seconds_left(batch),
            run_seconds=_spread([each for each in self._times if each is not None]),
            memory_mb=memory,
            requested_mb=requested,
            advice=_after_overruns(batch) or (_advice(memory, requested) if memory else ""),
            progress=facts.progress,
        )

    def progress_figure(self) -> Figure | None:
        batch, left = self.batch, self.charts.seconds_left
        if not self.charts.ended:
            return None
        moments = [(0.0, 0), *self.charts.ended]
        now, count = moments[-1]
        if not batch.finished and self.charts.progress.is_complete:
            now = max(now, round((timezone.now() - batch.created).total_seconds()))
            moments.append((now, count))
        figure = Figure(
            f"{count:,} of {counted(batch.total, 'job')} ended in {duration(now)}",
            drawing.timed("Time since the submit", 0, now + (left or 0)),
            drawing.linear("Jobs ended", 0, batch.total, 0, whole=True),
        )
        steps = [(at, moments[max(n - 1, 0)][1], jobs) for n, (at, jobs) in enumerate(moments)]
        xs = figure.x.places([at for at, *_ in steps for _ in range(2)])
        ys = figure.y.places([jobs for _, *both in steps for jobs in both])
        figure.shapes.append(drawing.line("line", xs, ys))
        if left is not None:
            goal = figure.y.place(batch.total - batch.held)
            figure.shapes.append(drawing.line("guide", [xs[-1], 100], [ys[-1], goal]))
            figure.remark = "The dashed line is the estimate."
        return figure

    def time_figure(self) -> Figure | None:
        if not (times := self.charts.run_seconds):
            return None
        axis = drawing.timed("Run time", 0, times.bins[-1].high)
        summary = f"Run times from {duration(times.least)} to {duration(times.most)}"
        return _histogram(summary, axis, times, "s")

    def memory_figure(self) -> Figure | None:
        used, requested = self.charts.memory_mb, self.charts.requested_mb
        if not used:
            return None
        summary = f"Peak memory from {size(used.least, 'MB')} to {size(used.most, 'MB')}"
        if requested and requested.least < requested.most:
            return self._used_against_requested(summary, max(used.most, requested.most))
        top = max(used.bins[-1].high, requested.most * 1.05 if requested else 0)
        figure = _histogram(summary, drawing.linear("Peak memory (MB)", 0, top, 0), used, "MB")
        if requested:
            at = figure.x.place(requested.most)
            figure.shapes.append(drawing.line("guide", [at, at], [0, 100], 1))
            figure.remark = f"The dashed line is the request, {size(requested.most, 'MB')}."
        return figure

    def _used_against_requested(self, summary: str, top: float) -> Figure:
        x, y = (drawing.linear(f"{name} (MB)", 0, top * 1.05, 0) for name in ("Requested", "Peak"))
        shapes = drawing.scatter(x, self._requests, y, self._peaks)
        shapes.append(drawing.line("guide", [0, 100], [0, 100], 1))
        return Figure(summary, x, y, shapes, remark="On the dashed line, a job used all it asked.")


def _asks_for_memory(batch: Batch, requests: Sequence[float | None]) -> bool:
    """A trial, an edit or a fix may have set it, also for a few jobs only."""
    if set(requests) - {None, DEFAULT_MEMORY_MB}:
        return True
    step = batch.steps.defer("definition").order_by("first")[0]
    ad = ads.overlaid(definitions.of(step).job(batch.pk, step.first).ad, step.edits)
    return not {"requestmemory", "measuredmemory"}.isdisjoint(map(str.lower, ad))


def _cumulative(moments: list[float]) -> list[tuple[float, int]]:
    moments.sort()
    if len(moments) > _MOMENTS:
        marks = [moments[-1] * n / _MOMENTS for n in range(1, _MOMENTS)]
        marks = sorted({*marks, *moments[:: len(moments) // _MOMENTS], moments[-1]})
    else:
        marks = sorted(set(moments))
    return [(round(max(at, 0), 3), bisect_right(moments, at)) for at in marks]


def _spread(values: list[float], reach: float = 0) -> Spread | None:
    """The bins are wide enough for an axis that goes to `reach`."""
    if not values:
        return None
    values, count = sorted(values), len(values)
    width = drawing.round_step(max(values[-1], reach) or 1, _BINS)
    first, last = (math.floor(round(each / width, 9)) for each in (values[0], values[-1]))
    edges = [round(n * width, 9) for n in range(first, last + 2)]
    below = [0, *(bisect_left(values, edge) for edge in edges[1:-1]), count]
    return Spread(
        jobs=count,
        least=values[0],
        median=(values[count // 2] + values[(count - 1) // 2]) / 2,
        p95=values[math.ceil(count * 0.95) - 1],
        most=values[-1],
        total=round(sum(values), 3),
        bins=[Bin(edges[n], edges[n + 1], below[n + 1] - below[n]) for n in range(len(edges) - 1)],
    )


def _after_overruns(batch: Batch) -> str:
    """The request that `roost failures` suggests for them."""
    if not batch.held:
        return ""
    keys = job_id(batch.pk, 0), job_id(batch.pk, batch.total)
    held = Job.objects.filter(pk__range=keys, state=State.HELD, reason_code=Reason.OVER_MEMORY)
    last = Attempt.objects.filter(job__in=held, number=F("job__attempts"))
    found = last.aggregate(
        jobs=Count("pk"), asked=Max("memory_mb"), peak=Max("peak_memory_kb", default=0)
    )
    if not found["jobs"]:
        return ""
    enough = after_overrun_mb(1024 * found["asked"], found["peak"])
    return (
        f"{counted(found['jobs'], 'job')} ran out of memory, with up to"
        f" {size(found['asked'], 'MB')} requested. Try request_memory = {enough}MB."
    )


def _advice(used: Spread, requested: Spread | None) -> str:
    peak = f"The highest peak was {size(used.most, 'MB')}"
    enough = math.ceil(used.most * _HEADROOM / _SMALLEST_REQUEST) * _SMALLEST_REQUEST
    setting = f"request_memory = {enough}MB"
    if requested is None:
        if used.most <= _SMALLEST_REQUEST:
            return f"{peak}, which needs no request."
        return f"{peak}, and the batch asks for none. With {setting}, its machines keep room."
    if used.most > requested.most * 0.9:
        return f"{peak}, of {size(requested.most, 'MB')} requested. {setting} would be safer."
    if enough * 2 <= requested.least:
        asked = size(requested.least, "MB")
        return f"{peak}, of {asked} requested. With {setting}, more jobs fit on a machine."
    return f"{peak}, of up to {size(requested.most, 'MB')} requested."


def _histogram(summary: str, x: Axis, spread: Spread, unit: str) -> Figure:
    y = drawing.linear("Jobs", 0, max(each.jobs for each in spread.bins) * 1.05, 0, whole=True)
    bars = [
        drawing.bar(
            x.place(each.low),
            x.place(each.high),
            y.place(each.jobs),
            f"{each.low:g} to {each.high:g} {unit}: {counted(each.jobs, 'job')}",
        )
        for each in spread.bins
        if each.jobs
    ]
    return Figure(summary, x, y, bars)
