"""`roost up --at-boot`: a systemd unit that runs this portal, and its removal."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Self

import filelock
import platformdirs

from portal.data_folder import DataFolder
from portal.embedded import unit
from portal.embedded.door import Door
from portal.refusals import Refusal

ROOT = Path("/")
UNIT = "roost-portal.service"
_TOOL_SECONDS = 180


@dataclass(frozen=True)
class Systemd:
    """The system's manager for root, and the account's own for anyone else."""

    is_system: bool
    config: Path

    @classmethod
    def find(cls) -> Self:
        if not ((ROOT / "run/systemd/system").is_dir() and shutil.which("systemctl")):
            raise Refusal(
                "This machine does not run systemd, so Roost cannot have itself started at boot. "
                'Have its own service manager run "roost up" with your options and ROOST_* '
                "variables, and stop it with SIGTERM."
            )
        is_system = os.geteuid() == 0
        return cls(is_system, ROOT / "etc" if is_system else platformdirs.user_config_path())

    @property
    def unit_file(self) -> Path:
        return self.config / "systemd" / ("system" if self.is_system else "user") / UNIT

    @property
    def variables_file(self) -> Path:
        return self.config / "roost" / "portal.env"

    def command(self, *words: str, tool: str = "systemctl") -> list[str]:
        return [tool, *(() if self.is_system else ("--user",)), *words]

    def order(self, *words: str) -> None:
        if fault := _run(self.command(*words)):
            raise Refusal(f'"{shlex.join(self.command(*words))}" failed: {fault}')


def enable(data: Path | None, door: Door, *, with_agent: bool) -> str:
    """Also starts it, unless it runs by hand. Returns what to tell the admin."""
    systemd = Systemd.find()
    if door.port == 0:
        raise Refusal("A portal that starts at boot needs a fixed port. Name one with --port.")
    if data is not None:
        os.environ["ROOST_DATA"] = str(data)
    import_module("portal.settings")  # a bad variable is refused now, and not at each boot
    folder = DataFolder.from_environment()
    folder.create()
    is_ours = not _run(systemd.command("is-active", "--quiet", UNIT))
    by_hand = not is_ours and _is_in_use(folder)
    if not (is_ours or by_hand):
        door.open().close()
    program = [sys.executable, os.path.abspath(sys.argv[0])]
    text = unit.text(
        [*program, "up", *unit.options(folder.path, door, with_agent)],
        folder.path,
        systemd.variables_file,
        is_system=systemd.is_system,
    )
    _write(systemd.variables_file, unit.variables(os.environ), 0o600)
    _write(systemd.unit_file, text, 0o644)
    systemd.order("daemon-reload")
    systemd.order("enable", UNIT)
    if not by_hand:
        systemd.order("restart", UNIT)
    return _report(systemd, folder, by_hand=by_hand, lingering=_linger(systemd))


def disable() -> str:
    systemd = Systemd.find()
    if not systemd.unit_file.exists():
        return f"This account starts no portal at boot: there is no {systemd.unit_file}."
    systemd.order("disable", "--now", UNIT)
    for path in (systemd.unit_file, systemd.variables_file):
        with _explaining(path):
            path.unlink(missing_ok=True)
    systemd.order("daemon-reload")
    told = "The portal is stopped, and no longer starts at boot. Its data is untouched."
    if systemd.is_system:
        return told
    return f'{told}\nIf no other service of yours needs it, run "loginctl disable-linger".'


def _linger(systemd: Systemd) -> str:
    """Without it, an account's units run only while it is logged in. Returns any fault."""
    return "" if systemd.is_system else _run(["loginctl", "enable-linger", str(os.geteuid())])


def _report(systemd: Systemd, folder: DataFolder, *, by_hand: bool, lingering: str) -> str:
    if lingering:
        raise Refusal(
            f"The portal starts when you log in, but not yet at boot: {lingering}\n"
            f'Have an admin of this machine run "sudo loginctl enable-linger {os.geteuid()}".'
        )
    start = shlex.join(systemd.command("start", UNIT))
    log = shlex.join(systemd.command("--unit", UNIT, tool="journalctl"))
    lines = [
        f"The portal in {folder.path} now starts at boot, as {systemd.unit_file}.",
        f'It is running by hand at present. Stop that, then run "{start}".'
        if by_hand
        else "It is starting now.",
        f"Its ROOST_* variables are in {systemd.variables_file}.",
        f"Its log, with its address and a first sign-in link: {log}",
        'To undo this, run "roost up --not-at-boot".',
    ]
    return "\n".join(lines)


def _is_in_use(folder: DataFolder) -> bool:
    try:
        with filelock.FileLock(folder.path / "portal.lock", mode=0o600, timeout=0):
            return False
    except filelock.Timeout:
        return True


def _run(command: list[str]) -> str:
    """Why it failed, or nothing."""
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TOOL_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stderr.strip() or f"exit code {done.returncode}") if done.returncode else ""


def _write(path: Path, text: str, mode: int) -> None:
    fresh = path.with_name(f".{path.name}.new")
    with _explaining(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        fresh.unlink(missing_ok=True)
        fresh.touch(mode, exist_ok=False)
        fresh.write_bytes(os.fsencode(text))
        fresh.replace(path)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal(f"Cannot change {path}: {error.strerror}.") from None
