"""Locks on open files, which end with their process. The installers' runtime has no filelock."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

BINARY = getattr(os, "O_BINARY", 0)
_RETRY_SECONDS = 0.005

if sys.platform == "win32":
    import msvcrt

    # Windows keeps readers from a locked byte, so it is one that no file reaches.
    _FAR_BYTE = 2**40

    def take(descriptor: int) -> bool:
        """False if another holds it."""
        os.lseek(descriptor, _FAR_BYTE, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def release(descriptor: int) -> None:
        os.lseek(descriptor, _FAR_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def take(descriptor: int) -> bool:
        """False if another holds it."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


@contextmanager
def holding(path: str | os.PathLike[str], seconds: float, flags: int = 0) -> Iterator[int]:
    """Opens or makes the file, and locks it. Raises TimeoutError while another holds it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | BINARY | flags, 0o666)
    try:
        deadline = time.monotonic() + seconds
        while not take(descriptor):
            if time.monotonic() >= deadline:
                raise TimeoutError(0, "Another program keeps it locked", os.fspath(path))
            time.sleep(_RETRY_SECONDS)
        try:
            yield descriptor
        finally:
            release(descriptor)
    finally:
        os.close(descriptor)
