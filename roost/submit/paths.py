"""Paths as people type them: with either slash, and in loose letter case."""

import posixpath
import re
import unicodedata
from weakref import WeakKeyDictionary

from .files import FileView

# What comes before the first name of a path that lies outside the job folder.
_ANCHOR = re.compile(r"(?:[A-Za-z]:/|/{1,2}|(?:\.\.(?:/|\Z))+)?")
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[/\\]|\\\\|//")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")

_folded_listings: WeakKeyDictionary[FileView, dict[str, dict[str, list[str]]]] = WeakKeyDictionary()


def forward(path: str) -> str:
    return path.replace("\\", "/")


def url_scheme(typed: str) -> str | None:
    match = _URL.match(typed)
    return match[1].lower() if match else None


def is_windows_absolute(path: str) -> bool:
    return _WINDOWS_ROOT.match(path) is not None


def is_absolute(path: str) -> bool:
    return path[:1] == "/" or is_windows_absolute(path)


def is_outside(path: str) -> bool:
    return bool(split_anchor(path)[0])


def split_anchor(path: str) -> tuple[str, str]:
    """A normalised path's root, drive or leading "../", and the names that follow."""
    match = _ANCHOR.match(path)
    assert match
    return match[0], path[match.end() :]


def normalise(path: str, base: str = "") -> str:
    """`path` as seen from `base`, in the form that a FileView takes."""
    if base and not is_absolute(path):
        path = child(base, path)
    if path[1:3] == ":/" and is_windows_absolute(path):
        return path[:2].upper() + posixpath.normpath("/" + path[2:].lstrip("/"))
    path = posixpath.normpath(path)
    return "" if path == "." else path


def within(path: str, directory: str) -> str | None:
    """A normalised path from a directory that holds it, or None."""
    prefix = child(directory, "")
    return child(path, "").removeprefix(prefix)[:-1] if f"{path}/".startswith(prefix) else None


def child(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory and directory[-1] != "/" else directory + name


def parent(path: str) -> str:
    anchor, names = split_anchor(path)
    return normalise(anchor + names.rpartition("/")[0])


def last_name(path: str) -> str:
    """Empty for the job folder, a root or "..", which have no name of their own."""
    return split_anchor(path)[1].rpartition("/")[2]


def fold(name: str) -> str:
    """One spelling for the names that Windows or macOS takes for the same."""
    return unicodedata.normalize("NFC", name).lower()


def resolve(files: FileView, typed: str, base: str = "") -> str | None:
    """The one file or directory that a typed path can mean."""
    found = candidates(files, typed, base)
    return found[0] if len(found) == 1 else None


def candidates(files: FileView, typed: str, base: str = "") -> list[str]:
    """What exists under exactly this name or, failing that, under another spelling of it."""
    exact = normalise(typed, base)
    if files.kind(exact):
        return [exact]
    path = normalise(forward(typed), base)
    if path != exact and files.kind(path):
        return [path]
    anchor, names = split_anchor(path)
    found = [normalise(anchor)]
    for name in names.split("/"):
        found = [each for directory in found for each in _spellings(files, directory, name)]
        if not found:
            break
    return found


def _spellings(files: FileView, directory: str, name: str) -> list[str]:
    if files.kind(directory) != "directory":
        return []
    listings = _folded_listings.setdefault(files, {})
    listing = listings.get(directory)
    if listing is None:
        listing = {}
        for each in files.names(directory):
            listing.setdefault(fold(each), []).append(each)
        listings[directory] = listing
    paths = (child(directory, each) for each in listing.get(fold(name), ()))
    return [path for path in paths if files.kind(path)]
