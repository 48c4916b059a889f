"""One cgroup, in either version: its processes, its limits and its counters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from agent.platforms.linux.kernel_files import figures, read, write

QUOTA_PERIOD_MICROSECONDS = 100_000
# A charge that fails may be as large as a huge page.
LIMIT_SLACK_BYTES = 4 * 2**20


class Cgroup(ABC):
    """Kernels and mounts differ in what they offer. What is missing reads as None or False."""

    kind: ClassVar[str]
    entrance: ClassVar[str]
    peak_file: ClassVar[str]
    events_file: ClassVar[str]

    def __init__(self, folders: dict[str, str]) -> None:
        self.folders = folders  # by controller; several may share one
        self.places = list(dict.fromkeys(folders.values()))
        self.doors = [f"{place}/{self.entrance}" for place in self.places]
        self.limit_mb: int | None = None
        self.counted_cpu = 0.0  # what earlier programs in it have used

    def _read(self, controller: str, name: str) -> bytes:
        return read(f"{self.folders[controller]}/{name}") if controller in self.folders else b""

    def _write(self, controller: str, name: str, value: object) -> bool:
        return controller in self.folders and write(f"{self.folders[controller]}/{name}", value)

    def pids(self) -> set[int]:
        return set(map(int, read(f"{self.places[0]}/cgroup.procs").split()))

    def limit_memory(self, megabytes: int | None) -> None:
        if megabytes != self.limit_mb:
            self._write_limit(None if megabytes is None else megabytes * 2**20)
            self.limit_mb = megabytes

    def peak_bytes(self) -> int | None:
        """With the file cache and the kernel's own structures."""
        return int(text) if (text := self._read("memory", self.peak_file)) else None

    def killed_for_memory(self) -> bool:
        return bool(figures(self._read("memory", self.events_file)).get(b"oom_kill"))

    def pin(self, cpus: Sequence[int]) -> bool:
        return self._write("cpuset", "cpuset.cpus", ",".join(map(str, cpus)))

    def kill(self) -> None:
        self._write("freezer", "cgroup.kill", 1)

    @abstractmethod
    def _write_limit(self, size: int | None) -> None: ...

    @abstractmethod
    def reached_limit(self) -> bool:
        """A kill for memory can also come from a limit further up, or from the host."""

    @abstractmethod
    def cache_and_kernel_bytes(self) -> tuple[int, int]: ...

    @abstractmethod
    def cpu_seconds(self) -> float | None: ...

    @abstractmethod
    def freeze(self, frozen: bool) -> bool: ...

    @abstractmethod
    def ration(self, cores: int | None) -> bool:
        """Allow this many cores' worth of time, on whichever cores."""

    @abstractmethod
    def give_way(self, always: bool) -> bool: ...

    def thawing(self) -> str | None:
        """The file that must be told THAWED before a signal can kill."""
        return None


class Version2(Cgroup):
    kind = "cgroup v2"
    entrance = "cgroup.procs"
    peak_file = "memory.peak"
    events_file = "memory.events"

    def _write_limit(self, size: int | None) -> None:
        self._write("memory", "memory.max", size or "max")
        self._write("memory", "memory.swap.max", 0 if size else "max")

    def reached_limit(self) -> bool:
        return bool(figures(self._read("memory", "memory.events")).get(b"oom"))

    def cache_and_kernel_bytes(self) -> tuple[int, int]:
        now = figures(self._read("memory", "memory.stat"))
        return now.get(b"file", 0) - now.get(b"shmem", 0), now.get(b"kernel", 0)

    def cpu_seconds(self) -> float | None:
        used = figures(self._read("cpuacct", "cpu.stat")).get(b"usage_usec")
        return None if used is None else used / 1e6

    def freeze(self, frozen: bool) -> bool:
        return self._write("freezer", "cgroup.freeze", int(frozen))

    def ration(self, cores: int | None) -> bool:
        quota = cores * QUOTA_PERIOD_MICROSECONDS if cores else "max"
        return self._write("cpu", "cpu.max", f"{quota} {QUOTA_PERIOD_MICROSECONDS}")

    def give_way(self, always: bool) -> bool:
        return self._write("cpu", "cpu.weight", 1 if always else 100)


class Version1(Cgroup):
    kind = "cgroup v1"
    entrance = "tasks"  # moving one thread skips a lock that makes a process wait milliseconds
    peak_file = "memory.max_usage_in_bytes"
    events_file = "memory.oom_control"

    def _write_limit(self, size: int | None) -> None:
        # The limit with swap may never be below the one without.
        self._write("memory", "memory.memsw.limit_in_bytes", -1)
        self._write("memory", "memory.limit_in_bytes", size or -1)
        self._write("memory", "memory.memsw.limit_in_bytes", size or -1)

    def reached_limit(self) -> bool:
        peak = (self.peak_bytes() or 0) + LIMIT_SLACK_BYTES
        return self.limit_mb is not None and peak >= self.limit_mb * 2**20

    def cache_and_kernel_bytes(self) -> tuple[int, int]:
        now = figures(self._read("memory", "memory.stat"))
        kernel = int(self._read("memory", "memory.kmem.max_usage_in_bytes") or 0)
        return now.get(b"cache", 0) - now.get(b"shmem", 0), kernel

    def cpu_seconds(self) -> float | None:
        return int(text) / 1e9 if (text := self._read("cpuacct", "cpuacct.usage")) else None

    def freeze(self, frozen: bool) -> bool:
        return self._write("freezer", "freezer.state", "FROZEN" if frozen else "THAWED")

    def thawing(self) -> str | None:
        return f"{self.folders['freezer']}/freezer.state" if "freezer" in self.folders else None

    def ration(self, cores: int | None) -> bool:
        quota = cores * QUOTA_PERIOD_MICROSECONDS if cores else -1
        return self._write("cpu", "cpu.cfs_quota_us", quota)

    def give_way(self, always: bool) -> bool:
        return self._write("cpu", "cpu.shares", 2 if always else 1024)
