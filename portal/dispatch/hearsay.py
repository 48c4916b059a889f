"""A process's copy of the dispatcher's last answers, so that no page waits for a busy one."""

import math
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from django.db import connection

from portal.matchmaking.why import Why

FRESH_SECONDS = 2
KEPT_SECONDS = 60
PATIENCE_SECONDS = 0.1


class Answers(NamedTuple):
    whys: dict[int, Why]
    may_be_kept: bool  # the pool is large


class _Heard(NamedTuple):
    why: Why | None
    at: float


_NEVER = _Heard(None, -math.inf)


class Hearsay:
    """While the pool is small, every caller asks for itself."""

    def __init__(
        self, ask: Callable[[Collection[int]], Answers | None], is_large: Callable[[], bool]
    ) -> None:
        """`is_large` needs no dispatcher, which may be too busy to say so in time."""
        self._ask, self._is_large, self._keeps = ask, is_large, False
        self._heard: dict[int, _Heard] = {}
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="hearsay")
        self._wanted: set[int] = set()
        self._asking: Future[None] = Future()

    def whys(self, batches: Collection[int]) -> dict[int, Why]:
        self._keeps = self._keeps or self._is_large()
        if not self._keeps:
            return self._learn(batches)
        now, heard = time.monotonic(), self._heard
        ages = {batch: now - heard.get(batch, _NEVER).at for batch in batches}
        if stale := [batch for batch, age in ages.items() if age > FRESH_SECONDS]:
            with self._lock:
                if not self._wanted:
                    self._asking = self._thread.submit(self._learn_wanted)
                self._wanted.update(stale)
            if max(ages.values()) > KEPT_SECONDS:
                wait([self._asking], PATIENCE_SECONDS)
        found = ((batch, self._heard.get(batch, _NEVER)) for batch in batches)
        return {batch: why for batch, (why, at) in found if why and now - at <= KEPT_SECONDS}

    def _learn_wanted(self) -> None:
        with self._lock:
            batches, self._wanted = self._wanted, set()
        connection.close_if_unusable_or_obsolete()
        self._learn(batches)

    def _learn(self, batches: Collection[int]) -> dict[int, Why]:
        if (answers := self._ask(batches)) is None:
            return {}
        self._keeps, now = answers.may_be_kept, time.monotonic()
        kept = {key: each for key, each in self._heard.items() if now - each.at <= KEPT_SECONDS}
        new = {batch: _Heard(answers.whys.get(batch), now) for batch in batches}
        self._heard = kept | new if self._keeps else {}
        return answers.whys
