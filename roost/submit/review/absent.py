"""Says what is probably wrong when a description names a file that is not there."""

import bisect
import difflib
import re
from collections import deque

from roost.submit import paths
from roost.submit.inputs import Input
from roost.submit.views import FolderView, ManifestView

_NEIGHBOURS = 500
_SEARCHED_ENTRIES = 5000
_LABELS = {"executable": "The executable", "initialdir": "The initialdir"}
_ON_THE_MACHINES = "If it is installed on the machines, add transfer_executable = false."


def explain(files: FolderView, named: Input) -> str:
    label = _LABELS.get(named.command, "The input")
    if isinstance(files, ManifestView) and paths.is_outside(named.as_typed):
        fix = _ON_THE_MACHINES if named.command == "executable" else ""
        return (
            f'{label} "{named.typed}" lies outside the job folder and was not uploaded. '
            f"{files.remedy_if_outside} {fix}"
        ).strip()
    where = f' in the initialdir "{named.base}"' if named.base else ""
    if paths.is_absolute(named.typed):
        where = ""
    fix = _slip(files, named) or _nearest(files, named) or _general_fix(named)
    return f'{label} "{named.typed}" does not exist{where}. {fix}'


def _slip(files: FolderView, named: Input) -> str | None:
    """A way of writing that a shell would take, and a description does not."""
    typed, words = named.typed, re.findall(r"[^\s;]+", named.typed)
    if "*" in typed or "?" in typed:
        return (
            "Wildcards are not expanded here. Name the folder that holds the files, "
            'or use "queue NAME matching PATTERN" for one job per file.'
        )
    if typed.strip("\"'") != typed:
        return "Quotes count as part of a file name here, so leave them out."
    if typed.startswith("~"):
        return '"~" is not expanded here. Write $ENV(HOME) in its place.'
    if variable := re.search(r"\$\{?([A-Z_]{2,60})\b", typed):
        return f"No shell expands this. Write $ENV({variable[1]}) for your variable."
    if len(words) > 1 and paths.resolve(files, words[0], named.base):
        if named.command == "executable":
            return f'Write "executable = {words[0]}", and put the rest in arguments.'
        if named.command == "transfer_input_files":
            return "Separate the names with commas."
    return None


def _nearest(files: FolderView, named: Input) -> str | None:
    found = _similar(files, named.as_typed) or _namesake(files, paths.last_name(named.as_typed))
    if found is None:
        return None
    if "," in found and named.command == "transfer_input_files":
        return f'A list cannot hold the comma of "{found}". Rename it, or list its folder.'
    if named.base and not paths.is_absolute(found):
        if found.startswith(f"{named.base}/"):
            found = found.removeprefix(f"{named.base}/")
        elif not paths.is_outside(named.base):
            found = "../" * (named.base.count("/") + 1) + found
    return f'Did you mean "{found}"?'


def _similar(files: FolderView, path: str) -> str | None:
    """The path with each name that does not exist replaced by a close one that does."""
    anchor, wanted = paths.split_anchor(path)
    found = paths.normalise(anchor)
    for name in wanted.split("/"):
        if not files.kind(paths.child(found, name)):
            names = files.names(found)
            middle = bisect.bisect(names, name)
            nearby = names[max(0, middle - _NEIGHBOURS) : middle + _NEIGHBOURS]
            folded = {paths.fold(each): each for each in nearby}
            close = difflib.get_close_matches(paths.fold(name)[:255], folded, n=1, cutoff=0.7)
            if not close:
                return None
            name = folded[close[0]]
        found = paths.child(found, name)
    return found


def _namesake(files: FolderView, name: str) -> str | None:
    """A file of this name elsewhere in the job folder, as near the top as possible."""
    pending, searched, wanted = deque([""]), 0, paths.fold(name)
    while pending and searched < _SEARCHED_ENTRIES:
        directory = pending.popleft()
        for each in files.names(directory)[:_SEARCHED_ENTRIES]:
            searched += 1
            path = paths.child(directory, each)
            kind = files.kind(path)
            if kind and paths.fold(each) == wanted:
                return path
            if kind == "directory":
                pending.append(path)
    return None


def _general_fix(named: Input) -> str:
    if named.command == "initialdir":
        return "Make the folder, or correct its name."
    if named.command == "executable":
        return f"Put it in the job folder. {_ON_THE_MACHINES}"
    return "Put it there, or correct its name."
