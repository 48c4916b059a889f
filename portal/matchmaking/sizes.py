"""How much of a machine a job asks for."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from roost.classad import Ad, Expr, Value

from .effort import effort_of

DEFAULT_MEMORY_MB = 128
# Matched, but not enforced. The measured sizes are set when a job is evicted above them.
DEFAULT_REQUESTS = {
    "RequestCpus": "1",
    "RequestMemory": f"MeasuredMemory ?: {DEFAULT_MEMORY_MB}",
    "RequestDisk": "MeasuredDisk ?: DiskUsage ?: 0",
}
_BASIC = ("requestcpus", "requestmemory", "requestdisk")
_LARGEST = 2**53
Extras = tuple[tuple[str, int], ...]  # GPUs and custom resources, by lower-cased name


class Request(NamedTuple):
    cpus: int
    memory_mb: int
    disk_kb: int
    extras: Extras = ()
    # The job's ad, where its requests read the machine's. The numbers are then only floors.
    flexible: Ad | None = None

    @property
    def basics(self) -> tuple[int, int, int]:
        return self.cpus, self.memory_mb, self.disk_kb

    def on(self, machine: Ad) -> "Request | None":
        """What a flexible request comes to on this machine, if it is a number there."""
        if (ad := self.flexible) is None:
            return self
        return effort_of(str(ad.evaluate("owner"))).run(lambda: _evaluated(ad, machine))


def amounts(request: Request) -> dict[str, int]:
    sizes = {"cpus": request.cpus, "memory": request.memory_mb, "disk": request.disk_kb}
    return dict(request.extras) | sizes


def number(value: Value | None) -> float | None:
    """A ClassAd value as a finite number, if it is one."""
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    return None


def after_overrun_mb(asked_kb: int, used_kb: int) -> int:
    """A request to try. The job was stopped, so its peak is only a floor of what it needs."""
    return math.ceil(max(2 * asked_kb, 1.25 * used_kb) / 1024)


def request_attributes(ad: Ad) -> list[str]:
    return [*_BASIC, "customresources", *(f"request{name}" for name in _extra_names(ad))]


def request_of(ad: Ad) -> Request:
    entries = (ad.find(name) for name in _BASIC)
    reads_machine = any(isinstance(each, Expr) and each.references.target for each in entries)
    fixed = None if reads_machine else _evaluated(ad, None)
    return fixed or Request(1, 0, 0, flexible=ad)


def _extra_names(ad: Ad) -> Iterable[str]:
    """Only `request_x` makes a resource. `+RequestRuntime` and its like are plain attributes."""
    listed = ad.evaluate("customresources")
    names = listed.lower().replace(",", " ").split() if isinstance(listed, str) else []
    return sorted({"gpus", *names})


def _evaluated(ad: Ad, machine: Ad | None) -> Request | None:
    extras = [name for name in _extra_names(ad) if f"request{name}" in ad]
    amounts = []
    for attribute in (*_BASIC, *(f"request{name}" for name in extras)):
        amount = number(ad.evaluate(attribute, machine))
        if amount is None:
            return None
        amounts.append(min(max(0, math.ceil(amount)), _LARGEST))
    cpus, memory_mb, disk_kb, *rest = amounts
    wanted = tuple((name, amount) for name, amount in zip(extras, rest, strict=True) if amount)
    return Request(max(1, cpus), memory_mb, disk_kb, wanted)


def size_text(kilobytes: int) -> str:
    """As a user would type it, and never more than it is."""
    for unit, factor in (("TB", 2**30), ("GB", 2**20), ("MB", 2**10)):
        if kilobytes >= factor:
            return f"{kilobytes * 10 // factor / 10:g} {unit}"
    return f"{kilobytes} KB"
