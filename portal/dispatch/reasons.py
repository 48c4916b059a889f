"""Why each batch waits. An answer looks at every machine, so a large pool uses it for a while."""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from portal.matchmaking.explain import STARTING, Explainer
from portal.matchmaking.pool import Clock, Pool
from portal.matchmaking.why import Why
from roost.reasons import Reason

from .backlog import OpenBatch

LARGE_POOL = 200  # machines
_ASKED_SECONDS, _UNASKED_SECONDS = 10, 60  # the age at which an answer is worked out anew
_SLICE_SECONDS = 0.05
_REST_PER_SECOND_OF_WORK = 20


def why_batch(explainer: Explainer, batch: OpenBatch) -> Why:
    """The reason of most of its idle jobs."""
    lane = max(batch.queued.lanes.values(), key=lambda lane: lane.count, default=None)
    if lane:
        return explainer.why(lane.waiter, lane.head.request)
    if batch.is_workflow:
        return Why(Reason.PARENT, "They wait for the nodes that are running.")
    return STARTING


class _Kept(NamedTuple):
    why: Why
    revision: int
    at: float


class Reasons:
    """However many ask, and however many batches wait, it takes a tenth of the time at most."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._kept: WeakKeyDictionary[OpenBatch, _Kept] = WeakKeyDictionary()
        self._resting_until: dict[int, float] = {}  # asked and unasked work each have their share

    @property
    def are_kept(self) -> bool:
        return len(self._pool.machines) >= LARGE_POOL

    def keep_up(self, batches: Iterable[OpenBatch], clock: Clock) -> None:
        """So that whoever asks next finds an answer."""
        if self.are_kept:
            self._renew((each for each in batches if each.queued.lanes), _UNASKED_SECONDS, clock)

    def of(self, batches: list[OpenBatch], clock: Clock) -> dict[int, Why]:
        """It may leave out batches that are new, or that a user has just changed."""
        self._renew(batches, _ASKED_SECONDS, clock)
        known = (batch for batch in batches if self._answered_at(batch) > -math.inf)
        return {batch.id: self._kept[batch].why for batch in known}

    def _renew(self, batches: Iterable[OpenBatch], age: int, clock: Clock) -> None:
        if clock.now < self._resting_until.get(age, -math.inf):
            return
        explainer, began = Explainer(self._pool, clock), time.thread_time()
        for batch in sorted(batches, key=self._answered_at):
            is_fresh = clock.now - self._answered_at(batch) < age
            if is_fresh or time.thread_time() - began > _SLICE_SECONDS:
                break
            self._kept[batch] = _Kept(why_batch(explainer, batch), batch.revision, clock.now)
        spent = time.thread_time() - began
        self._resting_until[age] = clock.now + _REST_PER_SECOND_OF_WORK * spent

    def _answered_at(self, batch: OpenBatch) -> float:
        kept = self._kept.get(batch)
        return kept.at if kept and kept.revision == batch.revision else -math.inf
