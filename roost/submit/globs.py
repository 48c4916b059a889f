"""The files and folders that `queue ... matching` finds."""

import fnmatch
import re
from collections.abc import Iterator

from . import paths
from .files import FileView
from .limits import Budget

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_CLASSES = {
    "[^": "[!",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:alpha:]": "A-Za-z",
    "[:alnum:]": "A-Za-z0-9",
    "[:space:]": " \t",
}


def find(
    files: FileView, patterns: list[str], kind: str | None, budget: Budget, *, any_case: bool
) -> list[str]:
    """Each pattern's matches in order, without repeats. A folder's name ends in a slash."""
    found: dict[str, None] = {}
    for pattern in map(paths.forward, patterns):
        names = []
        for name in _matches(files, pattern, budget, any_case):
            is_a = files.kind(paths.normalise(name))
            if is_a and kind in (None, is_a) and (is_a == "directory" or pattern[-1] != "/"):
                names.append(name + "/" * (is_a == "directory" and name[-1] != "/"))
        found.update(dict.fromkeys(sorted(names)))
    return list(found)


def _matches(files: FileView, pattern: str, budget: Budget, any_case: bool) -> list[str]:
    anchor, rest = paths.split_anchor(pattern)
    found = [anchor]
    for part in filter(None, rest.split("/")):
        budget.spend(len(found) + len(part))
        if part in (".", "..") or not (any_case or _WILDCARD.search(part[:256])):
            found = [paths.child(directory, part) for directory in found]
        else:
            found = list(_children(files, found, part, budget, any_case))
    return found


def _children(
    files: FileView, directories: list[str], part: str, budget: Budget, any_case: bool
) -> Iterator[str]:
    if len(part) > 1024:
        return
    for posix, plain in _CLASSES.items():
        part = part.replace(posix, plain)
    wanted = re.compile(fnmatch.translate(part), re.I if any_case else 0)
    for directory in directories:
        if files.kind(paths.normalise(directory)) == "directory":
            names = files.names(paths.normalise(directory))
            budget.spend(len(names) // 4)
            for name in filter(wanted.match, names):
                if part[0] == "." or name[0] != ".":
                    yield paths.child(directory, name)
