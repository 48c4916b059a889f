"""Windows takes a path past 260 characters only in a special form, unless a setting is on."""

import ntpath
import os
import sys

EXTENDED, EXTENDED_UNC = "\\\\?\\", "\\\\?\\UNC\\"
# A folder's path may have 248, and a temporary name may be put below it.
_SURELY_SHORT = 220


def extended(path: str) -> str:
    """An absolute Windows path in the form that has no limit, and in which CON is a plain name."""
    if path.startswith(EXTENDED):
        return path
    path = ntpath.normpath(path)
    return EXTENDED_UNC + path[2:] if path.startswith("\\\\") else EXTENDED + path


def plain(path: str) -> str:
    if path.startswith(EXTENDED_UNC):
        return "\\\\" + path.removeprefix(EXTENDED_UNC)
    return path.removeprefix(EXTENDED)


def reachable(path: str) -> str:
    """An absolute path, spelt so that this system can open it."""
    if sys.platform == "win32" and len(path) > _SURELY_SHORT:
        return extended(os.path.abspath(path))
    return path
