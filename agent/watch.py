"""Watches running jobs: their logs, their use of memory and disk, and their limits."""

import math
import time
from collections.abc import Callable, Iterable

from agent import events as e
from agent.execution import Execution, Facilities
from agent.threads import in_thread
from roost.protocol import Progress

SAMPLE_SECONDS = 0.5
DISK_SECONDS = 1.0
# Measuring gets rarer where it is dear, so that it takes at most this part of a core.
MAX_EFFORT = 0.02


class Watch:
    def __init__(self, site: Facilities, phase_of: Callable[[str], e.Phase]) -> None:
        self._site, self._phase_of = site, phase_of
        self._next_sample = self._next_disk = 0.0
        self._next_report: dict[str, float] = {}

    def look(self, executions: Iterable[Execution], now: float) -> None:
        running = [each for each in executions if each.running]
        self._site.workspace.free_bytes()  # notes a full disk, which a job's end is judged by
        if self._site.outbox.has_room():
            for each in running:
                for file in each.logs:
                    if news := file.news():
                        self._site.outbox.post(news)
        # Jobs that end at once are measured by their exit alone.
        if not any(now - (each.meter.since or now) >= SAMPLE_SECONDS / 2 for each in running):
            return
        if now >= self._next_sample:
            before = time.thread_time()
            self._sample(running)
            self._report(running, now)
            cost = time.thread_time() - before
            self._next_sample = now + max(SAMPLE_SECONDS, cost / MAX_EFFORT)
        if now >= self._next_disk:
            self._next_disk = math.inf
            self._site.spawn(self._measure_disks(running))

    def _sample(self, running: list[Execution]) -> None:
        samples = self._site.platform.measure()
        for each in running:
            if each.sandbox and (sample := samples.get(each.sandbox.container)):
                each.meter.saw(sample)
                if sample.out_of_memory:
                    self._site.tell(e.Halt(each.attempt, *each.meter.out_of_memory(), force=True))
        offered_kb = self._site.machine.settings.memory_mb * 1024
        used = sum(each.meter.memory_kb for each in running)
        if used > offered_kb or self._site.platform.short_of_memory():
            worst = max(running, key=lambda each: each.meter.memory_excess_kb())
            if worst.meter.memory_excess_kb() > 0:
                self._site.tell(e.Halt(worst.attempt, *worst.meter.out_of_memory(), force=True))

    def _report(self, running: list[Execution], now: float) -> None:
        """Often while a job is young, then once a minute."""
        due = self._next_report
        self._next_report = {each.attempt: due.get(each.attempt, now + 1) for each in running}
        for each in running:
            if now >= self._next_report[each.attempt]:
                usage, phase = each.meter.usage(), self._phase_of(each.attempt)
                self._site.outbox.post(Progress(attempt=each.attempt, state=phase, usage=usage))
                self._next_report[each.attempt] = now + min(max(usage.run_seconds / 2, 2), 60)

    async def _measure_disks(self, running: list[Execution]) -> None:
        def measure() -> tuple[list[int], float]:
            before = time.thread_time()
            return [each.disk_bytes() for each in running], time.thread_time() - before

        sizes, cost = await in_thread(measure)
        self._next_disk = time.monotonic() + max(DISK_SECONDS, cost / MAX_EFFORT)
        for each, size in zip(running, sizes, strict=True):
            each.meter.saw_disk(size)
        over = [each for each in running if each.running and each.meter.disk_excess_kb() > 0]
        doomed = [each for each in over if each.claim.disk_is_limit]
        if over and not doomed and self._site.machine.short_of_disk():
            doomed = [max(over, key=lambda each: each.meter.disk_excess_kb())]
        for each in doomed:
            self._site.tell(e.Halt(each.attempt, *each.meter.out_of_disk(), force=True))
