"""What comes back from a sandbox. The agent may have more rights than the job, and uses none."""

import hashlib
import os
import posixpath
import shutil
import stat
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path

import msgspec

from agent.files import is_link, look, within
from agent.sandbox import JOB_AD, MACHINE_AD, Sandbox, some_of
from roost.protocol import MAX_INLINE_BYTES, MAX_OUTPUT_FILES, Content, OutputFile

INLINE_BUDGET_BYTES = 2**20
MAX_PATH_LENGTH = 4000
MAX_NAMES_BYTES = 6 * 2**20  # with the hashes and the inline files, a report stays in its limit

Entry = tuple[str, os.stat_result]


class TooManyOutputs(Exception):
    pass


def as_text(name: str) -> str:
    """A name that is not UTF-8 keeps its stray bytes as %XX."""
    return "".join(f"%{ord(c) - 0xDC00:02X}" if "\udc80" <= c <= "\udcff" else c for c in name)


class Spool:
    """Holds, by hash, the files of one report that are too large to go inside it."""

    def __init__(self, results: Path, name: str, copy: bool = False) -> None:
        self._results, self._name = results, name
        self._copy = copy  # the job goes on, and may write to its files again
        self._budget = INLINE_BUDGET_BYTES

    def keep(self, file: BufferedReader, path: str, size: int) -> Content:
        if size <= min(MAX_INLINE_BYTES, self._budget):
            self._budget -= size
            return Content(data=file.read(size))
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        kept = self._results / self._name / sha256
        kept.parent.mkdir(exist_ok=True)
        if not kept.exists() and (self._copy or not _link(file, path, kept)):
            file.seek(0)
            with kept.open("wb") as copy:
                shutil.copyfileobj(file, copy, 2**20)
        return Content(sha256=sha256)


def _link(file: BufferedReader, path: str, kept: Path) -> bool:
    try:
        os.link(path, kept)
    except OSError:
        return False
    same = os.path.samestat(kept.lstat(), os.fstat(file.fileno()))
    if not same:
        kept.unlink()
    return same


class Harvest:
    def __init__(self, sandbox: Sandbox, spool: Spool) -> None:
        self._sandbox, self._spool = sandbox, spool
        self.files: dict[str, OutputFile] = {}
        self.directories: list[str] = []
        self.missing: list[str] = []
        self._left_behind: list[str] = []
        self._refused: list[str] = []
        self._names_bytes = 0

    def notices(self) -> list[str]:
        found = []
        if self._left_behind:
            found.append(
                f"What is new in these folders stayed behind: {some_of(self._left_behind)}."
                " To get it back, name the folders in transfer_output_files."
            )
        if self._refused:
            found.append(f"These did not come back: {some_of(self._refused)}.")
        return [as_text(notice)[:4000] for notice in found]

    def take_new(self, top: Iterable[Entry], into_folders: bool) -> None:
        for path, found in top:
            if not stat.S_ISDIR(found.st_mode):
                if self._sandbox.is_new(path, found):
                    self._take_file(path, path)
            elif into_folders:
                for inner, its_facts in filter(self._is_news, self._walk(path, found)):
                    self._take(inner, inner, its_facts)
            elif any(map(self._is_news, self._walk(path, found))):
                self._left_behind.append(f"{path}/")

    def take_listed(self, paths: Iterable[str]) -> None:
        for listed in paths:
            name = posixpath.normpath(listed)
            path = self._resolve(name)
            if path is None:
                self.missing.append(listed)
                continue
            for inner, found in self._walk(path, look(within(self._sandbox.path, path))):
                if inner in (JOB_AD, MACHINE_AD) and not path:
                    continue
                rest = inner[len(path) :].lstrip("/")
                taken = self._take(posixpath.normpath(posixpath.join(name, rest)), inner, found)
                if not taken and inner == path:
                    self.missing.append(listed)

    def _is_news(self, entry: Entry) -> bool:
        path, found = entry
        if stat.S_ISDIR(found.st_mode):
            return path not in self._sandbox.staged_folders
        return self._sandbox.is_new(path, found)

    def _walk(self, path: str, found: os.stat_result) -> Iterator[Entry]:
        """The files and the empty folders at or below a path."""
        pending = [(path, found)]
        while pending:
            path, found = pending.pop()
            try:
                inside = list(self._sandbox.entries(path)) if stat.S_ISDIR(found.st_mode) else []
            except OSError as error:
                self._refused.append(f"{path} ({error.strerror})")
                continue
            pending += inside
            if not inside:
                yield path, found

    def _resolve(self, name: str) -> str | None:
        """Where a name leads, if that exists within the sandbox."""
        if name.startswith("/") or name.split("/")[0] == ".." or "\0" in name:
            return None
        root, place = Path(within(self._sandbox.path, "")), ""
        try:
            place = within(self._sandbox.path, name)
            real = Path(os.path.realpath(place, strict=True))
        except (OSError, RecursionError):
            real = None
        if real and real.is_relative_to(root):
            return "" if real == root else real.relative_to(root).as_posix()
        if is_link(place):
            # The same words whether or not the target exists, which the job may not know.
            self._refused.append(f"{name} (a link that leads to no file in the job's folder)")
        return None

    def _take(self, name: str, path: str, found: os.stat_result) -> bool:
        if not stat.S_ISDIR(found.st_mode):
            return self._take_file(name, path)
        if name != "." and (text := self._admit(name)):
            self.directories.append(text)
        return True

    def _admit(self, name: str) -> str | None:
        text = name if name.isascii() else as_text(name)
        if len(text) > MAX_PATH_LENGTH:
            self._refused.append(f"{name[:100]}... (too long a path)")
            return None
        self._names_bytes += len(msgspec.json.encode(text))
        count = len(self.files) + len(self.directories)
        if count >= MAX_OUTPUT_FILES or self._names_bytes > MAX_NAMES_BYTES:
            raise TooManyOutputs(
                f"The job made more files than can come back; the first {count:,} did. "
                "Have it pack them into an archive."
            )
        return text

    def _take_file(self, name: str, path: str) -> bool:
        try:
            place = within(self._sandbox.path, path)
            if is_link(place):
                if (target := self._resolve(path)) is None:
                    return False
                place = within(self._sandbox.path, target)
            if not stat.S_ISREG(look(place).st_mode):
                self._refused.append(f"{name} (not a plain file)")
                return False
            file = self._sandbox.container.open_own(place)
        except OSError as error:
            self._refused.append(f"{name} ({error.strerror})")
            return False
        with file:
            # Only what is open counts: a path may have been changed since it was looked at.
            found = os.fstat(file.fileno())
            if not (stat.S_ISREG(found.st_mode) and self._sandbox.container.owns(found)):
                self._refused.append(f"{name} (not the job's own file)")
                return False
            if (text := self._admit(name)) and text not in self.files:
                content = self._spool.keep(file, place, found.st_size)
                executable = bool(found.st_mode & stat.S_IXUSR)
                self.files[text] = OutputFile(path=text, content=content, executable=executable)
        return text is not None
