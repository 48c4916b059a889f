"""Windows paths, as text."""

import errno
import ntpath

from roost.long_paths import extended as extended
from roost.long_paths import plain

# CreateProcess takes no longer a working folder, whatever the system's settings.
MAX_DIRECTORY = 258
MAX_PLAIN = 259


def is_unc(path: str) -> bool:
    return ntpath.normpath(plain(path)).startswith("\\\\")


def within(folder: str, path: str) -> str:
    """The place of a relative path below a folder. No name can reach a stream or lead outside."""
    names = [name for name in path.replace("\\", "/").split("/") if name not in ("", ".")]
    if ":" in path or ".." in names:
        raise OSError(errno.EINVAL, "not a name that a Windows file can have", path)
    return "\\".join([extended(folder).rstrip("\\"), *names])


def is_inside(path: str, folder: str) -> bool:
    """Whether a path with no links in it is the folder, or lies below it."""
    path, folder = (plain(each).rstrip("\\").lower() + "\\" for each in (path, folder))
    return path.startswith(folder)
