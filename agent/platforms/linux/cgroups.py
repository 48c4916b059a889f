"""The agent's cgroups: one for all its jobs, below its own, and in that one for each job."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from agent.platforms.base import Allowance
from agent.platforms.linux.cgroup import Cgroup, Version1, Version2
from agent.platforms.linux.kernel_files import read, write

AGENTS_LEAF = "roost-agents"
FOR_EACH_JOB = ("memory", "freezer", "cpuacct")
FOR_ALL_JOBS = ("cpu", "cpuset")  # unused until the jobs are restrained

Homes = dict[str, str]  # by controller: the agent's own cgroup


class Cgroups:
    def __init__(self, name: str, homes: Homes, version: type[Cgroup]) -> None:
        self.version, self._homes = version, homes
        self.all_jobs = version({each: f"{home}/{name}" for each, home in homes.items()})
        self._parents = {
            each: folder for each, folder in self.all_jobs.folders.items() if each in FOR_EACH_JOB
        }
        for folder in self._parents.values():
            os.makedirs(folder, exist_ok=True)
        self.agents_doors = version({each: homes[each] for each in self._parents}).doors
        self.shared_doors: list[str] = []  # that a job must pass besides its own cgroup's
        self.controllers = set(homes)
        self._spare: list[Cgroup] = []
        self._numbers = itertools.count(1)
        if version is Version2:
            self._take_controllers()

    def _take_controllers(self) -> None:
        """Version 2 hands controllers down only from the root, or from a cgroup with no process."""
        home = self._homes["memory"]
        offered = set(read(f"{home}/cgroup.controllers").decode().split()) & self.controllers
        self.controllers = {"freezer", "cpuacct"}  # part of every cgroup
        alone = Version2(self._homes).pids() <= {os.getpid()}
        if not offered or (os.path.exists(f"{home}/cgroup.type") and not alone):
            return
        if os.path.exists(f"{home}/cgroup.type"):
            os.makedirs(f"{home}/{AGENTS_LEAF}", exist_ok=True)
            if not write(door := f"{home}/{AGENTS_LEAF}/cgroup.procs", 0):
                return
            self.agents_doors = [door]
        self.controllers |= offered - {"memory"}
        parents = (home, self._parents["memory"])
        if all(write(f"{parent}/cgroup.subtree_control", "+memory") for parent in parents):
            self.controllers.add("memory")

    def restrain(self, allowance: Allowance, cpus: Sequence[int], running: Iterable[int]) -> bool:
        """Returns whether the kernel now keeps the jobs on `cpus`."""
        self.all_jobs.limit_memory(allowance.memory_mb)
        if allowance.cores or allowance.low_priority:
            for controller in self.controllers.intersection(FOR_ALL_JOBS):
                with contextlib.suppress(OSError):
                    self._switch_on(controller)
        pinned = self.all_jobs.pin(cpus)
        self.all_jobs.ration(None if pinned else allowance.cores)
        self.all_jobs.give_way(allowance.low_priority)
        for pid, door in itertools.product(running, self.shared_doors):
            write(f"{os.path.dirname(door)}/cgroup.procs", pid)
        return pinned

    def _switch_on(self, controller: str) -> None:
        home, folder = self._homes[controller], self.all_jobs.folders[controller]
        if self.version is Version2:
            write(f"{home}/cgroup.subtree_control", f"+{controller}")
        elif folder not in self._parents.values() and f"{folder}/tasks" not in self.shared_doors:
            os.makedirs(folder, exist_ok=True)
            # A new cpuset has no cores and no memory, and lets nobody in.
            for name in ("cpuset.mems", "cpuset.cpus") if controller == "cpuset" else ():
                write(f"{folder}/{name}", read(f"{home}/{name}").decode())
            self.shared_doors.append(f"{folder}/tasks")

    def _named(self, name: str) -> Cgroup:
        return self.version({each: f"{folder}/{name}" for each, folder in self._parents.items()})

    def take(self) -> Cgroup:
        if self._spare:
            return self._spare.pop()
        cgroup = self._named(f"job-{os.getpid()}-{next(self._numbers)}")
        for place in cgroup.places:
            os.makedirs(place, exist_ok=True)
        return cgroup

    def give_back(self, cgroup: Cgroup, reusable: bool) -> None:
        if reusable:
            self._spare.append(cgroup)
        else:
            _remove(cgroup)

    def existing(self) -> list[Cgroup]:
        found = (Path(folder).glob("job-*") for folder in self._parents.values())
        return [self._named(name) for name in {path.name for path in itertools.chain(*found)}]

    def clear(self) -> None:
        self._spare.clear()
        for cgroup in self.existing():
            _remove(cgroup)

    def close(self) -> None:
        self.clear()
        _remove(self.all_jobs)


def _remove(cgroup: Cgroup) -> None:
    for place in cgroup.places:
        with contextlib.suppress(OSError):
            os.rmdir(place)


def _own_folder(controller: str) -> str | None:
    """Where this process is for a controller of version 1, or for "" in version 2."""
    lines = (line.split(":", 2) for line in os.fsdecode(read("/proc/self/cgroup")).splitlines())
    places = [Path(place) for _, names, place in lines if controller in names.split(",")]
    mounts = map(str.split, os.fsdecode(read("/proc/self/mountinfo")).splitlines())
    for (_, _, _, top, mounted_at, *_, system, _, options), place in itertools.product(
        (mount for mount in mounts if mount[-3].startswith("cgroup")), places
    ):
        holds_it = controller in options.split(",") if controller else system == "cgroup2"
        if holds_it and place.is_relative_to(top):
            folder = Path(mounted_at) / place.relative_to(top)
            # An agent that replaces itself starts in the leaf that it moved to.
            return str(folder.parent if folder.name == AGENTS_LEAF else folder)
    return None


def _is_ours(folder: str) -> bool:
    return os.access(folder, os.W_OK) and os.access(f"{folder}/cgroup.procs", os.W_OK)


def choices() -> Iterator[tuple[Homes, type[Cgroup]]]:
    """What this account may use, the best first. On a mixed host, version 1 has the controllers."""
    controllers = FOR_EACH_JOB + FOR_ALL_JOBS
    old = {each: home for each in controllers if (home := _own_folder(each)) and _is_ours(home)}
    if "memory" in old:
        yield old, Version1
    if (home := _own_folder("")) and _is_ours(home):
        yield dict.fromkeys(controllers, home), Version2
    if "memory" not in old and "freezer" in old:
        yield old, Version1


def find(agent_id: str) -> Cgroups | None:
    for homes, version in choices():
        with contextlib.suppress(OSError):
            return Cgroups(f"roost-{agent_id}", homes, version)
    return None
