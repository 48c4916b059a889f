"""Makes many files durable at once, since a disk takes a group of syncs as quickly as one."""

import errno
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from roost.long_paths import reachable

_THREADS = 8


def sync(paths: Collection[str]) -> None:
    listed = list(paths)
    with ThreadPoolExecutor(_THREADS) as pool:
        list(
            pool.map(_sync_each, (listed[at::_THREADS] for at in range(min(_THREADS, len(listed)))))
        )


def _sync_each(paths: list[str]) -> None:
    for path in paths:
        with suppress(FileNotFoundError, PermissionError):  # its user has taken it already
            # Windows syncs only what is open for writing; Linux runs no program that is.
            descriptor = os.open(reachable(path), os.O_RDWR if os.name == "nt" else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno != errno.EINVAL:  # some shares cannot sync
                    raise
            finally:
                os.close(descriptor)
