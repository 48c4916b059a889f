"""Locks on open files, which end with their process. The installers' runtime has no filelock."""

import errno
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
        except OSError:  # EACCES, but Wine sets no number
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
def holding(
    path: str | os.PathLike[str], seconds: float, flags: int = 0, optional: bool = False
) -> Iterator[int]:
    """Opens or makes the file, and locks it. Raises TimeoutError while another holds it.

    An `optional` lock is done without on a share that has no locks.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | BINARY | flags, 0o666)
    try:
        is_held = _wait_for(descriptor, os.fspath(path), seconds, optional)
        try:
            yield descriptor
        finally:
            if is_held:
                release(descriptor)
    finally:
        os.close(descriptor)


def _wait_for(descriptor: int, path: str, seconds: float, optional: bool) -> bool:
    deadline = time.monotonic() + seconds
    try:
        while not take(descriptor):
            if time.monotonic() >= deadline:
                raise TimeoutError(0, "Another program keeps it locked", path)
            time.sleep(_RETRY_SECONDS)
    except OSError as error:
        if optional and error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            return False
        raise
    return True
