"""The agent as the Windows service that the MSI registers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from agent.errors import AgentError
from agent.installation import windows_calls as calls
from agent.installation.base import ROOT, System, run
from agent.platforms.windows import places, security

assert sys.platform == "win32"

SERVICE, DATA = places.SERVICE_NAME, places.HOME
_MSIEXEC, _UPGRADE_LOG = places.SYSTEM / "msiexec.exe", DATA / "upgrade.log"
_SUCCESS = (0, 3010)  # the second: some file is replaced at the next boot
_STRAGGLER_SECONDS = 15


class Windows(System):
    state, config = places.STATE, places.CONFIG
    bundle = "zip"
    upgrade_log = f"See {_UPGRADE_LOG}."

    def make_folders(self) -> None:
        """Any user may make a folder in ProgramData, and plant settings there for SYSTEM to run."""
        try:
            security.make_own_folder(DATA)
        except AgentError:
            DATA.rename(DATA.with_name(f"Roost.untrusted-{os.urandom(4).hex()}"))
            security.make_own_folder(DATA)
        self.state.mkdir(exist_ok=True)

    def start_service(self) -> None:
        with calls.Service(SERVICE) as service:
            service.start_at_boot_and_after_failures()
            service.restart()

    def why_service_stopped(self) -> str | None:
        with calls.Service(SERVICE) as service:
            return f"See {places.LOG}." if service.is_stopped() else None

    def unpack(self, bundle: Path, folder: Path) -> Path:
        run(
            sys.executable, "-I", "-m", "zipfile", "-e", bundle, folder, what="unpack the new agent"
        )
        return folder / "Roost" / "runtime" / "python.exe"

    def upgrade(self, package: Path, unpacked: Path) -> None:
        command = [str(_MSIEXEC), "/i", str(package), "/qn", "/norestart", "/l*", str(_UPGRADE_LOG)]
        done = subprocess.run(command, cwd=DATA, creationflags=subprocess.DETACHED_PROCESS)
        if done.returncode not in _SUCCESS:
            raise AgentError(
                f"Could not run the installer (error {done.returncode}). {self.upgrade_log}"
            )


def end_processes() -> None:
    """The service says that it has stopped before it has let go of its files."""
    calls.end_processes_below(ROOT / "runtime", _STRAGGLER_SECONDS)


def forget_machine() -> None:
    shutil.rmtree(DATA, ignore_errors=True)
