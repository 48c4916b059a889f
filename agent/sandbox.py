"""An attempt's folder: filling it, and knowing later what the job has changed."""

import contextlib
import os
import stat
import time
from collections.abc import Iterator

from agent.cache import HEAD_BYTES, Cache
from agent.files import look_at, within, write_file
from agent.platforms.base import Container, Platform
from roost.manifest import check_path
from roost.protocol import AdText, Claim, InputFile

JOB_AD, MACHINE_AD = ".job.ad", ".machine.ad"
# File times are coarse. Inputs are dated back, so that a write at once still shows as a change.
BACKDATE_NS = 3 * 10**9


def ad_text(ad: AdText) -> str:
    return "".join([f"{name} = {text}\n" for name, text in ad.items()])


def some_of(names: list[str], limit: int = 10) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(name[:200] for name in names[:limit]) + more


def _mended_notice(paths: list[str]) -> str:
    return f"The staged copy had its Windows line ends (CRLF) or BOM mended: {some_of(paths)}."


def _fingerprint(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_ino, found.st_size, found.st_mtime_ns


class Sandbox:
    def __init__(self, path: str, container: Container) -> None:
        self.path, self.container = path, container
        self.staged_folders: set[str] = set()
        self.notices: list[str] = []
        self._staged: dict[str, tuple[int, int, int]] = {}
        self._staged_at = time.time_ns() - BACKDATE_NS

    def fill(self, claim: Claim, machine_ad: str, cache: Cache, platform: Platform) -> None:
        for folder in (*claim.directories, *filter(None, [claim.enters])):
            check_path(folder)
            self._make_folder(folder)
        for url in claim.urls:
            self._place_for(url.path)
        program = claim.executable if claim.executable_transferred else None
        mended = [f.path for f in claim.inputs if self._copy(f, f.path == program, cache, platform)]
        for file in claim.inputs:
            self.mark_as_input(file.path)
        for file in claim.restored:
            self._copy(file, file.path == program, cache, platform)
            self._staged.pop(file.path, None)
        for name, text in ((JOB_AD, ad_text(claim.job_ad)), (MACHINE_AD, machine_ad)):
            write_file(within(self.path, name), text.encode())
            self.container.hand_over(within(self.path, name))
        self.container.hand_over(self.path)
        self.notices = [_mended_notice(mended)] if mended else []

    def _copy(self, file: InputFile, is_program: bool, cache: Cache, platform: Platform) -> bool:
        target = self._place_for(file.path)
        head = cache.copy(file, target)
        mended = platform.prepare_input(target, head, file.executable or is_program)
        self.container.hand_over(target)
        return mended

    def _place_for(self, path: str) -> str:
        check_path(path)
        self._make_folder(path.rpartition("/")[0])
        return within(self.path, path)

    def _make_folder(self, folder: str) -> None:
        if folder and folder not in self.staged_folders:
            parts = folder.split("/")
            for depth in range(1, len(parts) + 1):
                if (name := "/".join(parts[:depth])) not in self.staged_folders:
                    os.makedirs(within(self.path, name), exist_ok=True)
                    self.container.hand_over(within(self.path, name))
                    self.staged_folders.add(name)

    def mark_as_input(self, path: str) -> None:
        place = within(self.path, path)
        os.utime(place, ns=(self._staged_at, self._staged_at))
        self._staged[path] = _fingerprint(os.stat(place))

    def is_new(self, path: str, found: os.stat_result) -> bool:
        return path not in (JOB_AD, MACHINE_AD) and self._staged.get(path) != _fingerprint(found)

    def entries(self, folder: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """What a folder holds, by path in the sandbox. Links are not followed."""
        prefix = f"{folder}/" if folder else ""
        with os.scandir(within(self.path, folder)) as listing:
            for entry in listing:
                try:
                    yield prefix + entry.name, look_at(entry)
                except FileNotFoundError:
                    continue

    def adopt(self, paths: list[str], claim: Claim, platform: Platform) -> None:
        """Treat files that were fetched into the sandbox like the other inputs."""
        for path in paths:
            place = within(self.path, path)
            with open(place, "rb") as file:
                head = file.read(HEAD_BYTES)
            if platform.prepare_input(place, head, path == claim.executable):
                self.notices.append(_mended_notice([path]))
            self.mark_as_input(path)

    def disk_bytes(self) -> int:
        """The holes of a sparse file do not count, and a file with several names counts once."""
        total, pending, linked = 0, [""], set()
        while pending:
            with contextlib.suppress(OSError):
                for path, found in self.entries(pending.pop()):
                    if stat.S_ISDIR(found.st_mode):
                        pending.append(path)
                    elif found.st_ino not in linked:
                        blocks = getattr(found, "st_blocks", found.st_size)
                        total += min(found.st_size, blocks * 512)
                        if found.st_nlink > 1:
                            linked.add(found.st_ino)
        return total
