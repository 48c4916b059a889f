"""Keeps all jobs within the machine's allowance, with cgroups or else process by process."""

import contextlib
import os
from collections.abc import Iterable

from msgspec.structs import replace

from agent.platforms.base import Allowance
from agent.platforms.linux import processes
from agent.platforms.linux.cgroups import Cgroups
from agent.platforms.linux.kernel_files import read, write

LOWEST_PRIORITY = 19


def _by_core(cpus: Iterable[int]) -> list[int]:
    """The threads of one core side by side, so that the owner is left whole cores."""

    def place(cpu: int) -> tuple[int, ...]:
        folder = f"/sys/devices/system/cpu/cpu{cpu}/topology"
        names = ("physical_package_id", "core_id")
        return (*(int(read(f"{folder}/{name}") or 0) for name in names), cpu)

    return sorted(cpus, key=place)


class Restraint:
    def __init__(self, cgroups: Cgroups | None) -> None:
        self._cgroups = cgroups
        self.allowance = Allowance()
        self.cpus: list[int] | None = None  # None: all
        self.nice = 0
        self.kept_by_kernel = False

    @property
    def applies(self) -> bool:
        allowance = self.allowance
        return bool(self.cpus or self.nice or (self._cgroups and allowance.memory_mb))

    def change(self, allowance: Allowance, running: list[int]) -> None:
        every = _by_core(os.sched_getaffinity(0))
        was_confined, self.allowance = self.cpus is not None, allowance
        cores = allowance.cores
        self.cpus = every[-max(cores, 1) :] if cores is not None and cores < len(every) else None
        self.nice = LOWEST_PRIORITY if allowance.low_priority else 0
        if self._cgroups:
            needed = replace(allowance, cores=len(self.cpus) if self.cpus else None)
            self.kept_by_kernel = self._cgroups.restrain(needed, self.cpus or every, running)
        if was_confined:
            for thread in processes.threads(running):
                with contextlib.suppress(OSError):
                    os.sched_setaffinity(thread, self.cpus or every)
        self.pull_back(running)
        self.lower(running)

    def pull_back(self, pids: list[int]) -> None:
        """A thread may widen its own affinity, unless a cpuset holds it."""
        if self.cpus:
            for thread in processes.threads(pids):
                with contextlib.suppress(OSError):
                    if not os.sched_getaffinity(thread).issubset(self.cpus):
                        os.sched_setaffinity(thread, self.cpus)

    def lower(self, pids: list[int]) -> None:
        if self.nice:
            for thread in processes.threads(pids):
                with contextlib.suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, thread, self.nice)
            for pid in pids:
                write(f"/proc/{pid}/autogroup", self.nice)
