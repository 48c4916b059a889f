"""Machines and their slots: what they are, and what is left of them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count, filterfalse
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from roost import protocol
from roost.classad import Ad, Expr, Value

from .pace import Pace
from .shapes import Shape, is_volatile, texts_of
from .sizes import Request, amounts

if TYPE_CHECKING:
    from .lanes import Lane, Waiter

T = TypeVar("T")
Devices = Mapping[str, list[str]]
_FROM_THE_RECORD = {"machine", "name", "machineowner", "machinegroup"}
_NO_ADVERT = protocol.Advert(ad={}, slots=[], runs_anyone=False)


class Use(NamedTuple):
    """What a machine's live attempts hold."""

    jobs: int = 0
    cpus: int = 0
    memory_mb: int = 0
    disk_kb: int = 0
    extras: Mapping[str, int] = {}  # by lower-cased name


def machine_ad(name: str, owner: str, group: str, advert: protocol.Advert, use: Use) -> Ad:
    """The machine as a whole. `Cpus`, `Memory` and `Disk` are what is free."""
    cpus = sum(slot.cpus for slot in advert.slots)
    memory = sum(slot.memory_mb for slot in advert.slots)
    disk = sum(slot.disk_kb for slot in advert.slots)
    values: dict[str, Value] = {
        "Machine": name,
        "Name": name,
        "MachineOwner": owner,
        "MachineGroup": group,
        "TotalCpus": cpus,
        "TotalMemory": memory,
        "TotalDisk": disk,
        "Cpus": max(0, cpus - use.cpus),
        "Memory": max(0, memory - use.memory_mb),
        "Disk": max(0, disk - use.disk_kb),
        "NumRunningJobs": use.jobs,
    }
    extras: Counter[str] = Counter({"GPUs": 0})
    for slot in advert.slots:
        extras.update(_extras(slot))
    for resource, amount in extras.items():
        values[f"Total{resource}"] = amount
        values[resource] = max(0, amount - use.extras.get(resource.lower(), 0))
    return Ad(values, Ad.from_text(advert.ad))


def _extras(slot: protocol.Slot) -> dict[str, int]:
    return _unreserved(slot.resources | {name: len(each) for name, each in slot.devices.items()})


def _unreserved(advertised: Mapping[str, T]) -> dict[str, T]:
    """Jobs are kept to trusted machines by these names, so no slot may redefine them."""
    return {name: each for name, each in advertised.items() if name.lower() not in _FROM_THE_RECORD}


@dataclass(eq=False, slots=True)
class Hold:
    """The share of a slot that one attempt has."""

    slot: "Slot"
    number: int  # the 3 of "slot1_3"
    size: Request
    devices: Devices
    waiter: "Waiter"
    proc: int
    since: float
    ahead: bool = False
    machine_rank: float = 0
    evicting: bool = False

    @property
    def name(self) -> str:
        return f"slot{self.slot.id}" if self.slot.static else f"slot{self.slot.id}_{self.number}"


class Reservation(NamedTuple):
    lane: "Lane"
    since: float


class View(NamedTuple):
    """What an expression sees of a slot."""

    fixed: str
    reads_use: bool
    volatile: bool


