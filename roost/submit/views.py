"""The two places where a job folder can be: on the submitter's disk, and in a manifest."""

import errno
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from roost.long_paths import reachable
from roost.manifest import Entry, Manifest

from .paths import last_name, parent, split_anchor

Kind = Literal["file", "directory"]

# The manifest's directory for what lies outside the job folder.
OUTSIDE = ".roost-outside"


def manifest_path(path: str) -> str:
    """Where a manifest keeps the file or directory that a view calls `path`."""
    anchor, names = split_anchor(path)
    if not anchor:
        return path
    if anchor[0] == ".":
        place = f"up-{anchor.count('..')}"
    elif anchor[0] == "/":
        place = "root" if anchor == "/" else "network"
    else:
        place = f"drive-{anchor[0].upper()}"
    return f"{OUTSIDE}/{place}/{names}".removesuffix("/")


class ManifestView:
    """An uploaded folder. Every path, also an absolute one, is looked up in the manifest alone."""

    absence = (
        "is not in the uploaded folder."
        " Add it and submit again, or keep the job off this machine with requirements."
    )

    remedy_if_outside = "Drop it in as well, or submit from the command line."

    def __init__(self, manifest: Manifest, read: Callable[[str, int], bytes]) -> None:
        self._read = read
        self._entries = {entry.path: entry for entry in manifest.files}
        self.largest_size = max((entry.size for entry in manifest.files), default=0)
        self._children: dict[str, list[str]] = {"": []}
        for path in manifest.directories:
            if path not in self._children:
                self._children[path] = []
                self._add_to_parents(path)
        for path in self._entries:
            self._add_to_parents(path)
        for names in self._children.values():
            names.sort()
        self._children[""] = [name for name in self._children[""] if name != OUTSIDE]

    def _add_to_parents(self, path: str) -> None:
        known = False
        while not known:
            path, _, name = path.rpartition("/")
            known = path in self._children
            self._children.setdefault(path, []).append(name)

    def kind(self, path: str) -> Kind | None:
        path = manifest_path(path)
        if path in self._entries:
            return "file"
        return "directory" if path in self._children else None

    def entry(self, path: str) -> Entry:
        try:
            return self._entries[manifest_path(path)]
        except KeyError:
            raise FileNotFoundError(errno.ENOENT, "No such file in the folder", path) from None

    def size(self, path: str) -> int:
        return self.entry(path).size

    def names(self, directory: str) -> list[str]:
        return list(self._children.get(manifest_path(directory), ()))

    def read(self, path: str, limit: int) -> bytes:
        return self._read(self.entry(path).sha256, limit)

    def is_same_file(self, path: str, other: str) -> bool:
        return self.entry(path).sha256 == self.entry(other).sha256

    def obstacle(self, path: str) -> str | None:
        return None


class DiskView:
    """A folder on this machine, with links followed. It remembers what it saw, so use it once."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self._statuses: dict[str, os.stat_result | OSError] = {}

    def disk_path(self, path: str) -> Path:
        return Path(self._place(path))

    def _place(self, path: str) -> str:
        return reachable(os.path.join(self.root, path))

    def _status(self, path: str) -> os.stat_result | OSError:
        if os.sep != "/" and os.sep in path:
            return FileNotFoundError()  # Windows would find it, but a manifest's paths have slashes
        if path not in self._statuses:
            try:
                self._statuses[path] = os.stat(self._place(path))
            except OSError as error:
                self._statuses[path] = error.with_traceback(None)
            except ValueError:  # a NUL in the name
                self._statuses[path] = FileNotFoundError()
        return self._statuses[path]

    def kind(self, path: str) -> Kind | None:
        status = self._status(path)
        if isinstance(status, OSError):
            return None
        if stat.S_ISREG(status.st_mode):
            return "file"
        return "directory" if stat.S_ISDIR(status.st_mode) else None

    def size(self, path: str) -> int:
        status = self._status(path)
        if isinstance(status, OSError):
            raise status
        return status.st_size

    def names(self, directory: str) -> list[str]:
        try:
            names = os.listdir(self.disk_path(directory))
        except (OSError, ValueError):
            return []
        return sorted(name for name in names if directory or name != OUTSIDE)

    def read(self, path: str, limit: int) -> bytes:
        with self.disk_path(path).open("rb") as file:
            return file.read(limit)

    def is_same_file(self, path: str, other: str) -> bool:
        return self.disk_path(path).samefile(self.disk_path(other))

    def obstacle(self, path: str) -> str | None:
        """Why something that is there cannot be uploaded, as the rest of a sentence about it."""
        status, place = self._status(path), self._place(path)
        if isinstance(status, OSError):
            return _unreachable(place, status)
        kind = self.kind(path)
        if kind is None:
            return "is a pipe, socket or device. Use an ordinary file in its place"
        if not os.access(place, os.R_OK | (os.X_OK if kind == "directory" else 0)):
            return "cannot be read by your account. Change its permissions, or leave it out"
        if kind == "directory" and self._is_inside_itself(path):
            return "is a link to a folder that holds it, so it has no end. Remove the link"
        if any("\ud800" <= letter <= "\udfff" for letter in (() if path.isascii() else path)):
            return "has a name that is not valid UTF-8. Rename it"
        return None

    def _is_inside_itself(self, directory: str) -> bool:
        above = directory
        while last_name(above):
            above = parent(above)
            if self.kind(above) and self.is_same_file(directory, above):
                return True
        return False


def _unreachable(place: str, error: OSError) -> str | None:
    if error.errno == errno.ELOOP:
        return "is a link that leads back to itself. Point it at a file, or remove it"
    if isinstance(error, PermissionError):
        return "is in a folder that your account cannot open. Change that folder's permissions"
    if os.path.islink(place):
        return f'is a link to "{os.readlink(place)}", which does not exist. Mend or remove the link'
    return None


FolderView = DiskView | ManifestView
