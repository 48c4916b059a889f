"""A machine's RANK makes room for the jobs that it prefers."""

from .filters import machine_rank
from .gates import closed_gate
from .lanes import Lane
from .machines import Hold, Slot
from .pool import Clock, Pool
from .starvation import could_run


def choose_evictions(pool: Pool, clock: Clock) -> list[Hold]:
    """Call it after a pass, when no waiting job has room. The slot is then kept for the job."""
    machines = (machine for machine in pool.machines.values() if machine.available)
    slots = [slot for each in machines for slot in each.slots if slot.ranks and slot.holds]
    lanes = pool.lanes() if slots else []
    evicted = []
    for slot in slots:
        if any(hold.evicting for hold in slot.holds.values()):
            continue
        ranked = [(machine_rank(lane.waiter.terms.shape, slot, clock.now), lane) for lane in lanes]
        for rank, lane in sorted(ranked, key=lambda pair: -pair[0]):
            if _deserves(pool, lane, slot, clock) and (victims := _victims(lane, slot, rank)):
                pool.reserve(slot, lane, clock.now)
                for hold in victims:
                    hold.evicting = True
                evicted += victims
                break
    return evicted


def _deserves(pool: Pool, lane: Lane, slot: Slot, clock: Clock) -> bool:
    limit = lane.waiter.terms.max_per_machine
    return (
        len([each for each in pool.reserved.get(lane, ()) if each is not slot]) < lane.count
        and could_run(lane, slot, clock.now)
        and not (limit and lane.waiter.batch.line.on_machine[slot.machine.id] >= limit)
        and not closed_gate(pool, lane.waiter, lane.head.request.cpus, clock)
    )


def _victims(lane: Lane, slot: Slot, rank: float) -> list[Hold]:
    """The least liked and then the youngest, until the job fits; none if that is not enough."""
    wanted = lane.head.request.on(slot.empty_ad) or lane.head.request
    lacking = {" cores": wanted.cpus - slot.cpus, " memory": wanted.memory_mb - slot.memory_mb}
    lacking |= {" disk": wanted.disk_kb - slot.disk_kb, " jobs": int(slot.machine.full)}
    lacking |= {name: amount - slot.extras.get(name, 0) for name, amount in wanted.extras}
    lesser = [hold for hold in slot.holds.values() if hold.machine_rank < rank]
    victims = []
    for hold in sorted(lesser, key=lambda hold: (hold.machine_rank, -hold.since)):
        size = hold.size
        freed = {" cores": size.cpus, " memory": size.memory_mb, " disk": size.disk_kb, " jobs": 1}
        freed |= dict(size.extras)
        if any(amount > 0 and freed.get(name) for name, amount in lacking.items()):
            victims.append(hold)
            lacking = {name: amount - freed.get(name, 0) for name, amount in lacking.items()}
    return victims if max(lacking.values()) <= 0 else []
