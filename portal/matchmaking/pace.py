"""Limits on how often jobs start."""

import math
from collections import deque

_TICKS_PER_SECOND = 20


class Pace:
    """At most `count` starts in any `seconds`; a count of 0 is no limit."""

    def __init__(self) -> None:
        self.count, self.seconds = 0, 0.0
        self._starts: deque[float] = deque()

    def set(self, count: int, seconds: float) -> None:
        self.count, self.seconds = (count, seconds) if seconds else (0, 0.0)

    def set_rate(self, per_second: float | None) -> None:
        """Evenly spread: bursts that are delayed on their way could arrive together."""
        count = math.ceil(per_second / _TICKS_PER_SECOND) if per_second else 0
        self.set(count, count / per_second if per_second else 0)

    def ready_at(self) -> float:
        if not self.count or len(self._starts) < self.count:
            return -math.inf
        return self._starts[-self.count] + self.seconds

    def start(self, now: float) -> None:
        if self.count:
            self._starts.append(now)
            while self._starts and self._starts[0] + self.seconds <= now:
                self._starts.popleft()
