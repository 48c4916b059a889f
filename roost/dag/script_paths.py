"""An absolute path into the job folder means nothing on a machine, so a script gets its copy's."""

import posixpath
import re

from roost.submit import paths
from roost.submit.values import NodeFrame

_OPTION = re.compile(r"([-\w.]+=)?(.*)", re.S)


def split_option(word: str) -> tuple[str, str]:
    """The "--out=" before a value, if there is one, and the value."""
    found = _OPTION.fullmatch(word)
    assert found
    return found[1] or "", found[2]


def in_sandbox(word: str, job_folder: str, frame: NodeFrame) -> str:
    """The word with its path from where the script starts, if the sandbox holds that place."""
    option, typed = split_option(word)
    if not job_folder or not paths.is_absolute(typed):
        return word
    top = paths.normalise(frame.directory or ".", paths.forward(job_folder))
    inside = paths.within(paths.normalise(paths.forward(typed)), top)
    if inside is None or not paths.last_name(top):
        return word
    path = posixpath.relpath(f"/{inside}", f"/{frame.enters or ''}")
    lead = "" if path.partition("/")[0] in (".", "..") else "./"
    return f"{option}{lead}{path}{'/' * typed.endswith('/')}"
