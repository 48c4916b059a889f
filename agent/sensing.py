"""Turns the platform's raw counters into the attributes that a policy reads."""

import math
import time

from msgspec.structs import replace

from agent.platforms.base import Platform, Senses
from roost.classad import Ad, Value, parse
from roost.config.catalogue import SENSED_ATTRIBUTES

LOAD_SECONDS = 60  # the memory of the system's own average
WORKING_CORES = 0.02
SHORTEST_SECONDS = 0.05
SENSED = frozenset(name.lower() for name in SENSED_ATTRIBUTES)


class Loads:
    """Foreign load is CPU time that no job used, so no number of a job's threads adds to it."""

    def __init__(self, senses: Senses, now: float, cores: int) -> None:
        self._last, self._at, self._began = senses, now, now
        self._foreign, self._own, self._lately_own = min(senses.load or 0.0, cores), 0.0, 0.0

    def update(self, senses: Senses, now: float, memory_seconds: float) -> None:
        passed = now - self._at
        if passed < SHORTEST_SECONDS:
            return
        own = (senses.job_seconds - self._last.job_seconds) / passed
        busy = (senses.busy_seconds - self._last.busy_seconds) / passed

        def blend(average: float, value: float, seconds: float) -> float:
            weight = max(1 - math.exp(-passed / seconds), passed / (now - self._began))
            return average + weight * (value - average)

        # Not clamped: time that is counted for the jobs a little late must cancel out.
        self._foreign = blend(self._foreign, busy - own, memory_seconds)
        self._own = blend(self._own, own, memory_seconds)
        self._lately_own = blend(self._lately_own, own, LOAD_SECONDS)
        self._last, self._at = senses, now

    def attributes(self) -> dict[str, Value]:
        foreign, own = max(self._foreign, 0.0), max(self._own, 0.0)
        load = max(self._last.load or 0.0, foreign + own)
        # The system's average also counts threads that wait. They are put down to working jobs,
        # so that the usual "LoadAvg - CondorLoadAvg" does not see them.
        ours = load - foreign if self._lately_own > WORKING_CORES else own
        return {
            "LoadAvg": round(load, 2),
            "CondorLoadAvg": round(ours, 2),
            "ForeignLoadAvg": round(foreign, 2),
            "TotalLoadAvg": round(load, 2),
            "TotalCondorLoadAvg": round(ours, 2),
        }


def surroundings(senses: Senses) -> dict[str, Value]:
    """What cannot be sensed is left out, and so is undefined."""
    clock = time.localtime()
    found = {
        "ClockMin": clock.tm_hour * 60 + clock.tm_min,
        "ClockDay": (clock.tm_wday + 1) % 7,
        "KeyboardIdle": None if senses.keyboard_idle is None else int(senses.keyboard_idle),
        "ConsoleIdle": None if senses.console_idle is None else int(senses.console_idle),
        "OnBattery": senses.on_battery,
        "BatteryPercent": senses.battery_percent,
    }
    return {name: value for name, value in found.items() if value is not None}


class Sensor:
    def __init__(self, platform: Platform, cores: int) -> None:
        self._platform, self._at = platform, time.monotonic()
        self._busy_since: float | None = None
        senses = self._read()
        self._loads = Loads(senses, self._at, cores)
        self.values = self._loads.attributes() | surroundings(senses)
        self.values |= {"CpuIsBusy": False, "CpuBusyTime": 0}

    def _read(self) -> Senses:
        self._platform.measure()  # or the jobs' last moments would count as foreign
        senses = self._platform.sense()
        return replace(senses, job_seconds=senses.job_seconds + time.process_time())

    def age(self) -> float:
        return time.monotonic() - self._at

    def look(self, memory_seconds: float) -> None:
        senses, self._at = self._read(), time.monotonic()
        self._loads.update(senses, self._at, memory_seconds)
        self.values = self._loads.attributes() | surroundings(senses)

    def judge_cpu(self, busy_when: str, machine: Ad) -> None:
        """HTCondor's CpuBusyTime: for how long the setting CPUBusy has held."""
        busy = parse(busy_when).holds(machine)
        self._busy_since = (self._busy_since or self._at) if busy else None
        seconds = int(self._at - (self._busy_since or self._at))
        self.values |= {"CpuIsBusy": busy, "CpuBusyTime": seconds}
