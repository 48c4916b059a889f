"""This agent's folder within EXECUTE: sandboxes, and a private part for logs and results."""

import contextlib
import errno
import logging
import math
import os
import shutil
import time
import uuid
from pathlib import Path

from agent.platforms.base import Platform

log = logging.getLogger(__name__)
MAX_SPARES = 64
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
FULL_BELOW_BYTES = 2**20


class Workspace:
    def __init__(self, path: Path, platform: Platform) -> None:
        self.path, self._platform = path, platform
        self._private = path / "private"
        self.logs, self.results = str(self._private / "logs"), self._private / "results"
        self._trash, self._prefix = self._private / "trash", str(path / "dir_")
        self._spares: list[tuple[str, str]] = []  # emptied sandboxes, with their last job's owner
        self._stuck: list[str] = []
        self.last_full = -math.inf  # when `free_bytes` last found it so, on the monotonic clock
        self.make()

    def make(self) -> None:
        for folder in reversed(self.path.parents):
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                folder.chmod(0o755)  # whatever the umask, jobs must get through
        self._platform.make_own_folder(self.path, passable=True)
        for folder in (self._private, Path(self.logs), self.results, self._trash):
            self._platform.make_own_folder(folder)

    def sandbox_path(self, attempt: str) -> str:
        return self._prefix + attempt

    def make_sandbox(self, path: str, owner: str) -> None:
        # A folder keeps what chmod does not reset, such as an ACL, so owners never share one.
        if self._spares and self._spares[-1][1] == owner:
            with contextlib.suppress(OSError):
                os.rename(self._spares.pop()[0], path)
                # Another job may have been let in, and be planting links for the agent to follow.
                self._platform.take_back(path)
                if not os.listdir(path):
                    return
            self.remove(path)
        self.make()  # a cleaner of temporary files may have been here
        os.mkdir(path, 0o700)

    def recycle(self, path: str, owner: str, files: list[str]) -> None:
        """Empty a sandbox that holds just `files`. Freeing a folder's block would cost far more."""
        if len(self._spares) < MAX_SPARES and not self._platform.remove_tree:
            with contextlib.suppress(OSError):
                for name in files:
                    os.unlink(f"{path}/{name}")
                spare = f"{self._trash}/{os.path.basename(path)}"
                os.rename(path, spare)
                self._spares.append((spare, owner))
                return
        self.remove(path)

    def remove(self, path: str | Path) -> None:
        """Remove a tree of any depth. What will not go is handed over by `litter`."""
        if remove_tree := self._platform.remove_tree:
            if not remove_tree(str(path)):
                self._stuck.append(str(path))
            return
        pending = [str(path)]
        while pending:
            place = pending.pop()
            try:
                place = self._take_away(place)
                if os.path.islink(place) or not os.path.isdir(place):
                    os.unlink(place)
                    continue
                os.chmod(place, 0o700)
                with os.scandir(place) as entries:
                    for entry in entries:
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(self._take_away(entry.path))
                        else:
                            os.unlink(entry.path)
                os.rmdir(place)
            except OSError as error:
                if os.path.lexists(place):
                    log.debug("Cannot remove %s yet: %s", place, error)
                    self._stuck.append(place)

    def _take_away(self, path: str) -> str:
        """Once in the trash, a folder cannot be swapped for a link, and its path is short."""
        if os.path.dirname(path) == str(self._trash):
            return path
        target = f"{self._trash}/{uuid.uuid4().hex}"
        try:
            os.rename(path, target)
        except PermissionError:
            os.chmod(path, 0o700)
            os.rename(path, target)
        return target

    def litter(self, spares: bool) -> list[str]:
        """Hands over what is to be removed now."""
        found, self._stuck = self._stuck, []
        while spares and self._spares:
            found.append(self._spares.pop()[0])
        return found

    def sweep(self, keep_results: set[str]) -> None:
        """Remove all that an earlier run left, but the results that are still to be sent."""
        results = (each for each in self.results.iterdir() if each.name not in keep_results)
        for path in [*self._trash.iterdir(), *self.path.glob("dir_*"), *results]:
            self.remove(path)
        for path in Path(self.logs).iterdir():
            path.unlink()

    def free_bytes(self) -> int:
        try:
            free = shutil.disk_usage(self.path).free
        except OSError:
            free = shutil.disk_usage(self.path.anchor).free
        if free < FULL_BELOW_BYTES:
            self.last_full = time.monotonic()
        return free

    def close(self, keep_results: set[str]) -> None:
        with contextlib.suppress(OSError):
            self.sweep(keep_results)
            for folder in (self.results, self.logs, self._trash, self._private, self.path):
                os.rmdir(folder)
