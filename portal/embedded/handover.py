"""How a move stops a running `roost up`, and how that learns where its data went.

The mover holds a lock. The portal sees that, stops, waits for the lock's end and starts again: as
a signpost if the move was made, and as before if it failed or its process died.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import filelock

from portal.data_folder import DataFolder
from portal.refusals import Refusal

MOVED_TO = "moved_to"  # a value in the data folder
STOP_SECONDS = 120
LOOK_SECONDS = 1.0
_LOCK = "move.lock"


@contextmanager
def stopped(folder: DataFolder) -> Iterator[None]:
    """The lock is open to all, since the folder may be another account's."""
    try:
        with (
            filelock.FileLock(folder.path / _LOCK, mode=0o666, timeout=STOP_SECONDS),
            filelock.FileLock(folder.path / "portal.lock", timeout=STOP_SECONDS),
        ):
            yield
    except filelock.Timeout:
        raise Refusal(
            f"The portal in {folder.path} did not stop within {STOP_SECONDS} seconds. "
            "Stop it yourself, and run this again."
        ) from None


def _is_asked(folder: DataFolder) -> bool:
    try:
        with filelock.FileLock(folder.path / _LOCK, timeout=0):
            return False
    except OSError as error:  # a full disk, say, is no reason to stop
        return isinstance(error, filelock.Timeout)


class Watch:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self.has_fired = False

    async def then(self, stop: Callable[[], None]) -> None:
        while not _is_asked(self._folder):
            await asyncio.sleep(LOOK_SECONDS)
        self.has_fired = True
        stop()

    def start_again(self, port: int) -> NoReturn:
        print("Paused, while the data moves to production.", flush=True)
        with filelock.FileLock(self._folder.path / _LOCK):
            pass
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:], "--port", str(port)])
