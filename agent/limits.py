"""How many attempts fit on the machine, and how fast they may start."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from roost.config.values import StartLimit
from roost.protocol import Claim, Slot

# A program takes an uneven moment to get to its work, which must not bunch two windows together.
START_MARGIN_SECONDS = 0.02


@dataclass(slots=True)
class Use:
    jobs: int = 0
    cpus: int = 0
    memory_mb: int = 0
    disk_kb: int = 0

    def add(self, claim: Claim, times: int) -> None:
        self.jobs += times
        self.cpus += times * claim.cpus
        self.memory_mb += times * claim.memory_mb
        self.disk_kb += times * claim.disk_kb


def stock(slot: Slot) -> dict[str, int]:
    """How much a slot has of each resource other than cores, memory and disk."""
    return slot.resources | {name: len(devices) for name, devices in slot.devices.items()}


def _has_extras(slot: Slot, claim: Claim, others: Iterable[Claim]) -> bool:
    left = stock(slot)
    free = {(name, each.id) for name, devices in slot.devices.items() for each in devices}
    for other in others:
        # A device stays taken when a new configuration moves it to another slot.
        free -= {(name, each) for name, ids in other.devices.items() for each in ids}
        if other.slot == slot.id:
            left = {name: count - other.resources.get(name, 0) for name, count in left.items()}
    return all(count <= left.get(name, 0) for name, count in claim.resources.items()) and all(
        (name, each) in free for name, ids in claim.devices.items() for each in ids
    )


def _within(size: Slot | Use, used: Use, claim: Claim) -> bool:
    return (
        used.cpus + claim.cpus <= size.cpus
        and used.memory_mb + claim.memory_mb <= size.memory_mb
        and used.disk_kb + claim.disk_kb <= size.disk_kb
    )


class Room:
    """The slots, and the claims that hold a part of one."""

    def __init__(self) -> None:
        self.holders: dict[str, Claim] = {}  # the oldest first
        self._slots: dict[int, Slot] = {}
        self._max_jobs: float = math.inf
        self._used: dict[int, Use] = {}
        # Holders outlive a change of slots, so the sums are checked too.
        self._whole, self._all_used = Use(), Use()

    def arrange(self, slots: list[Slot], max_jobs: int | None) -> None:
        self._slots = {slot.id: slot for slot in slots}
        self._max_jobs = math.inf if max_jobs is None else max_jobs
        self._used = {slot.id: Use() for slot in slots} | self._used
        self._whole = Use(
            cpus=sum(slot.cpus for slot in slots),
            memory_mb=sum(slot.memory_mb for slot in slots),
            disk_kb=sum(slot.disk_kb for slot in slots),
        )

    def could_hold(self, claim: Claim) -> bool:
        slot = self._slots.get(claim.slot)
        return slot is not None and self._fits(slot, claim, Use(), ())

    def fits(self, claim: Claim) -> bool:
        slot = self._slots.get(claim.slot)
        return (
            slot is not None
            and len(self.holders) < self._max_jobs
            and self._fits(slot, claim, self._used[slot.id], self.holders.values())
            and _within(self._whole, self._all_used, claim)
        )

    def _fits(self, slot: Slot, claim: Claim, used: Use, others: Iterable[Claim]) -> bool:
        if (slot.static and used.jobs) or not _within(slot, used, claim):
            return False
        return not (claim.resources or claim.devices) or _has_extras(slot, claim, others)

    def take(self, claim: Claim) -> None:
        self.holders[claim.attempt] = claim
        self._used[claim.slot].add(claim, 1)
        self._all_used.add(claim, 1)

    def release(self, claim: Claim) -> None:
        del self.holders[claim.attempt]
        self._used[claim.slot].add(claim, -1)
        self._all_used.add(claim, -1)


class Pace:
    """A start counts from when its process is known to exist, and until then as happening now."""

    def __init__(self) -> None:
        self.limits: list[StartLimit] = []
        self.pending: set[str] = set()
        self._starts: deque[float] = deque()

    def starting(self, attempt: str) -> None:
        if self.limits:
            self.pending.add(attempt)

    def began(self, attempt: str, now: float) -> None:
        if attempt in self.pending:
            self.pending.remove(attempt)
            self._starts.append(now + START_MARGIN_SECONDS)
            longest = max((limit.seconds for limit in self.limits), default=0)
            while self._starts[0] + longest < now:
                self._starts.popleft()

    def next_start(self) -> float:
        at = -math.inf
        for starts, seconds in self.limits:
            spare = starts - len(self.pending)
            if spare <= 0:
                return math.inf
            if len(self._starts) >= spare:
                at = max(at, self._starts[-spare] + seconds)
        return at
