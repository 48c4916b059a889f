"""What one run of a program uses, from its cgroup, its processes and their ends."""

from typing import NamedTuple

from agent.platforms.linux import processes
from agent.platforms.linux.cgroup import Cgroup
from agent.platforms.linux.processes import Process

# A cgroup that has never held more than this is as good as new.
TRIFLE_BYTES = 2 * 2**20
# A process's peak includes the files that it has mapped, as every program does its libraries.
LIBRARIES_KB = 16 * 1024


class Reaped(NamedTuple):
    """What the kernel tells of a process that has ended, with the children that it waited for."""

    cpu_seconds: float
    peak_kb: int  # of the largest; 0 if that hides below what it took over from the launcher
    io_bytes: int


class Tally:
    def __init__(self, cgroup: Cgroup | None, limit_mb: int | None) -> None:
        self._cgroup, self._limit_mb = cgroup, limit_mb
        self._reaped_cpu = self._seen_cpu = 0.0
        self._largest_kb = self._io_bytes = self._mapped_kb = 0
        self.cgroup_peak: int | None = None

    def add(self, reaped: Reaped) -> None:
        self._reaped_cpu += reaped.cpu_seconds
        self._largest_kb = max(self._largest_kb, reaped.peak_kb)
        self._io_bytes += reaped.io_bytes

    def look(self, members: list[Process]) -> int:
        """Returns the memory that they have now, in KB."""
        alive = sum(process.cpu_seconds for process in members)
        self._seen_cpu = max(self._seen_cpu, alive + self._reaped_cpu)
        pids = [process.pid for process in members]
        sizes = [processes.memory_kb(pid) for pid in pids]
        self._mapped_kb = max([self._mapped_kb, *(mapped for _, mapped in sizes)])
        memory_kb = sum(own for own, _ in sizes)
        # Forked workers share pages. Splitting those is dear, so small jobs go without.
        if len(pids) > 1 and memory_kb > min(self._limit_mb or 64, 64) * 1024:
            # The shares grow while workers exit, so one reading can count a page several times.
            memory_kb = min(sum(map(processes.proportional_kb, pids)) for _ in range(2))
        return memory_kb

    def cpu_seconds(self, *, last: bool = False) -> float:
        if not self._cgroup or (total := self._cgroup.cpu_seconds()) is None:
            return max(self._seen_cpu, self._reaped_cpu)
        used = total - self._cgroup.counted_cpu
        if last:
            self._cgroup.counted_cpu = total
        return used

    def peak_kb(self) -> int:
        """At the end: what is certain of the peak, which may have come between two looks."""
        largest_kb = max(self._largest_kb - self._mapped_kb, 0)
        if not self._cgroup or (peak := self._cgroup.peak_bytes()) is None:
            return largest_kb
        self.cgroup_peak = peak
        if peak <= TRIFLE_BYTES:
            return peak // 1024
        # A cgroup's peak includes the file cache, also that of files which are gone by now.
        cache, kernel = self._cgroup.cache_and_kernel_bytes()
        together = peak - kernel - max(cache, self._io_bytes)
        return max(together // 1024, min(largest_kb, peak // 1024))

    def went_over(self) -> bool:
        """Whether one process alone had more than the limit, where the kernel keeps none."""
        own_kb = self._largest_kb - max(self._mapped_kb, LIBRARIES_KB)
        return self._limit_mb is not None and own_kb > self._limit_mb * 1024
