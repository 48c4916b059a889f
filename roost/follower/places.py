"""Where the follower keeps its files. Every command looks here, so this imports little."""

import os
import sys
from pathlib import Path

import platformdirs

from roost import locks

ACTIVE, PARKED, ENDED = "active", "parked", "ended"
LOCK, LOG = "lock", "follower.log"


def home() -> Path:
    """Machines that share a home folder do not share their other disks, so each has its own."""
    return platformdirs.user_data_path("roost-client", appauthor=False) / f"following-{machine()}"


def machine() -> str:
    if sys.platform == "win32":
        return "local"
    try:  # a laptop's name may change with its network
        return Path("/etc/machine-id").read_text()[:12].strip() or os.uname().nodename
    except OSError:
        return os.uname().nodename


def names(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if "." not in name]
    except (FileNotFoundError, NotADirectoryError):
        return []


def may_have_work(home: Path) -> bool:
    return any(names(home / each / place) for each in names(home) for place in (ACTIVE, PARKED))


def is_running(home: Path) -> bool:
    try:
        with locks.holding(home / LOCK, 0):
            return False
    except TimeoutError:
        return True
