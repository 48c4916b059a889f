"""Finds each named input in the folder, once, and keeps the list of what must be uploaded."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from roost.submit import paths
from roost.submit.inputs import Input, url_name, walk
from roost.submit.views import FolderView, manifest_path

from . import absent, programs
from .remarks import Remarks

MAX_FILES = 100_000
# The machine mends every script. To announce that, only the likely ones are read.
_SCRIPT_SUFFIXES = ("", "sh", "bash", "zsh", "csh", "pl", "rb", "r", "py", "awk")
_MAX_SCRIPTS_READ = 100


class Missing(Struct, frozen=True):
    path: str  # as typed
    manifest_path: str  # where a further drop must put it


class Arrival(NamedTuple):
    target: str  # in the sandbox
    source: str  # a view path or a URL
    is_directory: bool


@dataclass(eq=False)
class Parcel:
    """What one named input brings into the sandbox."""

    named: Input
    source: str
    target: str
    arrivals: list[Arrival] = field(default_factory=list)
    size: int = 0


class Uploads:
    """Looks inputs up, and remarks on what is wrong with them."""

    def __init__(self, files: FolderView, remarks: Remarks, also_needed: Iterable[str]) -> None:
        self.files = files
        self.missing: dict[Missing, None] = {}
        self.remarks = remarks
        self._files_needed = set(also_needed)
        self._directories_needed: set[str] = set()
        self._located: set[str] = set()
        self._heads: dict[str, bytes] = {}
        self._parcels: dict[Input, Parcel | None] = {}

    @property
    def count(self) -> int:
        """It rises with every file or directory that is named for the first time."""
        return len(self._located) + len(self.missing)

    def needed(self) -> list[str]:
        """The files, and the directories that nothing else brings into being."""
        implied = {""}
        for path in self._files_needed | self._directories_needed:
            while paths.last_name(path) and (path := paths.parent(path)) not in implied:
                implied.add(path)
        return sorted(self._files_needed | (self._directories_needed - implied))

    def parcel(self, named: Input) -> Parcel | None:
        """None if the input cannot be used, which is then an error among the remarks."""
        if named not in self._parcels:
            if paths.url_scheme(named.typed):
                return self._url(named)
            self._parcels[named] = self._upload(named)
        return self._parcels[named]

    def initialdir(self, typed: str) -> str | None:
        named = Input("initialdir", typed, "", False)
        source = self._locate(named)
        if source is not None and self.files.kind(source) != "directory":
            self._error("not-a-folder", named, f'The initialdir "{typed}" is a file, not a folder.')
            return None
        if source is not None:
            self._directories_needed.add(source)
        return source

    def _locate(self, named: Input) -> str | None:
        found = paths.candidates(self.files, named.typed, named.base)
        if len(found) == 1:
            self._located.add(found[0])
            self._note_spelling(named, found[0])
            return found[0]
        if found:
            options = " or ".join(f'"{each}"' for each in found[:5])
            message = f'"{named.typed}" may mean {options}. Write it in the exact letter case.'
            self._error("ambiguous-name", named, message)
        elif self._is_usable(named, named.as_typed):
            self.report_missing(named)
        return None

    def report_missing(self, named: Input) -> None:
        self.missing[Missing(named.typed, manifest_path(named.as_typed))] = None
        what = named.command if named.command in ("executable", "initialdir") else "input"
        self.remarks.add(
            "error",
            f"missing-{what}",
            named.command,
            named.as_typed,
            lambda: absent.explain(self.files, named),
        )

    def head(self, source: str) -> bytes:
        if source not in self._heads:
            self._heads[source] = self.files.read(source, programs.HEAD_BYTES)
        return self._heads[source]

    def _url(self, named: Input) -> Parcel | None:
        try:
            name = url_name(named.typed)
        except ValueError as error:
            self._error("bad-url", named, str(error))
            return None
        if named.command == "executable":
            message = "The executable cannot be an address. Put the program in the job folder."
            self._error("bad-url", named, message)
            return None
        return Parcel(named, named.typed, name, [Arrival(name, named.typed, False)])

    def _upload(self, named: Input) -> Parcel | None:
        source = self._locate(named)
        if source is None or not self._is_right_kind(named, source):
            return None
        parcel = Parcel(named, source, named.target(source))
        above = parcel.target
        while above := above.rpartition("/")[0]:
            parcel.arrivals.insert(0, Arrival(above, "", True))
        entries = walk(self.files, source, parcel.target, lambda path: self._is_usable(named, path))
        for count, (path, target) in enumerate(entries):
            if count > MAX_FILES:
                message = (
                    f'"{named.typed}" holds more than {MAX_FILES:,} files. '
                    "Pack them into archives, or read them from a share."
                )
                self._error("too-many-files", named, message)
                return None
            self._add(parcel, path, target)
        return parcel if parcel.arrivals or not parcel.target else None

    def _add(self, parcel: Parcel, path: str, target: str) -> None:
        is_directory = self.files.kind(path) == "directory"
        if target:
            parcel.arrivals.append(Arrival(target, path, is_directory))
        if is_directory:
            self._directories_needed.add(path)
        else:
            self._files_needed.add(path)
            parcel.size += self.files.size(path)
            self._note_line_ends(parcel.named, path)

    def _is_right_kind(self, named: Input, source: str) -> bool:
        is_directory = self.files.kind(source) == "directory"
        if is_directory and named.command != "transfer_input_files":
            message = f'"{named.typed}" is a folder, but {named.command} must name one file.'
            self._error("not-a-file", named, message)
            return False
        if not is_directory and named.contents_only:
            message = f'"{named.typed}" is a file, not a folder. Leave out the slash at its end.'
            self._error("not-a-folder", named, message)
            return False
        return True

    def _is_usable(self, named: Input, path: str) -> bool:
        if obstacle := self.files.obstacle(path):
            self.remarks.add("error", "unusable-file", named.command, path, f'"{path}" {obstacle}.')
        return obstacle is None

    def _note_spelling(self, named: Input, source: str) -> None:
        if source != paths.normalise(named.typed, named.base):
            message = f'"{named.typed}" is taken to mean "{source}".'
            self.remarks.add("warning", "loose-name", named.command, named.typed, message)

    def _note_line_ends(self, named: Input, path: str) -> None:
        is_likely = named.command == "executable" or (
            len(self._heads) < _MAX_SCRIPTS_READ and programs.suffix(path) in _SCRIPT_SUFFIXES
        )
        if is_likely and programs.is_windows_script(self.head(path)):
            message = (
                f'"{path}" has Windows line ends (CRLF). A Linux machine runs a copy with plain '
                "ones; your file stays as it is."
            )
            self.remarks.add("warning", "crlf-script", named.command, path, message)

    def _error(self, code: str, named: Input, message: str) -> None:
        self.remarks.add("error", code, named.command, named.as_typed, message)
