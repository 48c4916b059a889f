"""One match pass: gives waiting jobs, in their turn, the room that there is."""

import math
from bisect import insort
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import earmarks, starvation
from .caches import Inputs
from .filters import machine_rank, objection, rank
from .gates import closed_gate, cores_allowed, note_start
from .lanes import Lane, Run
from .machines import Hold, Slot
from .pool import Budget, Clock, Pool, Seat, seat_of
from .sizes import Request
from .turns import Turns

SHORT_SECONDS = 0.2  # below this, the round trip to the portal would leave cores idle
AHEAD_PER_CORE = 4
# Twice as many of these go ahead, so that their claims and reports can travel in large groups.
TINY_SECONDS = 0.08
_MAX_PASSED = 16


class Placed(NamedTuple):
    holds: list[Hold]
    wake_at: float  # when time alone may let another job start


def match(pool: Pool, clock: Clock) -> Placed:
    return _Pass(pool, clock).run()


def _fullest_last(slots: Sequence[Slot]) -> list[Slot]:
    """Taken from the end: filling the fullest first keeps whole machines free for large jobs."""
    return sorted(slots, key=lambda slot: slot.cpus)[::-1]


class _Pass:
    def __init__(self, pool: Pool, clock: Clock) -> None:
        self.pool, self.clock, self.now = pool, clock, clock.now
        self.holds: list[Hold] = []
        self.wake_at = math.inf
        self.served: dict[Lane, None] = {}
        self.passed: list[Lane] = []  # their turn came, and their first job found no room
        self.tight: dict[Lane, set[Budget]] = {}  # or it found too little of a cap or a limit
        self.warm: dict[Lane, tuple[Inputs, list[Slot]]] = {}

    def run(self) -> Placed:
        pool = self.pool
        changed, pool.changed_slots = list(pool.changed_slots), {}
        if pool.seats:
            earmarks.review(pool, self.clock)
            self._serve_reservations(changed)
            self._serve_favourites(list(pool.open_slots) if pool.fresh_lanes else changed)
            roomy = [slot for slot in changed if slot.has_room]
            self._serve(pool.seats if roomy else pool.fresh_seats(), roomy, pool.fresh_lanes)
            self._claim_ahead(dict.fromkeys([*changed, *(hold.slot for hold in self.holds)]))
        for lane in self.served:
            if not lane.count:
                pool.close(lane)
        if any(slot.machine.ready_at() <= self.now for slot in pool.changed_slots):
            self.wake_at = self.now  # a reservation ended, and others may use its room
        return Placed(self.holds, self.wake_at)

    def _serve_reservations(self, changed: list[Slot]) -> None:
        for slot in changed:
            lane = slot.reservation and slot.reservation.lane
            if lane and (not self._may_keep(lane, slot) or self._try(lane, slot) or not slot.holds):
                self.pool.unreserve(slot)

    def _may_keep(self, lane: Lane, slot: Slot) -> bool:
        return (
            lane.count > 0
            and not self._gated(lane, lane.head.request.cpus)
            and starvation.could_run(lane, slot, self.now)
        )

    def _serve_favourites(self, slots: list[Slot]) -> None:
        """A machine with a RANK takes the jobs that it likes better before the others."""
        for slot in slots:
            if not slot.ranks or not slot.has_room:
                continue
            levels: dict[float, dict[Seat, list[Lane]]] = {}
            for lane in self.pool.lanes():
                if lane.count:
                    level = machine_rank(lane.waiter.terms.shape, slot, self.now)
                    seats = levels.setdefault(level, {})
                    seats.setdefault(seat_of(lane.waiter), []).append(lane)
            for level in sorted(levels, reverse=True)[:-1]:
                self._serve(levels[level], [slot], set())
        self.passed.clear()
        self.tight.clear()

    def _serve(self, seats: Mapping[Seat, list[Lane]], slots: list[Slot], fresh: set[Lane]) -> None:
        """Tries the `fresh` lanes on every open slot, and the others on `slots`."""
        slots = _fullest_last(slots)
        everywhere = _fullest_last(list(self.pool.open_slots)) if fresh else []
        candidates: dict[Lane, list[Slot]] = {}
        turns = Turns(seats, self.now)
        for lane in turns:
            for listed in (slots, everywhere):
                while listed and not listed[-1].has_room:
                    listed.pop()
            if not slots and not (fresh and everywhere):
                break
            if not lane.count or not (slots or lane in fresh):
                continue
            if self._gated(lane, self._least_cores(lane)):
                self._note_tight(lane)
                continue
            if lane not in candidates:
                candidates[lane] = self._by_rank(lane, everywhere if lane in fresh else slots)
            if self._place(lane, candidates[lane]):
                turns.again(lane)
                continue
            # Under a cap, a job may have been left out for its cores rather than for room.
            if (allowed := self._cores_allowed(lane)) == math.inf and not self.pool.earmarks:
                fresh.discard(lane)
            else:
                self.pool.fresh_lanes.add(lane)
                self._note_tight(lane)
            if len(self.passed) >= _MAX_PASSED or lane.head.request.cpus > allowed:
                continue
            if self._wants_open_slot(lane, slots or everywhere):
                self.passed.append(lane)

    def _note_tight(self, lane: Lane) -> None:
        if len(self.tight) < _MAX_PASSED and (tight := earmarks.too_tight(self.pool, lane)):
            self.tight[lane] = tight

    def _least_cores(self, lane: Lane) -> int:
        """A lane with an earmark starts no job but its first."""
        return lane.head.request.cpus if lane in self.pool.earmarks else 1

    def _cores_allowed(self, lane: Lane) -> float:
        return cores_allowed(self.pool, lane.waiter, self._least_cores(lane))

    def _wants_open_slot(self, lane: Lane, slots: list[Slot]) -> bool:
        return any(starvation.could_run(lane, slot, self.now) for slot in slots[-50:])

    def _gated(self, lane: Lane, cores: int) -> bool:
        gate = closed_gate(self.pool, lane.waiter, cores, self.clock)
        if gate:
            self.pool.fresh_lanes.add(lane)  # it has missed its look at the changed slots
            self.wake_at = min(self.wake_at, gate.opens_at)
        return gate is not None

    def _by_rank(self, lane: Lane, slots: list[Slot]) -> list[Slot]:
        shape = lane.waiter.terms.shape
        if not shape.ranks:
            return slots.copy()
        roomy = (slot for slot in slots if slot.has_room)
        return sorted(roomy, key=lambda slot: rank(shape, slot, self.now))

    def _place(self, lane: Lane, slots: list[Slot]) -> bool:
        """A slot that refuses a lane is dropped: within a pass, its room only shrinks."""
        shape = lane.waiter.terms.shape
        warm = self._warm(lane, slots)
        while slots:
            slot = slots[-1]
            while warm and not (shape.ranks and self._likes_more(lane, slot, warm[-1])):
                if warm[-1].cpus > 0 and self._try(lane, warm[-1]):
                    return True
                warm.pop()
            if slot.cpus > 0 and self._try(lane, slot):
                if shape.ranks and slot.view(shape.rank.reads).reads_use:
                    insort(slots, slots.pop(), key=lambda each: rank(shape, each, self.now))
                return True
            slots.pop()
        return False

    def _likes_more(self, lane: Lane, slot: Slot, other: Slot) -> bool:
        shape = lane.waiter.terms.shape
        return rank(shape, slot, self.now) > rank(shape, other, self.now)

    def _warm(self, lane: Lane, slots: list[Slot]) -> list[Slot]:
        """The open slots whose machines hold large inputs of the lane's next job, the best last."""
        shape, pool = lane.waiter.terms.shape, self.pool
        if len(slots) < 2 or not pool.caches:
            return []
        if shape.ranks and slots[-1].view(shape.rank.reads).reads_use:
            return []  # such a rank says how its jobs are to be spread
        inputs = lane.waiter.batch.large_inputs(lane.head.start)
        if lane not in self.warm or self.warm[lane][0] != inputs:
            saved = pool.caches.savings(inputs, slots)

            def worth(slot: Slot) -> tuple[float, int, int]:
                return rank(shape, slot, self.now) if shape.ranks else 0, saved[slot], -slot.cpus

            self.warm[lane] = inputs, sorted(filter(pool.open_slots.__contains__, saved), key=worth)
        return self.warm[lane][1]

    def _try(self, lane: Lane, slot: Slot) -> bool:
        shape = lane.waiter.terms.shape
        if not slot.has_room or objection(shape, slot, self.now):
            return False
        found = self._within(lane, slot)
        if found is None or not self._takes_more(lane, slot):
            return False
        run, request = found
        passed = self.passed
        if run is not lane.head:
            if lane.head.request.cpus <= self._cores_allowed(lane):
                passed = [*passed, lane]
            else:
                self._note_tight(lane)
        for other in passed:
            starvation.overtake(self.pool, other, slot, self.now)
        kept_for_it = slot.reservation and slot.reservation.lane is lane and run is lane.head
        if not kept_for_it and not starvation.admits(slot, lane, self.now):
            self.wake_at = min(self.wake_at, self.now + 1)
            return False
        for other, tight in self.tight.items():
            if earmarks.overtake(self.pool, other, tight, lane.waiter, slot, self.clock):
                self.wake_at = self.now  # the lane may still fit in what is not earmarked
                return False
        self._take(lane, run, request, slot)
        return True

    def _within(self, lane: Lane, slot: Slot) -> tuple[Run, Request] | None:
        """The lane's first job for which the slot has room now."""
        allowed = self._cores_allowed(lane)
        if slot.static and slot.total.cpus > allowed:
            return None
        if self.pool.earmarks and self._gated(lane, self._least_cores(lane)):
            return None  # by one that was made while it tried the slots
        cpus = min(slot.cpus, allowed)
        run = lane.first_within(cpus, slot.memory_mb, slot.disk_kb)
        if run is not lane.head and lane in self.pool.earmarks:
            return None
        request = run and (run.request.on(slot.ad()) if run.request.flexible else run.request)
        if run and request and request.cpus <= cpus and slot.fits(request, lane.waiter.terms.shape):
            return run, request
        return None

    def _takes_more(self, lane: Lane, slot: Slot) -> bool:
        machine, limit = slot.machine, lane.waiter.terms.max_per_machine
        if machine.full or (limit and lane.waiter.batch.line.on_machine[machine.id] >= limit):
            return False
        if lane.waiter.shuns(machine.id) or (machine.quarantined and lane.waiter.terms.run_once):
            return False
        if (ready := machine.ready_at()) > self.now:
            self.pool.changed_slots[slot] = None
            self.wake_at = min(self.wake_at, ready)
            return False
        return True

    def _take(
        self, lane: Lane, run: Run, request: Request, slot: Slot, ahead: bool = False
    ) -> None:
        waiter, now = lane.waiter, self.now
        if run is lane.head:
            lane.overtaken = 0
            self.tight.pop(lane, None)
            if self.pool.earmarks.pop(lane, None):
                self.wake_at = now  # what it held back may fit on slots that this pass has left
            reserved = self.pool.reserved.get(lane, [])
            if reserved and (slot in reserved or len(reserved) >= lane.count):
                self.pool.unreserve(slot if slot in reserved else reserved[-1])
        liked = machine_rank(waiter.terms.shape, slot, now)
        size, devices = slot.share_for(request, waiter.terms.shape)
        hold = Hold(
            slot, slot.free_number(), size, devices, waiter, lane.take(run), now, ahead, liked
        )
        self.pool.take(hold, now)
        slot.machine.pace.start(now)
        note_start(self.pool, waiter, now)
        for account in waiter.accounts:
            account.newcomer, account.served = False, now
        self.holds.append(hold)
        self.served[lane] = None

    def _claim_ahead(self, slots: Mapping[Slot, None]) -> None:
        """Short jobs queue on a full machine, for as long as no other kind has its turn there."""
        for slot in slots:
            machine = slot.machine
            throttled = machine.advert.max_jobs is not None or machine.pace.count or machine.full
            if slot.has_room or slot.static or slot.reservation or slot.ranks or throttled:
                continue
            if machine.redivided or machine.ready_at() > self.now:
                continue
            if not self._runs_short_jobs(slot):
                continue
            turns = Turns(self.pool.seats, self.now)
            for lane in turns:
                if not lane.count or not starvation.could_run(lane, slot, self.now):
                    continue
                if closed_gate(self.pool, lane.waiter, 1, self.clock):
                    continue
                if -slot.cpus >= _most_ahead(lane, slot) or not _may_go_ahead(lane, slot):
                    break
                self._take(lane, lane.head, lane.head.request, slot, ahead=True)
                turns.again(lane)

    def _runs_short_jobs(self, slot: Slot) -> bool:
        """Whether a claim ahead would soon get a core there."""
        batches = {hold.waiter.batch for hold in slot.holds.values()}
        oldest = next(iter(slot.holds.values()), None)
        return (
            oldest is not None
            and self.now - oldest.since < 10 * SHORT_SECONDS
            and all(_is_short(batch.typical_seconds) for batch in batches)
        )


def _is_short(seconds: float | None) -> bool:
    return seconds is not None and seconds < SHORT_SECONDS


def _most_ahead(lane: Lane, slot: Slot) -> int:
    is_tiny = (lane.waiter.batch.typical_seconds or math.inf) < TINY_SECONDS
    return AHEAD_PER_CORE * slot.total.cpus * (2 if is_tiny else 1)


def _may_go_ahead(lane: Lane, slot: Slot) -> bool:
    waiter, request = lane.waiter, lane.head.request
    return (
        _is_short(waiter.batch.typical_seconds)
        and lane.count > slot.total.cpus  # the last ones go to whichever machine is free first
        and not (waiter.terms.restricted or request.extras or request.flexible)
        and all(account.max_cores is None for account in waiter.accounts)
        and not slot.view(waiter.terms.shape.reads).reads_use
    )
