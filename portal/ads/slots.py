"""Slots as HTCondor lists them: what is left of each, and the share that each job holds."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import msgspec

from portal.accounts.models import User
from portal.jobs import access
from portal.jobs.models import LIVE, PROC_BITS, PROC_MASK, Attempt, AttemptState
from portal.matchmaking import machines as matching
from portal.pool.models import Machine, Standing
from roost.ad_records import SlotAd
from roost.classad import UNDEFINED, Ad, Value
from roost.condor_version import VERSION
from roost.protocol import Advert

from .jobs import PAGE_CHARACTERS, PAGE_SECONDS
from .projecting import Wanted

Values = dict[str, Value]
_DRAINED = (Standing.DRAINING, Standing.RETIRED)


def page(user: User, wanted: Wanted, after: int, limit: int) -> tuple[list[SlotAd], int | None]:
    """Whole machines, with the id after which the next page starts."""
    machines = Machine.objects.filter(connected=True, pk__gt=after).exclude(advert="")
    machines = machines.exclude(standing=Standing.REVOKED).select_related("owner").order_by("pk")
    held: defaultdict[int, list[Attempt]] = defaultdict(list)
    for attempt in Attempt.objects.filter(LIVE, machine__gt=after).order_by("ahead", "pk"):
        held[attempt.machine_id].append(attempt)
    batches = {each.job_id >> PROC_BITS for each in chain(*held.values())}
    owners = dict(access.visible(user).filter(pk__in=batches).values_list("pk", "owner__username"))
    found: list[SlotAd] = []
    deadline, size = time.thread_time() + PAGE_SECONDS, 0
    for machine in machines:
        for ad in _ads(machine, held[machine.pk], owners):
            if (shown := wanted.of(ad)) is not None:
                found.append(SlotAd(shown))
                size += sum(map(len, shown)) + sum(map(len, shown.values()))
        if len(found) >= limit or size > PAGE_CHARACTERS or time.thread_time() > deadline:
            return found, machine.pk
    return found, None


def _ads(machine: Machine, attempts: list[Attempt], owners: dict[int, str]) -> Iterator[Ad]:
    advert = msgspec.json.decode(machine.advert, type=Advert)
    matched = matching.Machine(machine.pk, machine.name, machine.owner.username, machine.group)
    matched.describe(advert)
    shares = {slot.id: _running(slot, attempts) for slot in matched.slots}
    common: Values = {
        "MyType": "Machine",
        "TargetType": "Job",
        "CondorVersion": VERSION,
        "MyCurrentTime": int(time.time()),
        "LastHeardFrom": int((machine.last_seen or machine.enrolled).timestamp()),
        "TotalCpus": float(sum(slot.cpus for slot in advert.slots)),
        "TotalSlots": sum(1 + len(shares[slot.id]) * (not slot.static) for slot in matched.slots),
        "NumRunningJobs": sum(map(len, shares.values())),
    }
    resources = {name for slot in matched.slots for name in slot.spellings.values()}
    for slot in matched.slots:
        lacking: Values = {name: 0 for name in resources if name.lower() not in slot.spellings}
        ad, own = Ad(common | lacking, slot.empty_ad), shares[slot.id]
        if not (slot.static and own):
            yield Ad(_left(slot, own) | _readiness(machine, advert, bool(own)), ad)
        for attempt in own:
            yield Ad(_claimed(machine, slot, attempt, owners), ad)


def _running(slot: matching.Slot, attempts: list[Attempt]) -> list[Attempt]:
    """A claim that was made ahead waits for room, so it counts only while there is some."""
    running, cpus = [], slot.total.cpus
    for attempt in attempts:
        if attempt.slot == slot.id and not (attempt.ahead and attempt.cpus > cpus):
            running.append(attempt)
            cpus -= attempt.cpus
    return running


def _sizes(slot: matching.Slot, attempt: Attempt) -> dict[str, int]:
    held = attempt.resources or {}
    extras = {name: held.get(key, 0) for key, name in slot.spellings.items()}
    return {"Cpus": attempt.cpus, "Memory": attempt.memory_mb, "Disk": attempt.disk_kb, **extras}


def _left(slot: matching.Slot, attempts: list[Attempt]) -> Values:
    free = dict(zip(("Cpus", "Memory", "Disk"), slot.total.basics, strict=True))
    free |= {name: slot.total_extras[key] for key, name in slot.spellings.items()}
    children = [_sizes(slot, attempt) for attempt in attempts]
    values: Values = {"NumDynamicSlots": len(attempts)}
    for name, total in free.items():
        values[name] = max(0, total - sum(child[name] for child in children))
        if not slot.static:
            values[f"Child{name}"] = [child[name] for child in children]
    return values | {"SlotWeight": values["Cpus"]}


def _readiness(machine: Machine, advert: Advert, busy: bool) -> Values:
    if machine.standing in _DRAINED:
        return {"State": "Drained", "Activity": "Retiring" if busy else "Idle"}
    closed = machine.standing != Standing.ACTIVE or advert.paused or machine.quarantined
    return {"State": "Owner" if closed else "Unclaimed", "Activity": "Idle"}


def _claimed(
    machine: Machine, slot: matching.Slot, attempt: Attempt, owners: dict[int, str]
) -> Values:
    since, batch = int(attempt.claimed.timestamp()), attempt.job_id >> PROC_BITS
    sizes = {} if slot.static else _sizes(slot, attempt)
    values: Values = {**sizes, **{f"TotalSlot{name}": size for name, size in sizes.items()}}
    values |= {
        "Name": f"{attempt.slot_name}@{machine.name}",
        "State": "Claimed",
        "Activity": "Suspended" if attempt.state == AttemptState.SUSPENDED else "Busy",
        "SlotWeight": attempt.cpus,
        "LoadAvg": round(attempt.cpu_seconds / max(attempt.run_seconds, 1), 2),
        **dict.fromkeys(("EnteredCurrentState", "EnteredCurrentActivity", "JobStart"), since),
    }
    for key, ids in (attempt.devices or {}).items():
        values[f"Assigned{slot.spellings.get(key, key)}"] = ",".join(ids)
    if not slot.static:
        values |= {"SlotType": "Dynamic", "DynamicSlot": True}
        values |= dict.fromkeys(("PartitionableSlot", "NumDynamicSlots"), UNDEFINED)
    if owner := owners.get(batch):  # another user's job stays nameless
        values |= {"JobId": f"{batch}.{attempt.job_id & PROC_MASK}"}
        values |= {"RemoteOwner": owner, "RemoteUser": owner}
    return values
