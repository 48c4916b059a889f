"""What an attempt has used, against what it asked for."""

import math
import time

from agent.platforms.base import Exit, Sample
from roost.protocol import Claim, Outcome, Usage


def _with_headroom(megabytes: float) -> int:
    return math.ceil(megabytes * 1.25 / 64) * 64


class Meter:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self.since: float | None = None
        self.memory_kb = self.peak_memory_kb = self.disk_kb = self.peak_disk_kb = 0
        # A job that checkpoints runs several times within one attempt.
        self._past_seconds = self._past_cpu = self._cpu = 0.0

    def started(self, now: float) -> None:
        self.since = now

    def saw(self, sample: Sample) -> None:
        self.memory_kb = sample.memory_kb
        self.peak_memory_kb = max(self.peak_memory_kb, sample.memory_kb)
        self._cpu = max(self._cpu, sample.cpu_seconds)

    def saw_disk(self, size_bytes: int) -> None:
        self.disk_kb = math.ceil(size_bytes / 1024)
        self.peak_disk_kb = max(self.peak_disk_kb, self.disk_kb)

    def stopped(self, now: float, exit: Exit) -> None:
        self._past_seconds += now - (self.since or now)
        self._past_cpu += max(self._cpu, exit.cpu_seconds)
        self.peak_memory_kb = max(self.peak_memory_kb, exit.peak_memory_kb)
        self.since, self._cpu, self.memory_kb = None, 0.0, 0

    def usage(self) -> Usage:
        running = time.monotonic() - self.since if self.since else 0.0
        return Usage(
            run_seconds=round(self._past_seconds + running, 4),
            cpu_seconds=round(self._past_cpu + self._cpu, 4),
            peak_memory_kb=self.peak_memory_kb,
            disk_kb=self.peak_disk_kb,
        )

    def memory_excess_kb(self) -> int:
        return self.memory_kb - self._claim.memory_mb * 1024

    def disk_excess_kb(self) -> int:
        return self.disk_kb - self._claim.disk_kb

    def out_of_memory(self) -> tuple[Outcome, str]:
        asked = self._claim.memory_mb
        if not self._claim.memory_is_limit:
            peak = math.ceil(self.peak_memory_kb / 1024)
            return Outcome.EVICTED, f"The machine ran short of memory; the job had {peak} MB."
        # The kernel stops a job at its limit, between two of our samples.
        self.peak_memory_kb = max(self.peak_memory_kb, asked * 1024)
        peak = math.ceil(self.peak_memory_kb / 1024)
        return Outcome.OVER_MEMORY, (
            f"The job went over its {asked} MB of memory, and was stopped at {peak} MB. "
            f"Try request_memory = {_with_headroom(max(peak, asked * 1.6))}MB."
        )

    def out_of_disk(self) -> tuple[Outcome, str]:
        asked, peak = self._claim.disk_kb, self.peak_disk_kb
        if not self._claim.disk_is_limit:
            return Outcome.EVICTED, f"The machine ran short of disk; the job had {peak:,} KB."
        return Outcome.OVER_DISK, (
            f"The job went over its {asked:,} KB of disk, and was stopped at {peak:,} KB. "
            f"Try request_disk = {_with_headroom(peak / 1024)}MB."
        )
