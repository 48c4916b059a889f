"""Keeps the probe scripts and the data sets' checks going, as the settings list them."""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from agent.machine import Machine
from agent.platforms.base import Platform
from agent.probes import Prober
from roost.classad import Ad
from roost.config.probes import Probe
from roost.protocol import AdText

FIRST_ANSWER_SECONDS = 1
Spawn = Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"]


class Lookout:
    def __init__(
        self, machine: Machine, platform: Platform, spawn: Spawn, changed: Callable[[], None]
    ) -> None:
        self._machine, self._platform = machine, platform
        self._spawn, self._changed = spawn, changed
        self._probers: dict[str, tuple[Prober, asyncio.Task[None]]] = {}
        self._datasets: dict[tuple[str, str], tuple[asyncio.Event, asyncio.Task[None]]] = {}
        machine.probe_values = self._probe_values

    def _probe_values(self, slot: Ad | None) -> AdText:
        found: AdText = {}
        for prober, _ in self._probers.values():
            found |= prober.attributes(slot)
        return found

    def problems(self) -> list[str]:
        settings = self._machine.settings
        return [prober.problem for prober, _ in self._probers.values() if prober.problem] + [
            f"{settings.origin(f'DATASET_{name}')}: a job's account cannot read {path}."
            for (name, path), (answered, _) in self._datasets.items()
            if answered.is_set() and name not in self._machine.datasets
        ]

    def arrange(self) -> None:
        """What the settings still list, unchanged, goes on undisturbed."""
        settings = self._machine.settings
        former, self._probers = self._probers, {}
        for probe in settings.probes:
            old = former.get(probe.name)
            if old and old[0].probe == probe and not (probe.rerun and old[1].done()):
                self._probers[probe.name] = former.pop(probe.name)
            else:
                prober = Prober(probe, self._command, self._changed)
                prober.ads = old[0].ads if old else {}
                self._probers[probe.name] = prober, self._spawn(prober.run())
        for _, task in former.values():
            task.cancel()
        for name, path in self._datasets.keys() - settings.datasets.items():
            self._datasets.pop((name, path))[1].cancel()
            self._machine.datasets.pop(name, None)
        for name, path in settings.datasets.items() - self._datasets.keys():
            answered = asyncio.Event()
            self._datasets[name, path] = answered, self._spawn(self._watch(name, path, answered))

    async def first_answers(self) -> None:
        """So that the first job meets the machine's real policy. A slow probe is not waited for."""
        events = [prober.answered for prober, _ in self._probers.values()]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_ANSWER_SECONDS):
                for event in events + [answered for answered, _ in self._datasets.values()]:
                    await event.wait()

    def _command(self, probe: Probe) -> list[str]:
        python = self._machine.python or sys.executable
        return self._platform.command(
            probe.program, probe.arguments, self._platform.job_path, python
        )

    async def _watch(self, name: str, path: str, answered: asyncio.Event) -> None:
        readable = self._machine.datasets
        while True:
            can = await self._platform.can_read(path)
            if can != (name in readable) or not answered.is_set():
                readable.pop(name, None)
                readable.update({name: path} if can else {})
                answered.set()
                self._changed()
            await asyncio.sleep(self._machine.settings.polling_seconds)
