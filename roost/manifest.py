"""A folder as the portal knows it: paths, the blobs behind them, and empty directories."""

from msgspec import Struct

_NO_NAMES = frozenset(("", ".", ".."))


class Entry(Struct, frozen=True):
    path: str
    sha256: str
    size: int
    executable: bool = False


class Manifest(Struct):
    files: list[Entry] = []
    directories: list[str] = []


class BadPath(ValueError):
    pass


def check_path(path: str) -> None:
    """Raise unless `path` names a place inside a folder."""
    if "\0" in path or not _NO_NAMES.isdisjoint(path.split("/")):
        raise BadPath(f"The path {path!r} must be relative and stay inside its folder.")
