"""Naming and opening files, with few system calls and no surprises."""

import os
import stat
import sys
from io import BufferedReader

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
_CAREFULLY = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


def write_file(path: str, data: bytes) -> None:
    file = os.open(path, _CREATE, 0o644)
    try:
        while data:
            data = data[os.write(file, data) :]
    finally:
        os.close(file)


def open_carefully(path: str) -> BufferedReader:
    """For a path that a job could have made a link or a pipe."""
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | _CAREFULLY))


def private(path: str, flags: int) -> int:
    """An opener for files that only this account may read."""
    return os.open(path, flags, 0o600)


if sys.platform == "win32":
    from agent.platforms.windows.paths import within as within

    _STANDS_FOR_ANOTHER = 0x20000000  # the bit of a reparse tag that junctions and links share

    def look(path: str) -> os.stat_result:
        """Like os.lstat, but a junction shows as the link that it is, and not as a folder."""
        found = os.lstat(path)
        if found.st_reparse_tag & _STANDS_FOR_ANOTHER:
            return os.stat_result((stat.S_IFLNK | 0o777, *found[1:]), {"st_mtime_ns": 0})
        return found

    def look_at(entry: os.DirEntry[str]) -> os.stat_result:
        return look(entry.path)  # a listing has no file numbers, and old sizes for open files

else:
    look = os.lstat

    def within(folder: str, path: str) -> str:
        """The place of a relative path, written with forward slashes, below a folder."""
        return f"{folder}/{path}"

    def look_at(entry: os.DirEntry[str]) -> os.stat_result:
        return entry.stat(follow_symlinks=False)


def is_link(path: str) -> bool:
    try:
        return stat.S_ISLNK(look(path).st_mode)
    except (OSError, ValueError):
        return False