class Slot:
    def __init__(self, machine: "Machine", slot_id: int) -> None:
        self.machine, self.id = machine, slot_id
        self.holds: dict[int, Hold] = {}
        self.ahead = 0  # how many of them were claimed beyond its size
        self.reservation: Reservation | None = None
        self.describe(protocol.Slot(id=slot_id, cpus=0, memory_mb=0, disk_kb=0))

    def describe(self, advert: protocol.Slot) -> None:
        self.static = advert.static
        extras = _extras(advert)
        self.spellings = {name.lower(): name for name in extras}
        self.total_extras = {name.lower(): amount for name, amount in extras.items()}
        sized = (advert.cpus, advert.memory_mb, advert.disk_kb)
        self.total = Request(*sized, tuple(sorted(self.total_extras.items())))
        self.devices = {
            name.lower(): {device.id: Ad.from_text(device.ad) for device in devices}
            for name, devices in advert.devices.items()
        }
        self.cpus, self.memory_mb, self.disk_kb = sized  # free; below zero with claims ahead
        self.extras = dict(self.total_extras)
        for hold in self.holds.values():
            self._count(hold.size, -1)
        own = Ad.from_text(_unreserved(advert.ad), self.machine.ad)
        self.empty_ad = Ad(self._identity(extras), own)
        self.chooses = self.empty_ad.find("start") not in (None, True)
        self.ranks = isinstance(self.empty_ad.find("rank"), Expr)
        self._use_names = {
            "cpus",
            "memory",
            "disk",
            "numdynamicslots",
            "numrunningjobs",
            *self.extras,
        }
        self.views: dict[frozenset[str], View] = {}
        self.reads = _names_read(self.empty_ad)
        self.volatile = is_volatile(self.empty_ad, self.empty_ad.closure(("start", "rank")))

    def _identity(self, extras: Mapping[str, int]) -> dict[str, Value]:
        sizes = {"Cpus": self.total.cpus, "Memory": self.total.memory_mb}
        sizes |= {"Disk": self.total.disk_kb, "GPUs": 0, **extras}
        return {
            "Name": f"slot{self.id}@{self.machine.name}",
            "SlotID": self.id,
            "SlotType": "Static" if self.static else "Partitionable",
            "PartitionableSlot": not self.static,
            "NumDynamicSlots": 0,
            **sizes,
            **{f"TotalSlot{name}": amount for name, amount in sizes.items()},
        }

    def use(self) -> dict[str, Value]:
        return {
            "Cpus": self.cpus,
            "Memory": self.memory_mb,
            "Disk": self.disk_kb,
            "NumDynamicSlots": len(self.holds),
            "NumRunningJobs": self.machine.running,
            **self.extras,
        }

    def ad(self, empty: bool = False) -> Ad:
        return self.empty_ad if empty else Ad(self.use(), self.empty_ad)

    def held_ad(self, hold: Hold) -> Ad:
        """The slot as its attempt sees it."""
        size = hold.size
        values: dict[str, Value] = {"Cpus": size.cpus, "Memory": size.memory_mb}
        values |= {"Disk": size.disk_kb, "Name": f"{hold.name}@{self.machine.name}"}
        values |= dict.fromkeys(self.extras, 0) | dict(size.extras)
        values |= {f"Assigned{name}": ",".join(ids) for name, ids in hold.devices.items()}
        return Ad(values, self.empty_ad)

    def view(self, reads: frozenset[str]) -> View:
        view = self.views.get(reads)
        if view is None:
            ad = self.empty_ad
            names = ad.closure(reads)
            reads_use = not names.isdisjoint(self._use_names)
            view = self.views[reads] = View(texts_of(ad, names), reads_use, is_volatile(ad, names))
        return view

    @property
    def has_room(self) -> bool:
        return self.cpus > 0 and not (self.static and self.holds)

    def suitable_devices(self, name: str, shape: Shape, empty: bool) -> list[str]:
        holds = self.machine.holds() if self.machine.redivided else self.holds.values()
        taken = () if empty else {each for hold in holds for each in hold.devices.get(name, ())}
        wish = shape.require_gpus if name == "gpus" else None
        return [
            device
            for device, ad in self.devices[name].items()
            if device not in taken
            and (wish is None or shape.effort.run(partial(wish.holds, ad, shape.ad)))
        ]

    def has_extras(self, request: Request, shape: Shape, empty: bool = False) -> bool:
        free = self.total_extras if empty else self.extras
        return all(
            free.get(name, 0) >= amount
            and (
                name not in self.devices or len(self.suitable_devices(name, shape, empty)) >= amount
            )
            for name, amount in request.extras
        )

    def fits(self, request: Request, shape: Shape) -> bool:
        return (
            self.has_room
            and request.cpus <= self.cpus
            and request.memory_mb <= self.memory_mb
            and request.disk_kb <= self.disk_kb
            and self.has_extras(request, shape)
            and (not self.machine.redivided or self._fits_beside_older_holds(request))
        )

    def _fits_beside_older_holds(self, request: Request) -> bool:
        machine = self.machine
        if self.static and any(self._has(*each) for each in _devices(machine.holds())):
            return False
        wanted = [self.total if self.static else request, *_sizes(machine.holds())]
        return _within(wanted, [slot.total for slot in machine.slots])

    def _has(self, name: str, device: str) -> bool:
        return device in self.devices.get(name, ())

    @property
    def overflows(self) -> bool:
        """Whether its attempts hold more than it has, as they may after a new configuration."""
        holds = self.holds.values()
        has_devices = all(self._has(*each) for each in _devices(holds))
        return bool(holds) and not (has_devices and _within(_sizes(holds), [self.total]))

    def could_hold(self, request: Request, shape: Shape) -> bool:
        """Whether it would have room if it were empty."""
        sized, total = request.on(self.empty_ad), self.total
        return (
            sized is not None
            and sized.cpus <= total.cpus
            and sized.memory_mb <= total.memory_mb
            and sized.disk_kb <= total.disk_kb
            and self.has_extras(sized, shape, empty=True)
        )

    def share_for(self, request: Request, shape: Shape) -> tuple[Request, Devices]:
        if self.static:
            return self.total, {name: list(devices) for name, devices in self.devices.items()}
        return request, {
            name: self.suitable_devices(name, shape, empty=False)[:amount]
            for name, amount in request.extras
            if name in self.devices
        }

    def free_number(self) -> int:
        return next(filterfalse(self.holds.__contains__, count(1)))

    def add(self, hold: Hold) -> None:
        self.holds[hold.number] = hold
        self._count(hold.size, -1)
        self.ahead += hold.ahead
        self.machine.running += 1

    def remove(self, hold: Hold) -> None:
        del self.holds[hold.number]
        self._count(hold.size, +1)
        self.ahead -= hold.ahead
        self.machine.running -= 1
        if self.machine.redivided:
            self.machine.review_holds()

    def _count(self, size: Request, sign: int) -> None:
        self.cpus += sign * size.cpus
        self.memory_mb += sign * size.memory_mb
        self.disk_kb += sign * size.disk_kb
        for name, amount in size.extras:
            self.extras[name] = self.extras.get(name, 0) + sign * amount


