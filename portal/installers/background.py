"""A build that an admin starts from the page. It is a process of its own, to spare the portal."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from filelock import BaseFileLock, FileLock, Timeout

from portal.installers.shelf import Shelf
from portal.refusals import Refusal

_COMMAND = ["-P", "-c", "from roost.cli import main; main()", "manage", "build_installers"]
_BUILD_SECONDS = 3600


class Build:
    """Its state is in files, so that every process of the portal sees it."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._lock = FileLock(shelf.path / ".page-lock", thread_local=False)
        self._failure = shelf.path / ".failure"

    def is_running(self) -> bool:
        if not self._shelf.path.is_dir():
            return False
        try:
            with self._lock.acquire(timeout=0.05):  # longer than another look holds it
                return False
        except Timeout:
            return True

    def failure(self) -> str:
        """Of the last build from the page, unless a later one has stocked the shelf."""
        with suppress(OSError):
            if self._failure.stat().st_mtime > self._shelf.stocked_at():
                return self._failure.read_text(errors="replace")
        return ""

    def start(self) -> None:
        self._shelf.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=0.5)
        except Timeout:
            raise Refusal("The installers are being built already.", status=409) from None
        self._failure.unlink(missing_ok=True)
        arguments = (self._shelf, self._lock, self._failure)
        threading.Thread(target=_build, args=arguments, daemon=True).start()


def _build(shelf: Shelf, lock: BaseFileLock, failure: Path) -> None:
    before = shelf.stocked_at()
    try:
        done = subprocess.run(
            [sys.executable, *_COMMAND],
            env={**os.environ, "ROOST_DATA": str(settings.ROOST_DATA)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_BUILD_SECONDS,
        )
        if shelf.stocked_at() == before:
            said = done.stderr.strip().removeprefix("CommandError: ")[-2000:]
            failure.write_text(said or f"The build ended with status {done.returncode}.")
    except (OSError, subprocess.TimeoutExpired) as error:
        failure.write_text(str(error))
    finally:
        lock.release()
