"""Keeps all jobs within the machine's allowance, with cgroups or else process by process."""

import contextlib
import os
import socket
from collections.abc import Iterable

from msgspec.structs import replace

from agent.platforms.base import Allowance
from agent.platforms.linux import processes
from agent.platforms.linux.cgroups import Cgroups
from agent.platforms.linux.kernel_files import read, write

LOWEST_PRIORITY = 19
CLAIMS = "roost-agent-cpu"


def _by_core(cpus: Iterable[int]) -> list[int]:
    """The threads of one core side by side, so that the owner is left whole cores."""

    def place(cpu: int) -> tuple[int, ...]:
        folder = f"/sys/devices/system/cpu/cpu{cpu}/topology"
        names = ("physical_package_id", "core_id")
        return (*(int(read(f"{folder}/{name}") or 0) for name in names), cpu)

    return sorted(cpus, key=place)


def _claim(cpu: int) -> socket.socket | None:
    """An abstract socket's name is a lock that any account can take, and that no crash leaves."""
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0{CLAIMS}-{cpu}")
    except OSError:
        claim.close()
        return None
    return claim


class Restraint:
    def __init__(self, cgroups: Cgroups | None) -> None:
        self._cgroups = cgroups
        self.allowance = Allowance()
        self.cpus: list[int] | None = None  # None: all
        self.nice = 0
        self.kept_by_kernel = False
        self._claims: list[socket.socket] = []

    @property
    def needs_fork(self) -> bool:
        """Whether a job must set itself up: the launcher cannot go with it, even for a moment."""
        return bool(self.nice or (self._cgroups and (self.cpus or self.allowance.memory_mb)))

    def _choose(self, count: int, candidates: list[int]) -> list[int]:
        """From the end, and first those that no other agent of this host has taken."""
        chosen: list[int] = []
        for cpu in reversed(candidates):
            if len(chosen) < count and (claim := _claim(cpu)):
                self._claims.append(claim)
                chosen.append(cpu)
        shared = [cpu for cpu in reversed(candidates) if cpu not in chosen]
        return sorted((chosen + shared)[:count])

    def release(self) -> None:
        while self._claims:
            self._claims.pop().close()

    def change(self, allowance: Allowance, running: list[int]) -> None:
        every = _by_core(os.sched_getaffinity(0))
        was_confined, self.allowance = self.cpus is not None, allowance
        self.release()
        self.cpus = None
        if allowance.cores is not None and allowance.cores < len(every):
            candidates = every[allowance.owners_cores :] or every[-1:]
            self.cpus = self._choose(max(allowance.cores, 1), candidates)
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
