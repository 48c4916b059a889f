"""Every account on the host, and so every job, can read a process's command line."""

import ctypes
import os
from collections.abc import Iterable
from pathlib import Path

_ARG_START = 45  # among the fields of /proc/PID/stat that follow the program's name


def blot_out(secrets: Iterable[str]) -> None:
    """Python works from its own copy of the arguments, which stays whole."""
    start = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[_ARG_START])
    shown = Path("/proc/self/cmdline").read_bytes()
    for secret in map(os.fsencode, secrets):
        shown = shown.replace(secret, b"x" * len(secret))
    if start:  # a sandboxed kernel may not tell
        ctypes.memmove(start, shown, len(shown))
