"""Rations the processor time that each user's expressions may take from everybody's dispatcher.

One evaluation is bounded by the language. This bounds thousands of them.
"""

import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

T = TypeVar("T")
BURST_SECONDS = 1.0
SHARE = 0.2  # of the time, in the long run
_ORDINARY_SECONDS = 0.0003  # some thirty times a usual evaluation; this much is never counted


class Effort:
    def __init__(self) -> None:
        self._left = BURST_SECONDS
        self._at = time.monotonic()
        self.refusals = 0

    def run(self, compute: Callable[[], T]) -> T | None:
        """None, while the ration is used up."""
        now = time.monotonic()
        self._left, self._at = min(BURST_SECONDS, self._left + SHARE * (now - self._at)), now
        if self._left <= 0:
            self.refusals += 1
            return None
        started = time.thread_time()
        result = compute()
        self._left -= max(0, time.thread_time() - started - _ORDINARY_SECONDS)
        return result


@cache
def effort_of(owner: str) -> Effort:
    return Effort()
