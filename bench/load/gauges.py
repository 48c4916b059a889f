"""One line of figures for each stretch of a run."""

import math
import os
import time
from collections.abc import Sequence

from .fleet import Fleet
from .stack import Stack
from .viewers import Viewers


def percentile(samples: Sequence[float], part: float) -> float:
    return sorted(samples)[math.ceil(part * len(samples)) - 1] if samples else math.nan


class Gauges:
    def __init__(self, stack: Stack, fleet: Fleet, viewers: Viewers) -> None:
        self._stack, self._fleet, self._viewers = stack, fleet, viewers
        self._last, self._cpu = self._counts(), stack.cpu_seconds()
        print(f"{'':18}{'queue page, ms':>21}{'a second':>31}{'MB':>12}  % of a core")
        names = "s", "loads", "p50", "p99", "running", "waiting", "ends", "reports", "disp.", "web"
        widths = 5, 7, 7, 7, 8, 10, 5, 8, 6, 6
        print(f"{'':13}{''.join(map(str.rjust, names, widths))} ", *self._cpu, " load average")

    def _counts(self) -> tuple[float, int, int, int]:
        ledger = self._fleet.ledger
        return time.monotonic(), len(self._viewers.loads_ms), ledger.acknowledged, ledger.reports

    def read(self, stretch: str) -> list[float]:
        """Prints what happened since the last reading, and returns the page loads among it."""
        stack, counts, cpu = self._stack, self._counts(), self._stack.cpu_seconds()
        seconds, _, ends, reports = (new - old for new, old in zip(counts, self._last, strict=True))
        loads = self._viewers.loads_ms[self._last[1] : counts[1]]
        # A process that was killed has taken its time with it.
        shares = (
            f"{100 * (spent - self._cpu[role]) / seconds:{len(role)}.0f}"
            if spent >= self._cpu[role]
            else "-".rjust(len(role))
            for role, spent in cpu.items()
        )
        print(
            f"{stretch:13}{seconds:5.0f}{len(loads):7}{percentile(loads, 0.5):7.0f}"
            f"{percentile(loads, 0.99):7.0f}{self._fleet.running():8,}{stack.site.waiting():10,}"
            f"{ends / seconds:5.0f}{reports / seconds:8,.0f}"
            f"{stack.megabytes('dispatcher'):6.0f}{stack.megabytes('web'):6.0f} ",
            *shares,
            f"{os.getloadavg()[0]:13.1f}",
        )
        self._last, self._cpu = counts, cpu
        return loads
