"""A progress bar on standard error, drawn only on a terminal and only for slow work."""

import sys
import time
from typing import TYPE_CHECKING, Self

from roost.records import STATES, BatchRow

from . import output

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 0.3


def counts(batch: BatchRow) -> str:
    return ", ".join(f"{getattr(batch, each):,} {each}" for each in STATES if getattr(batch, each))


def time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"About {output.duration(max(1, round(seconds)))} left."


class Bar:
    def __init__(self) -> None:
        self.is_visible = sys.stderr.isatty()
        self._from = time.monotonic() + QUIET_SECONDS
        self._drawn: Progress | None = None
        self._label = ""

    def transfer(self, label: str, done: int, total: int) -> None:
        if self.is_visible:
            self._show(label, done, total, f"{output.size(done)} of {output.size(total)}")

    def counting(self, label: str, done: int, total: int) -> None:
        self._show(label, done, total, f"{done:,} of {total:,}")

    def jobs(self, batch: BatchRow) -> None:
        reason = batch.reason if batch.idle and not batch.running else ""
        done = batch.total - batch.idle - batch.running
        self._show(f"Batch {batch.batch}", done, batch.total, f"{counts(batch)}. {reason}")

    def _show(self, label: str, done: int, total: int, note: str) -> None:
        if not self.is_visible or time.monotonic() < self._from:
            return
        bar = self._drawn = self._drawn or _started()
        task = bar.task_ids[0]
        if label != self._label:
            self._label = label
            bar.reset(task, description=label)
        bar.update(task, completed=done, total=total, note=output.one_line(note))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            self._drawn.stop()


def _started() -> "Progress":
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False, table_column=Column()),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", note="")
    bar.start()
    return bar
