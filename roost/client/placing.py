"""Decides where on this disk each result may go. It writes nothing."""

import os
import stat
import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from roost.layout import Layout, spelled_for_windows
from roost.long_paths import reachable
from roost.records import Result
from roost.submit import paths
from roost.transfer import hash_file

from .receipts import Receipt, stamp

Obstacle = Literal["shared", "changed", "outside", "blocked", "unnamed"]

# What lies in these has passed its check, so a result there could pass for another.
_DOWNLOADS = (".roost-fetch-", ".roost-follow-")
_WINDOWS = sys.platform == "win32"
_FOLD = paths.fold if sys.platform in ("win32", "darwin") else str


class Placement(NamedTuple):
    result: Result
    path: str  # absolute, with links resolved
    found: os.stat_result | None  # what was there when this was decided
    is_current: bool = False  # it is there already
    obstacle: Obstacle | None = None  # why it is not at its destination


def look(path: str) -> os.stat_result | None:
    try:
        return os.lstat(reachable(path))
    except FileNotFoundError:
        return None


class Placer:
    def __init__(
        self,
        batch: int,
        results: Iterable[Result],
        root: str,
        receipt: Receipt,
        real_directory: Callable[[str], str] | None = None,  # a cache that placers share
    ) -> None:
        self._root, self._receipt = root, receipt
        self._inside = os.path.join(root, "")
        self._recorded = set(map(os.fsdecode, receipt.outside))
        self._is_job_folder = os.fsencode(root) == receipt.directory
        self._real_directory = real_directory or cache(os.path.realpath)
        self._claimed: dict[str, Result] = {}
        self.results = [self._localised(result) for result in results]
        self._layout = Layout(batch, self.results, _FOLD)

    def place(self, result: Result) -> Placement:
        """Raises OSError if the disk cannot be asked."""
        if result.destination is None:
            return self.set_aside(result, "unnamed")
        if self._layout.is_shared(result):
            return self.set_aside(result, "shared")
        verdict = self._judge(result, result.destination)
        return self.set_aside(result, verdict) if isinstance(verdict, str) else verdict

    def set_aside(self, result: Result, obstacle: Obstacle) -> Placement:
        verdicts: list[Placement] = []

        def is_usable(name: str) -> bool:
            verdict = self._judge(result, name)
            if isinstance(verdict, Placement):
                verdicts.append(verdict)
            return bool(verdicts)

        self._layout.set_aside(result, is_usable)
        return verdicts[0]._replace(obstacle=obstacle)

    def _localised(self, result: Result) -> Result:
        """One spelling for each place: relative inside the folder, and absolute outside it."""
        place = result.destination and paths.normalise(result.destination)
        if _WINDOWS:
            place = place and spelled_for_windows(place)
            result = replace(result, path=spelled_for_windows(result.path))
        if place and paths.is_outside(place) and not _is_foreign(place):
            absolute = os.path.normpath(os.path.join(self._root, place))
            place = absolute.removeprefix(self._inside).replace(os.sep, "/")
        return result if place == result.destination else replace(result, destination=place)

    def locate(self, name: str) -> str | None:
        """The real path of a place, or None if nothing may be written there."""
        # On Windows even a look at a network path would send this account's credentials there.
        if _is_foreign(name) or (
            name.startswith("//") and not self._is_allowed(os.path.normpath(name))
        ):
            return None
        directory, last = os.path.split(os.path.join(self._root, name))
        path = os.path.normpath(os.path.join(self._real_directory(directory), last))
        if os.path.islink(path):
            path = os.path.realpath(path)
        return path if self._is_allowed(path) else None

    def _judge(self, result: Result, name: str) -> Placement | Obstacle:
        if (path := self.locate(name)) is None:
            return "outside"
        if _is_blocked(path) or path.removeprefix(self._inside).lower().startswith(_DOWNLOADS):
            return "blocked"
        found = look(path)
        if result.kind == "directory":
            is_free = found is None or stat.S_ISDIR(found.st_mode)
            return Placement(result, path, found, found is not None) if is_free else "blocked"
        if found and not stat.S_ISREG(found.st_mode):
            return "blocked"
        if self._claimed.setdefault(path, result) != result:  # two names, by a link
            return "shared"
        return self._judge_file(result, path, found) if found else Placement(result, path, None)

    def _judge_file(self, result: Result, path: str, found: os.stat_result) -> Placement | Obstacle:
        fetched, fetched_stamp = self._receipt.fetched.get(os.fsencode(path), (None, None))
        is_input = result.replaces is not None and self._is_job_folder
        is_old = max(found.st_mtime, found.st_ctime) <= self._receipt.submitted
        if fetched_stamp == stamp(found):
            content = fetched
        elif fetched or result.replaces or found.st_size == result.size:
            content = hash_file(Path(reachable(path)))
        else:
            content = None
        if content == result.sha256:
            return Placement(result, path, found, is_current=True)
        if (content and content in (fetched, result.replaces)) or (is_old and not is_input):
            return Placement(result, path, found)
        return "changed"

    def _is_allowed(self, path: str) -> bool:
        if path.startswith(self._inside) or path == self._root:
            return True
        while path not in self._recorded:
            path, last = os.path.split(path)
            if not last:
                return False
        return True


def _is_foreign(place: str) -> bool:
    """Absolute on another kind of system."""
    return paths.is_absolute(place) and not os.path.isabs(place)


def _is_blocked(path: str) -> bool:
    """Whether a file, or a link that leads nowhere, stands where a directory is needed."""
    above = os.path.dirname(path)
    while not os.path.lexists(reachable(above)) and above != os.path.dirname(above):
        above = os.path.dirname(above)
    return not os.path.isdir(reachable(above))
