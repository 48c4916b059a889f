"""Runs the owner's probe scripts (STARTD_CRON_*), and keeps the attributes that they print."""

import asyncio
import contextlib
import os
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable

from roost import classad
from roost.config.catalogue import POLICY_ATTRIBUTES
from roost.config.probes import Probe
from roost.config.table import NAME
from roost.protocol import AdText
from roost.submit.findings import shown

MAX_ATTRIBUTES = 200
MAX_AD_CHARACTERS = 64 * 1024
MAX_ADS = 64
MAX_LINE_BYTES = 16 * 1024
BYTES_PER_SECOND = 64 * 1024  # a probe that prints faster waits at its pipe
PATIENCE_SECONDS = 60
SHORTEST_PAUSE_SECONDS = 0.1
RESTART_SECONDS = 1
_POLICY = {name.lower() for name in POLICY_ATTRIBUTES.values()}


class Printout:
    """Lines of `Name = value`. A line `- tag` ends an ad, which replaces the last of its tag."""

    def __init__(self, prefix: str) -> None:
        self._prefix, self._unended = prefix, b""
        self._ad: AdText = {}
        self._size = 0
        self.ads: dict[str, AdText] = {}
        self.complaint = ""

    def take(self, data: bytes) -> None:
        *lines, rest = (self._unended + data).split(b"\n")
        self._unended = rest[: MAX_LINE_BYTES + 1]
        for line in lines:
            self._line(line)

    def end(self) -> None:
        self.take(b"\n")
        if self._ad:
            self._line(b"-")

    def _line(self, line: bytes) -> None:
        text = line.decode("utf-8-sig", "replace").strip()
        name, _, value = map(str.strip, text.partition("="))
        if text.startswith("-"):
            tag = " ".join(word for word in text.strip("-").split() if ":" not in word)
            if tag in self.ads or len(self.ads) < MAX_ADS:
                self.ads[tag] = self._ad
            self._ad, self._size = {}, 0
        elif not text or text.startswith("#"):
            return
        elif len(self._ad) >= MAX_ATTRIBUTES or self._size + len(text) > MAX_AD_CHARACTERS:
            self.complaint = (
                f"printed over {MAX_ATTRIBUTES} attributes or 64 KB; the rest is left out"
            )
        elif len(line) > MAX_LINE_BYTES or not NAME.fullmatch(name) or not _is_expression(value):
            self.complaint = self.complaint or f'printed {shown(text)}, which is not "Name = value"'
        else:
            self._ad[name if name.lower() in _SELECTORS else self._prefix + name] = value
            self._size += len(text)


_SELECTORS = ("slotid", "slottypeid", "slotname", "slotmergeconstraint")


def _is_expression(text: str) -> bool:
    try:
        classad.parse(text)
    except classad.ParseError:
        return False
    return True


class Prober:
    """One probe. Its last values stay while it fails or hangs."""

    def __init__(
        self, probe: Probe, command: Callable[[Probe], list[str]], changed: Callable[[], None]
    ) -> None:
        self.probe, self._command, self._changed = probe, command, changed
        self.ads: dict[str, AdText] = {}
        self.problem = ""
        self.answered = asyncio.Event()

    def attributes(self, slot: classad.Ad | None) -> AdText:
        """Those for one slot alone, or with None those for the whole machine."""
        found: AdText = {}
        for ad in self.ads.values():
            selectors = {n.lower(): text for n, text in ad.items() if n.lower() in _SELECTORS}
            if self._selects(selectors, slot):
                found |= {n: t for n, t in ad.items() if n.lower() not in (*_SELECTORS, *_POLICY)}
        return found

    def _selects(self, selectors: AdText, slot: classad.Ad | None) -> bool:
        if slot is None or not (selectors or self.probe.slots):
            return slot is None and not (selectors or self.probe.slots)
        tests = [
            {"slotmergeconstraint": text, "slotname": f'split(Name, "@")[0] == {text}'}.get(
                name, f"{name} == {text}"
            )
            for name, text in selectors.items()
        ]
        listed = not self.probe.slots or slot.evaluate("SlotID") in self.probe.slots
        return listed and all(_is_expression(t) and classad.parse(t).holds(slot) for t in tests)

    async def run(self) -> None:
        probe = self.probe
        if probe.mode == "ondemand":
            self.answered.set()
        while probe.mode != "ondemand":
            began = time.monotonic()
            await self._run_once()
            if probe.mode == "oneshot":
                return
            pause = max(probe.period, RESTART_SECONDS)
            if probe.mode == "periodic":
                pause = max(began + probe.period - time.monotonic(), SHORTEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)

    def _show(self, ads: dict[str, AdText], problem: str) -> None:
        problem = problem and f"The probe {self.probe.name} {problem}."
        if (ads, problem) != (self.ads, self.problem):
            self.ads, self.problem = ads, problem
            self._changed()
        self.answered.set()

    async def _run_once(self) -> None:
        probe, printout = self.probe, Printout(self.probe.prefix)
        inherited = {
            name: text for name, text in os.environ.items() if not name.startswith("ROOST_")
        }
        try:
            process = await asyncio.create_subprocess_exec(
                *self._command(probe),
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=DEVNULL,
                cwd=probe.directory or None,
                env=inherited | probe.environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self._show(self.ads, f"cannot be started: {error}")
            return
        limit = probe.period if probe.kill and probe.period else max(probe.period, PATIENCE_SECONDS)
        try:
            async with asyncio.timeout(limit if probe.mode == "periodic" else None):
                code = await self._listen(process, printout)
        except TimeoutError:
            self._show(self.ads, f"did not end within {limit:g} s, and was stopped")
            return
        finally:
            await _end(process)
        printout.end()
        if code and not printout.ads:
            self._show(self.ads, f"failed with exit code {code}")
        else:
            self._show(printout.ads, printout.complaint)

    async def _listen(self, process: Process, printout: Printout) -> int:
        assert process.stdout
        while True:
            try:
                async with asyncio.timeout(1):
                    data = await process.stdout.read(MAX_LINE_BYTES)
            except TimeoutError:
                if process.returncode is None:
                    continue
                return process.returncode  # and what it left behind holds the pipe open
            if not data:
                return await process.wait()
            printout.take(data)
            if printout.ads:
                self._show(self.ads | printout.ads, printout.complaint)
            await asyncio.sleep(len(data) / BYTES_PER_SECOND)


async def _end(process: Process) -> None:
    """With what it has started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(1):
            await process.communicate()
