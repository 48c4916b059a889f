"""The machines, the waiting jobs and the running ones, and what has changed since the last pass."""

from bisect import bisect_left, insort
from collections import defaultdict
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from roost import protocol

from .caches import Caches
from .lanes import Batch, Lane, Waiter
from .machines import Hold, Machine, Reservation, Slot
from .pace import Pace
from .sharing import Account
from .sizes import Request

_ORDER = attrgetter("order")


class Clock(NamedTuple):
    now: float  # monotonic
    wall: float  # only for `deferral_time`, which users give as a date


@dataclass(eq=False)
class Limit:
    max_running: int | None = None
    max_starts_per_second: float | None = None
    running: int = 0
    pace: Pace = field(default_factory=Pace)


Budget = Account | Limit  # a cap on cores, or a named limit's count


class Earmark(NamedTuple):
    """What is kept of caps and limits for a lane's first job."""

    slot: Slot  # one on which it could run
    amounts: dict[Budget, int]


class Seat(NamedTuple):
    """Where lanes take their turn: a user within a group, or alone."""

    nice: bool
    party: Account
    user: Account


def seat_of(waiter: Waiter) -> Seat:
    owner = waiter.batch.owner
    return Seat(waiter.terms.nice, waiter.group or owner, owner)


class Pool:
    def __init__(self) -> None:
        self.machines: dict[int, Machine] = {}
        self.limits: defaultdict[str, Limit] = defaultdict(Limit)
        self.seats: dict[Seat, list[Lane]] = {}
        self.machines_read: frozenset[str] = frozenset()  # of a job's ad; it only grows
        self.open_slots: dict[Slot, None] = {}  # with a free core, on an available machine
        self.caches = Caches()
        self.reserved: dict[Lane, list[Slot]] = {}
        self.earmarks: dict[Lane, Earmark] = {}  # the oldest first
        # A pass tries fresh lanes on every open slot, and the others only on the changed slots.
        self.fresh_lanes: set[Lane] = set()
        self.changed_slots: dict[Slot, None] = {}

    def describe(self, machine: Machine, advert: protocol.Advert) -> None:
        """Adds a machine, or takes note of its new advert, owner, group or role."""
        self._forget_slots(machine)
        self.machines[machine.id] = machine
        machine.describe(advert)
        self.machines_read = self.machines_read.union(*(slot.reads for slot in machine.slots))
        for slot in machine.former_slots:
            self.unreserve(slot)
        self.touch(machine)

    def drop(self, machine: Machine) -> None:
        machine.absence = "gone"
        self.touch(machine)
        self._forget_slots(machine)
        self.caches.replace(machine, ())
        del self.machines[machine.id]

    def _forget_slots(self, machine: Machine) -> None:
        for slot in machine.slots:
            self.open_slots.pop(slot, None)
            self.changed_slots.pop(slot, None)

    def touch(self, machine: Machine) -> None:
        """The machine may take a job that it would not have taken before, or the reverse."""
        if not machine.available:
            self._forget_slots(machine)
        for slot in machine.slots:
            if not machine.available:
                self.unreserve(slot)
                continue
            self.changed_slots[slot] = None
            if slot.has_room:
                self.open_slots[slot] = None

    def tick(self) -> None:
        """Has the next pass look again at whatever time alone may have changed."""
        self.changed_slots.update((slot, None) for slot in self.open_slots if slot.volatile)
        lanes = [lane for lane in self.lanes() if lane.waiter.terms.shape.needs_another_look()]
        self.fresh_lanes.update(lanes)
        for shape in (lane.waiter.terms.shape for lane in lanes):
            shape.refusals_seen = shape.effort.refusals

    def lanes(self) -> list[Lane]:
        return [lane for lanes in self.seats.values() for lane in lanes]

    def fresh_seats(self) -> dict[Seat, list[Lane]]:
        """Like `seats`, with the fresh lanes alone. It does not go through the others."""
        fresh: dict[Seat, list[Lane]] = {}
        for lane in sorted(self.fresh_lanes, key=_ORDER):
            fresh.setdefault(seat_of(lane.waiter), []).append(lane)
        return {seat: fresh[seat] for seat in self.seats if seat in fresh}

    def wait(self, waiter: Waiter, procs: range, request: Request) -> Lane:
        key = (waiter.terms, waiter.untried, waiter.after_trial, request.extras, request.flexible)
        lane = waiter.batch.lanes.get(key)
        if lane is None:
            lane = waiter.batch.lanes[key] = Lane(waiter, key, procs.start)
            insort(self.seats.setdefault(seat_of(waiter), []), lane, key=_ORDER)
            for account in waiter.accounts:
                account.newcomer |= not account.lanes and not account.cores
                account.lanes += 1
        lane.add(procs, request)
        self.fresh_lanes.add(lane)
        return lane

    def close(self, lane: Lane) -> None:
        waiter, seat = lane.waiter, seat_of(lane.waiter)
        lanes = self.seats[seat]
        del lanes[lanes.index(lane, bisect_left(lanes, lane.order, key=_ORDER))]
        if not lanes:
            del self.seats[seat]
        del waiter.batch.lanes[lane.key]
        for account in waiter.accounts:
            account.lanes -= 1
        self.fresh_lanes.discard(lane)
        self.earmarks.pop(lane, None)
        for slot in list(self.reserved.get(lane, ())):
            self.unreserve(slot)

    def close_all(self, batch: Batch) -> None:
        for lane in reversed(list(batch.lanes.values())):
            self.close(lane)

    def reserve(self, slot: Slot, lane: Lane, now: float) -> None:
        self.unreserve(slot)
        slot.reservation = Reservation(lane, now)
        self.reserved.setdefault(lane, []).append(slot)

    def unreserve(self, slot: Slot) -> None:
        if slot.reservation:
            lane = slot.reservation.lane
            slot.reservation = None
            self.reserved[lane].remove(slot)
            if not self.reserved[lane]:
                del self.reserved[lane]
            if slot.machine.available and slot in slot.machine.slots:
                self.changed_slots[slot] = None

    def take(self, hold: Hold, now: float) -> None:
        hold.slot.add(hold)
        if not hold.slot.has_room:
            self.open_slots.pop(hold.slot, None)
        self._count(hold, +1, now)

    def release(self, hold: Hold, now: float) -> None:
        hold.slot.remove(hold)
        self._count(hold, -1, now)
        self.touch(hold.slot.machine)

    def _count(self, hold: Hold, sign: int, now: float) -> None:
        batch = hold.waiter.batch
        batch.cores += sign * hold.size.cpus
        batch.line.running += sign
        batch.line.on_machine[hold.slot.machine.id] += sign
        for account in hold.waiter.accounts:
            account.charge(sign * hold.size.cpus, now)
        for name, amount in hold.waiter.terms.limits:
            self.limits[name].running += sign * amount
