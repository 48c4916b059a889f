"""A slot's ad as the portal builds it, so that both sides judge a job alike."""

from collections.abc import Iterable

from agent.limits import Use, stock
from roost.classad import Ad, Value
from roost.protocol import Claim, Slot, Usage


def _sizes(size: Slot | Claim, extras: dict[str, int]) -> dict[str, Value]:
    values = {"Cpus": size.cpus, "Memory": size.memory_mb, "Disk": size.disk_kb, "GPUs": 0}
    values |= extras
    return {**values, **{f"TotalSlot{name}": amount for name, amount in values.items()}}


def identity(machine: str, slot: Slot) -> dict[str, Value]:
    return {
        "Name": f"slot{slot.id}@{machine}",
        "SlotID": slot.id,
        "SlotType": "Static" if slot.static else "Partitionable",
        "PartitionableSlot": not slot.static,
        **_sizes(slot, stock(slot)),
    }


def unclaimed(empty: Ad, slot: Slot, holders: Iterable[Claim]) -> Ad:
    """With what the holders leave free."""
    used, extras, jobs = Use(), stock(slot), 0
    for claim in holders:
        jobs += 1
        if claim.slot == slot.id:
            used.add(claim, 1)
            extras = {name: left - claim.resources.get(name, 0) for name, left in extras.items()}
    values = {"Cpus": slot.cpus - used.cpus, "Memory": slot.memory_mb - used.memory_mb}
    values |= {"Disk": slot.disk_kb - used.disk_kb, "NumDynamicSlots": used.jobs}
    return Ad({**values, **extras, "NumRunningJobs": jobs}, empty)


def naming(machine: str, claim: Claim) -> dict[str, Value]:
    """All that tells apart the claims of one size on one slot."""
    values: dict[str, Value] = {"Name": f"{claim.slot_name}@{machine}"}
    if number := claim.slot_name.partition("_")[2]:
        values["DSlotId"] = int(number) if number.isdecimal() else 1
    return values


def claimed(machine: str, slot: Slot | None, claim: Claim) -> dict[str, Value]:
    """What differs from the empty slot. That is None once a new configuration has removed it."""
    values = _sizes(claim, dict.fromkeys(stock(slot) if slot else (), 0) | claim.resources)
    values |= naming(machine, claim) | {"SlotID": claim.slot}
    if "DSlotId" in values:
        values |= {"SlotType": "Dynamic", "PartitionableSlot": False, "DynamicSlot": True}
    values |= {f"Assigned{name}": ",".join(ids) for name, ids in claim.devices.items() if ids}
    values |= {"State": "Claimed", "Activity": "Busy"}
    return values | {"RemoteOwner": claim.owner, "RemoteUser": claim.owner}


def job(claim: Claim) -> Ad:
    defaults: dict[str, Value] = {"Owner": claim.owner, "JobUniverse": 5}
    defaults |= {"RequestCpus": claim.cpus, "RequestMemory": claim.memory_mb}
    return Ad.from_text(claim.job_ad, parent=Ad({**defaults, "RequestDisk": claim.disk_kb}))


def running_job(claim: Claim, usage: Usage) -> Ad:
    values: dict[str, Value] = {
        "ImageSize": usage.peak_memory_kb,
        "ResidentSetSize": usage.peak_memory_kb,
        "MemoryUsage": -(-usage.peak_memory_kb // 1024),
        "DiskUsage": usage.disk_kb,
        "RemoteUserCpu": usage.cpu_seconds,
        "CpusUsage": usage.cpu_seconds / max(usage.run_seconds, 1),
    }
    return Ad(values, job(claim))
