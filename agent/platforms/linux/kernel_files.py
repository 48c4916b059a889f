"""The small files of /proc and /sys, which come and go. Several are read for every job."""

import os

BLOCK_BYTES = 2**14


def read(path: str) -> bytes:
    """Empty if it is gone, or not ours to look at."""
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            data = b""
            while block := os.read(file, BLOCK_BYTES):
                data += block
            return data
        finally:
            os.close(file)
    except OSError:
        return b""


def write(path: str, value: object) -> bool:
    """Whether the kernel took it."""
    try:
        file = os.open(path, os.O_WRONLY | os.O_TRUNC)
        try:
            os.write(file, str(value).encode())
        finally:
            os.close(file)
    except OSError:
        return False
    return True


def figures(text: bytes) -> dict[bytes, int]:
    """From lines of a name and a number."""
    words = text.split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))
