"""Load, input and power."""

import contextlib
import os
import re
import time
from collections.abc import Container
from glob import glob

from agent.platforms.base import Senses
from agent.platforms.linux.kernel_files import read
from agent.platforms.linux.processes import TICKS, uptime

_KEYBOARD_OR_MOUSE = re.compile(rb"^H: Handlers=(?=.*\b(?:kbd|mouse\d))(?:.*)\b(event\d+)", re.M)
_GRAPHICAL = re.compile(rb"^TYPE=(x11|wayland|mir)$", re.M)
_CONSOLE = re.compile(r"tty\d+")


class Sensors:
    def __init__(self, job_uids: Container[int], root: str = "") -> None:
        self._job_uids, self._root = job_uids, root
        self._devices: dict[bytes, int] = {}
        self._last_input = uptime()  # what came before the agent's start cannot be known
        self._consoles = [
            path for path in glob(f"{root}/dev/tty*") if _CONSOLE.fullmatch(os.path.basename(path))
        ]

    def sense(self, job_seconds: float) -> Senses:
        console = self._console_idle()
        remote = self._terminals_idle(glob(f"{self._root}/dev/pts/[0-9]*"))
        keyboard = None if console is None else min(console, remote)
        load = os.getloadavg()[0]
        return Senses(self._busy_seconds(), job_seconds, load, keyboard, console, *self._power())

    def _busy_seconds(self) -> float:
        with open(f"{self._root}/proc/stat", "rb") as file:
            user, nice, system, _, _, irq, soft_irq = map(int, file.readline().split()[1:8])
        return (user + nice + system + irq + soft_irq) / TICKS

    def _console_idle(self) -> float | None:
        present = _KEYBOARD_OR_MOUSE.findall(read(f"{self._root}/proc/bus/input/devices"))
        self._listen(present)
        if len(self._devices) < len(present) and self._may_have_desktop():
            return None
        idle = self._terminals_idle(self._consoles)
        return min(idle, uptime() - self._last_input) if self._devices else idle

    def _listen(self, present: list[bytes]) -> None:
        """Only that there was input is kept, never what it was."""
        for name in set(present) - self._devices.keys():
            with contextlib.suppress(OSError):
                path = f"{self._root}/dev/input/{name.decode()}"
                self._devices[name] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        for name, device in list(self._devices.items()):
            try:
                while os.read(device, 2**16):
                    self._last_input = uptime()
            except BlockingIOError:
                continue
            except OSError:  # unplugged
                os.close(self._devices.pop(name))

    def _may_have_desktop(self) -> bool:
        """Input on a desktop leaves no trace on a terminal."""
        sessions = f"{self._root}/run/systemd/sessions"
        # The folder also holds pipes, whose names have an ending.
        files = (path for path in glob(f"{sessions}/*") if os.path.isfile(path))
        return not os.path.isdir(sessions) or any(_GRAPHICAL.search(read(path)) for path in files)

    def _terminals_idle(self, paths: list[str]) -> float:
        idle, now = uptime(), time.time()
        for path in paths:
            with contextlib.suppress(OSError):
                found = os.stat(path)
                if found.st_uid not in self._job_uids:
                    idle = min(idle, max(now - found.st_atime, 0))
        return idle

    def _power(self) -> tuple[bool, int | None]:
        batteries = [
            folder
            for folder in glob(f"{self._root}/sys/class/power_supply/*")
            # A wireless mouse has a battery too.
            if read(f"{folder}/type") == b"Battery\n" and read(f"{folder}/scope") != b"Device\n"
        ]
        draining = any(read(f"{folder}/status") == b"Discharging\n" for folder in batteries)
        levels = [int(text) for folder in batteries if (text := read(f"{folder}/capacity"))]
        return draining, sum(levels) // len(levels) if levels else None

    def close(self) -> None:
        while self._devices:
            os.close(self._devices.popitem()[1])
