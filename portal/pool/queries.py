"""Machines as the API and the pages show them."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from portal.jobs.models import LIVE, Attempt
from portal.matchmaking.machines import Use, machine_ad
from portal.refusals import Refusal
from roost.classad import Ad, Expr, ParseError, parse, to_json
from roost.protocol import Advert, Slot
from roost.records import MachineRow, SlotRow

from .models import Machine, Standing

MAX_CONSTRAINT_SECONDS = 2.0
_NO_ADVERT = Advert(ad={}, slots=[], runs_anyone=False)


class _Held(NamedTuple):
    slot: int
    cpus: int
    memory_mb: int
    disk_kb: int
    resources: dict[str, int] | None
    ahead: bool


def machine_rows(
    constraint: str = "",
    after: int | None = None,
    limit: int = 100,
    ids: Collection[int] | None = None,
) -> tuple[list[MachineRow], int | None]:
    """In the order of enrolment, without revoked ones; and the id after which more follow."""
    wanted = _parsed(constraint) if constraint.strip() else None
    found = list(islice(_rows(wanted, after or 0, ids), limit + 1))
    return found[:limit], found[limit - 1].id if len(found) > limit else None


def machine_row(machine_id: int) -> MachineRow:
    rows, _ = machine_rows(ids=[machine_id] if machine_id < 2**63 else [])
    if not rows:
        raise Refusal(f"There is no machine {machine_id}.", code="not_found", status=404)
    return rows[0]


def _parsed(constraint: str) -> Expr:
    try:
        return parse(constraint)
    except ParseError as error:
        raise Refusal(
            f'The constraint is not an expression: {error}. Write one like OpSys == "LINUX".',
            code="bad_constraint",
        ) from None


def _rows(wanted: Expr | None, after: int, ids: Collection[int] | None) -> Iterator[MachineRow]:
    machines = Machine.objects.exclude(standing=Standing.REVOKED).filter(pk__gt=after)
    attempts = Attempt.objects.filter(LIVE, machine__gt=after)
    if ids is not None:
        machines, attempts = machines.filter(pk__in=ids), attempts.filter(machine__in=ids)
    held: defaultdict[int, list[_Held]] = defaultdict(list)
    for machine_id, *share in attempts.values_list("machine", *_Held._fields):
        held[machine_id].append(_Held(*share))
    spent = 0.0
    for machine in machines.select_related("owner").order_by("pk"):
        advert = msgspec.json.decode(machine.advert, type=Advert) if machine.advert else _NO_ADVERT
        slots = [_slot_row(slot, held[machine.pk]) for slot in advert.slots]
        use = _use(slots, held[machine.pk])
        ad = machine_ad(machine.name, machine.owner.username, machine.group, advert, use)
        started = time.thread_time()
        fits = wanted is None or wanted.holds(ad, ad)
        spent += time.thread_time() - started
        if spent > MAX_CONSTRAINT_SECONDS:
            raise Refusal("The constraint takes too long. Simplify it.", code="bad_constraint")
        if fits:
            yield _row(machine, advert, slots, ad)


def _slot_row(slot: Slot, held: list[_Held]) -> SlotRow:
    """A claim that was made ahead waits for room, so it is counted only while there is some."""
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


def _use(slots: list[SlotRow], held: list[_Held]) -> Use:
    return Use(
        sum(slot.jobs for slot in slots),
        sum(slot.used_cpus for slot in slots),
        sum(slot.used_memory_mb for slot in slots),
        sum(slot.used_disk_kb for slot in slots),
        sum((Counter(each.resources) for each in held if each.resources), Counter[str]()),
    )


def _row(machine: Machine, advert: Advert, slots: list[SlotRow], ad: Ad) -> MachineRow:
    jobs = sum(slot.jobs for slot in slots)
    return MachineRow(
        name=machine.name,
        state=_state(machine, advert, jobs),
        ad={name: _shown(ad, name) for name in sorted(ad.names(), key=str.lower)},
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
    )


def _state(machine: Machine, advert: Advert, jobs: int) -> str:
    if not machine.connected:
        return "offline"
    if machine.standing != Standing.ACTIVE:
        return machine.standing
    if advert.paused:
        return "paused"
    return "busy" if jobs else "idle"


def _shown(ad: Ad, name: str) -> Any:
    found = ad.find(name.lower())
    if isinstance(found, Expr) and found.references.all:
        return found.text
    return to_json(ad.evaluate(name))
