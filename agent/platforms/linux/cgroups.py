"""A cgroup for each running job, below the agent's own."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

AGENTS_LEAF = "roost-agents"


class Cgroup:
    """Version 2, with or without the memory controller."""

    kind = "cgroup v2"
    entrance = "cgroup.procs"
    events = "memory.events"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.door = str(path / self.entrance)
        self.limit_mb: int | None = None

    def pids(self) -> set[int]:
        try:
            return set(map(int, (self.path / "cgroup.procs").read_text().split()))
        except FileNotFoundError:
            return set()

    def limit_memory(self, megabytes: int | None) -> None:
        if megabytes != self.limit_mb:
            self._write_limit(None if megabytes is None else megabytes * 2**20)
            self.limit_mb = megabytes

    def _write_limit(self, size: int | None) -> None:
        self._set("memory.max", "max" if size is None else size)
        self._set("memory.swap.max", "max" if size is None else 0)

    def _set(self, name: str, value: object) -> None:
        """Kernels and mounts differ in what they offer; the agent's own watch covers the rest."""
        with contextlib.suppress(FileNotFoundError), open(self.path / name, "r+") as file:
            file.write(str(value))

    def killed_for_memory(self) -> bool:
        try:
            words = (self.path / self.events).read_text().split()
        except FileNotFoundError:
            return False
        return dict(zip(words[::2], words[1::2], strict=True)).get("oom_kill", "0") != "0"

    def kill(self) -> None:
        self._set("cgroup.kill", 1)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.path.rmdir()


class MemoryCgroup(Cgroup):
    """Version 1's memory hierarchy."""

    kind = "cgroup v1"
    entrance = "tasks"  # moving one thread skips a lock that makes a process wait milliseconds
    events = "memory.oom_control"

    def _write_limit(self, size: int | None) -> None:
        # The limit with swap may never be below the one without.
        self._set("memory.memsw.limit_in_bytes", -1)
        self._set("memory.limit_in_bytes", size or -1)
        self._set("memory.memsw.limit_in_bytes", size or -1)


class Cgroups:
    def __init__(self, root: Path, flavour: type[Cgroup]) -> None:
        root.mkdir(exist_ok=True)
        self.root, self.flavour = root, flavour
        self.agents_door = flavour(root.parent).door
        self._spare: list[Cgroup] = []
        self._numbers = itertools.count(1)

    def take(self) -> Cgroup:
        if self._spare:
            return self._spare.pop()
        path = self.root / f"job-{os.getpid()}-{next(self._numbers)}"
        path.mkdir(parents=True, exist_ok=True)
        return self.flavour(path)

    def give_back(self, cgroup: Cgroup) -> None:
        self._spare.append(cgroup)

    def existing(self) -> list[Cgroup]:
        return [self.flavour(path) for path in self.root.glob("job-*")]

    def clear(self) -> None:
        self._spare.clear()
        for cgroup in self.existing():
            cgroup.remove()

    def close(self) -> None:
        self.clear()
        Cgroup(self.root).remove()


def own_cgroups() -> Iterator[tuple[Path, type[Cgroup]]]:
    """Where this process is, in version 1's memory hierarchy and then in version 2."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    places = {name: place for _, name, place in (line.split(":", 2) for line in lines)}
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    for name, system, flavour in (("memory", "cgroup", MemoryCgroup), ("", "cgroup2", Cgroup)):
        for _, _, _, top, mounted_at, *_, its_system, _, options in mounts:
            holds_it = its_system == system and name in ("", *options.split(","))
            if holds_it and name in places and Path(places[name]).is_relative_to(top):
                yield Path(mounted_at) / Path(places[name]).relative_to(top), flavour


def _share_memory_controller(cgroups: Cgroups) -> None:
    """Version 2 hands a controller down only from a cgroup that holds no process itself."""
    home = cgroups.root.parent
    if "memory" not in (home / "cgroup.controllers").read_text().split():
        return
    if Cgroup(home).pids() == {os.getpid()}:
        leaf = Cgroup(home / AGENTS_LEAF)
        leaf.path.mkdir(exist_ok=True)
        Path(leaf.door).write_text("0")
        cgroups.agents_door = leaf.door
    for parent in (home, cgroups.root):
        (parent / "cgroup.subtree_control").write_text("+memory")


def find(agent_id: str) -> Cgroups | None:
    """The best hierarchy that this account may use."""
    with contextlib.suppress(OSError):
        for home, flavour in own_cgroups():
            if os.access(home, os.W_OK) and os.access(home / flavour.entrance, os.W_OK):
                cgroups = Cgroups(home / f"roost-{agent_id}", flavour)
                if flavour is Cgroup:
                    with contextlib.suppress(OSError):
                        _share_memory_controller(cgroups)
                return cgroups
    return None
