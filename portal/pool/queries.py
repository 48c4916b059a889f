"""Machines as the API and the pages show them."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from django.db.models import QuerySet

from portal.jobs.models import LIVE, Attempt, Bar
from portal.matchmaking import machines as matching
from portal.matchmaking.machines import Use, machine_ad
from portal.refusals import Refusal
from roost.classad import Ad, Expr, ParseError, Value, parse, to_json
from roost.protocol import Advert, Slot
from roost.records import DeviceRow, MachineRow, ResourceRow, SlotRow

from .models import Machine, Standing

MAX_CONSTRAINT_SECONDS = 2.0
_MACHINES_PER_READ = 128
# An agent advertises every slot as a new job would find it, so these come from the attempts.
_UNCLAIMED: dict[str, Value] = {"State": "Unclaimed", "Activity": "Idle"}
_CLAIMED: dict[str, Value] = {"State": "Claimed", "Activity": "Busy"}
_NO_ADVERT = Advert(ad={}, slots=[], runs_anyone=False)


class _Held(NamedTuple):
    slot: int
    cpus: int
    memory_mb: int
    disk_kb: int
    resources: dict[str, int] | None
    devices: dict[str, list[str]] | None
    ahead: bool


def machine_rows(
    constraint: str = "",
    after: int | None = None,
    limit: int = 100,
    ids: Collection[int] | None = None,
) -> tuple[list[MachineRow], int | None]:
    """In the order of enrolment, without revoked ones; and the id after which more follow."""
    wanted = _Constraint(constraint) if constraint.strip() else None
    found = list(islice(_rows(wanted, after or 0, ids), limit + 1))
    return found[:limit], found[limit - 1].id if len(found) > limit else None


def machine_row(machine_id: int) -> MachineRow:
    rows, _ = machine_rows(ids=[machine_id] if machine_id < 2**63 else [])
    if not rows:
        raise Refusal(f"There is no machine {machine_id}.", code="not_found", status=404)
    return rows[0]


class _Constraint:
    """It picks a machine if it holds for the machine as a whole, or for one of its slots."""

    def __init__(self, text: str) -> None:
        self._spent = 0.0
        try:
            self._expression = parse(text)
        except ParseError as error:
            raise Refusal(
                f'The constraint is not an expression: {error}. Write one like OpSys == "LINUX".',
                code="bad_constraint",
            ) from None

    def holds(self, ad: Ad) -> bool:
        started = time.thread_time()
        holds = self._expression.holds(ad, ad)
        self._spent += time.thread_time() - started
        if self._spent > MAX_CONSTRAINT_SECONDS:
            raise Refusal("The constraint takes too long. Simplify it.", code="bad_constraint")
        return holds


def _rows(
    wanted: _Constraint | None, after: int, ids: Collection[int] | None
) -> Iterator[MachineRow]:
    machines = Machine.objects.exclude(standing=Standing.REVOKED).filter(pk__gt=after)
    if ids is not None:
        machines = machines.filter(pk__in=ids)
    local = local_machines()
    bars = Counter(Bar.objects.filter(batch__finished=None).values_list("machine", flat=True))
    for machine, held in _with_attempts(machines):
        advert = msgspec.json.decode(machine.advert, type=Advert) if machine.advert else _NO_ADVERT
        slots = [_slot_row(slot, held) for slot in advert.slots]
        use = _use(slots)
        ad = machine_ad(machine.name, machine.owner.username, machine.group, advert, use)
        if wanted is None or any(
            wanted.holds(each) for each in chain([ad], _slot_ads(machine, advert, slots))
        ):
            row = _row(machine, advert, slots, ad)
            row.runs_local_jobs, row.bars = machine.pk in local, bars[machine.pk]
            yield row


def _with_attempts(machines: QuerySet[Machine]) -> Iterator[tuple[Machine, list[_Held]]]:
    """Some at a time, so that one page of a large pool does not read all of it."""
    some, after = machines.select_related("owner").order_by("pk"), 0
    while found := list(some.filter(pk__gt=after)[:_MACHINES_PER_READ]):
        held: defaultdict[int, list[_Held]] = defaultdict(list)
        attempts = Attempt.objects.filter(LIVE, machine__in=found)
        for machine_id, *share in attempts.values_list("machine", *_Held._fields):
            held[machine_id].append(_Held(*share))
        yield from ((machine, held[machine.pk]) for machine in found)
        if len(found) < _MACHINES_PER_READ:
            return
        after = found[-1].pk


def local_machines() -> set[int]:
    """Where local and scheduler jobs run."""
    machines = Machine.objects.exclude(standing=Standing.REVOKED).values_list("pk", flat=True)
    return set(machines.filter(runs_local_jobs=True) or machines.filter(is_portals_own=True))


def _slot_ads(machine: Machine, advert: Advert, rows: list[SlotRow]) -> Iterator[Ad]:
    """Each slot as it is now. One that is partly used is both unclaimed and claimed."""
    matched = matching.Machine(machine.pk, machine.name, machine.owner.username, machine.group)
    matched.describe(advert)
    jobs = sum(row.jobs for row in rows)
    for row in rows:
        free: dict[str, Value] = {
            "Cpus": max(0, row.cpus - row.used_cpus),
            "Memory": max(0, row.memory_mb - row.used_memory_mb),
            "Disk": max(0, row.disk_kb - row.used_disk_kb),
            "NumDynamicSlots": row.jobs,
            "NumRunningJobs": jobs,
            **{each.name: max(0, each.total - each.used) for each in row.resources},
        }
        ad = Ad(free, matched.slot(row.id).empty_ad)
        if row.used_cpus < row.cpus:
            yield Ad(_UNCLAIMED, ad)
        if row.jobs:
            yield Ad(_CLAIMED, ad)


def _slot_row(slot: Slot, held: list[_Held]) -> SlotRow:
    """A claim that was made ahead waits for room, so it is counted only while there is some."""
    own = {name: text for name, text in slot.ad.items() if name not in _UNCLAIMED}
    row = SlotRow(
        id=slot.id,
        static=slot.static,
        jobs=0,
        cpus=slot.cpus,
        used_cpus=0,
        memory_mb=slot.memory_mb,
        used_memory_mb=0,
        disk_kb=slot.disk_kb,
        used_disk_kb=0,
        resources=_resources(slot, [each for each in held if each.slot == slot.id]),
        ad=_attributes(Ad.from_text(own)),
    )
    for share in sorted((each for each in held if each.slot == slot.id), key=attrgetter("ahead")):
        if share.ahead and (
            row.used_cpus + share.cpus > row.cpus
            or row.used_memory_mb + share.memory_mb > row.memory_mb
        ):
            continue
        row.jobs += 1
        row.used_cpus += share.cpus
        row.used_memory_mb += share.memory_mb
        row.used_disk_kb += share.disk_kb
    return row


def _resources(slot: Slot, held: list[_Held]) -> list[ResourceRow]:
    used = sum((Counter(each.resources) for each in held if each.resources), Counter[str]())
    rows = {
        name: ResourceRow(name, total, used[name.lower()]) for name, total in slot.resources.items()
    }
    for name, devices in slot.devices.items():
        taken = {id for each in held for id in (each.devices or {}).get(name.lower(), ())}
        listed = [
            DeviceRow(each.id, each.id in taken, _attributes(Ad.from_text(each.ad)))
            for each in devices
        ]
        rows[name] = ResourceRow(name, len(devices), used[name.lower()], listed)
    return [row for row in rows.values() if row.total]


def _summed(slots: list[SlotRow]) -> list[ResourceRow]:
    sums: dict[str, ResourceRow] = {}
    for each in (resource for slot in slots for resource in slot.resources):
        row = sums.setdefault(each.name.lower(), ResourceRow(each.name, 0, 0))
        row.total += each.total
        row.used += each.used
        row.devices += each.devices
    return list(sums.values())


def _use(slots: list[SlotRow]) -> Use:
    return Use(
        sum(slot.jobs for slot in slots),
        sum(slot.used_cpus for slot in slots),
        sum(slot.used_memory_mb for slot in slots),
        sum(slot.used_disk_kb for slot in slots),
        {each.name.lower(): each.used for each in _summed(slots)},
    )


def _row(machine: Machine, advert: Advert, slots: list[SlotRow], ad: Ad) -> MachineRow:
    jobs = sum(slot.jobs for slot in slots)
    return MachineRow(
        name=machine.name,
        state=_state(machine, advert, jobs),
        ad=_attributes(ad),
        id=machine.pk,
        owner=machine.owner.username,
        group=machine.group,
        standing=machine.standing,
        last_seen=machine.last_seen,
        version=advert.version,
        note=advert.paused,
        runs_anyone=advert.runs_anyone,
        jobs=jobs,
        cpus=sum(slot.cpus for slot in slots),
        used_cpus=sum(slot.used_cpus for slot in slots),
        memory_mb=sum(slot.memory_mb for slot in slots),
        used_memory_mb=sum(slot.used_memory_mb for slot in slots),
        slots=slots,
        resources=_summed(slots),
        quarantined=machine.quarantined,
    )


def _state(machine: Machine, advert: Advert, jobs: int) -> str:
    if not machine.connected:
        return "offline"
    if machine.standing != Standing.ACTIVE:
        return machine.standing
    if advert.paused:
        return "paused"
    if machine.quarantined:
        return "quarantined"
    return "busy" if jobs else "idle"


def _attributes(ad: Ad) -> dict[str, Any]:
    return {name: _shown(ad, name) for name in sorted(ad.names(), key=str.lower)}


def _shown(ad: Ad, name: str) -> Any:
    found = ad.find(name.lower())
    if isinstance(found, Expr) and found.references.all:
        return found.text
    return to_json(ad.evaluate(name))