def _sizes(holds: Iterable[Hold]) -> list[Request]:
    return [hold.size for hold in holds if not hold.ahead]


def _devices(holds: Iterable[Hold]) -> list[tuple[str, str]]:
    return [(name, each) for hold in holds for name, ids in hold.devices.items() for each in ids]


def _within(wanted: Iterable[Request], offered: Iterable[Request]) -> bool:
    """A resource that is no longer offered at all is in nobody's way."""
    left: Counter[str] = Counter()
    for size in offered:
        left.update(amounts(size))
    for size in wanted:
        left.subtract({name: amount for name, amount in amounts(size).items() if name in left})
    return min(left.values(), default=0) >= 0


def _names_read(ad: Ad) -> frozenset[str]:
    """The attributes of a job that this ad's expressions may read."""
    read: set[str] = set()
    for name in ad.names():
        if isinstance(entry := ad.find(name.lower()), Expr):
            references = entry.references
            read |= references.target | {each for each in references.bare if each not in ad}
    return frozenset(read)


class Machine:
    def __init__(self, machine_id: int, name: str, owner: str, group: str = "") -> None:
        self.id, self.name, self.owner, self.group = machine_id, name, owner, group
        self.runs_local_jobs = False
        self.absence = "offline"  # why the portal gives it nothing; empty if it does
        self.resting_until = -math.inf  # after it gave a claim back
        # In quarantine it gets one job now and then, and is readmitted when one completes.
        self.quarantined = False
        self.probe_at, self.probe_seconds = -math.inf, 0.0
        self.last_success: float | None = None
        self.running = 0
        self.pace = Pace()
        self._slots: dict[int, Slot] = {}
        self.describe(_NO_ADVERT)

    def describe(self, advert: protocol.Advert) -> None:
        self.advert = advert
        self.ad = machine_ad(self.name, self.owner, self.group, advert, Use())
        self.pace.set(advert.start_count, advert.start_seconds)
        for each in advert.slots:
            self.slot(each.id).describe(each)
        self.slots = list({each.id: self._slots[each.id] for each in advert.slots}.values())
        self.former_slots = [slot for slot in self._slots.values() if slot not in self.slots]
        self.review_holds()

    def review_holds(self) -> None:
        """Attempts outlive a change of slots, and may then hold what another slot seems to have."""
        self.redivided = any(slot.holds for slot in self.former_slots) or (
            len(self.slots) > 1 and any(slot.overflows for slot in self.slots)
        )

    def slot(self, slot_id: int) -> Slot:
        if slot_id not in self._slots:
            self._slots[slot_id] = Slot(self, slot_id)
        return self._slots[slot_id]

    def holds(self) -> Iterable[Hold]:
        return (hold for slot in self._slots.values() for hold in slot.holds.values())

    @property
    def available(self) -> bool:
        return not self.absence and not self.advert.paused

    @property
    def full(self) -> bool:
        limit = 1 if self.quarantined else self.advert.max_jobs
        return limit is not None and self.running >= limit

    def ready_at(self) -> float:
        ready = max(self.pace.ready_at(), self.resting_until)
        return max(ready, self.probe_at) if self.quarantined else ready
