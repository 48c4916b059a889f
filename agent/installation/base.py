"""What setting up and upgrading need from each operating system."""

import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path

from agent.errors import AgentError

# Every installer and bundle has its Python in the subfolder "runtime".
ROOT = Path(sys.prefix).parent
MARKER = "installed-by"
COMMAND_SECONDS = 900


def installer() -> str:
    """The kind of installer that put this agent here. Empty for a loose bundle, or for pip."""
    try:
        return (ROOT / MARKER).read_text().strip()
    except OSError:
        return ""


def run(*command: str | Path, what: str) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=COMMAND_SECONDS,
        )
    except OSError as error:
        raise AgentError(f"Could not {what}: {command[0]}: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise AgentError(f"Could not {what} within {COMMAND_SECONDS} seconds.") from None
    if done.returncode:
        said = " ".join(line.strip() for line in done.stdout.strip().splitlines()[-3:])
        raise AgentError(f"Could not {what} (exit code {done.returncode}). {said[-1000:]}".strip())


class System(ABC):
    state: Path
    config: Path
    bundle: str  # its kind
    upgrade_log: str  # a sentence that says where to look

    @abstractmethod
    def make_folders(self) -> None:
        """Those of `state` and `config`, which only administrators may change."""

    @abstractmethod
    def start_service(self) -> None:
        """Now and at each boot. One that is running starts again."""

    @abstractmethod
    def why_service_stopped(self) -> str | None:
        """None while it runs."""

    @abstractmethod
    def unpack(self, bundle: Path, folder: Path) -> Path:
        """Returns the bundle's Python."""

    @abstractmethod
    def upgrade(self, package: Path, unpacked: Path) -> None:
        """Runs the installer beyond the service's reach, since it will stop this process."""
