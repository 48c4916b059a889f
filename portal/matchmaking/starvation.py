"""Keeps room for a large job that small ones keep overtaking."""

from .filters import objection
from .lanes import Lane
from .machines import Machine, Slot
from .pool import Pool

MIN_OVERTAKINGS = 4
PATIENCE_SECONDS = 30
_SLOTS_FOR_A_FURTHER_RESERVATION = 20


def could_run(lane: Lane, slot: Slot, now: float) -> bool:
    """Whether the lane's first job would run there, if the slot were empty."""
    shape = lane.waiter.terms.shape
    if lane.waiter.shuns(slot.machine.id):
        return False
    return slot.could_hold(lane.head.request, shape) and not objection(shape, slot, now, empty=True)


def may_add_to(lane: Lane, machine: Machine) -> bool:
    limit = lane.waiter.terms.max_per_machine
    return not limit or lane.waiter.batch.line.on_machine[machine.id] < limit


def loses_patience(passed: Lane, now: float) -> bool:
    """Counts one more overtaking."""
    if not passed.overtaken:
        passed.first_overtaken = now
    passed.overtaken += 1
    return passed.overtaken > MIN_OVERTAKINGS or now - passed.first_overtaken >= PATIENCE_SECONDS


def overtake(pool: Pool, passed: Lane, slot: Slot, now: float) -> None:
    """A job is about to take room that `passed`, whose turn came first, is too large for."""
    if slot.static or slot.reservation or not passed.count or not could_run(passed, slot, now):
        return
    if not may_add_to(passed, slot.machine):
        return
    wanted = min(passed.count, 1 + len(pool.machines) // _SLOTS_FOR_A_FURTHER_RESERVATION)
    if loses_patience(passed, now) and len(pool.reserved.get(passed, ())) < wanted:
        pool.reserve(slot, passed, now)


def admits(slot: Slot, lane: Lane, now: float) -> bool:
    """Whether a reserved slot may take a job other than the one that it is kept for."""
    if slot.reservation is None:
        return True
    kept_for, since = slot.reservation
    if any(hold.evicting for hold in slot.holds.values()):
        return False
    # The reservation holds up no user's first job. That can delay it once for each user.
    owner = lane.waiter.batch.owner
    if owner.newcomer and owner is not kept_for.waiter.batch.owner and owner.served < since:
        return True
    # A job that has run for long will likely go on for as long, so short ones fit in beside it.
    typical = lane.waiter.batch.typical_seconds
    if typical is None or not kept_for.count:
        return False
    old = [
        h.size for h in slot.holds.values() if h.since < since and now - h.since > 4 * typical + 1
    ]
    needs = zip(kept_for.head.request.basics, *(size.basics for size in old), strict=True)
    return any(sum(parts) > total for parts, total in zip(needs, slot.total.basics, strict=True))
