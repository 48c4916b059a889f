"""Opening files, with few system calls and no surprises."""

import os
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
