"""PostgreSQL's advisory locks, by which processes learn who does what."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from portal.jobs import sql

_ROOST = 0x526F6F73
OFFICE = _ROOST, 1  # its holder is the active dispatcher
PEN = _ROOST, 2  # the one connection on which a dispatcher writes
_CHORES = _ROOST + 1

TRY = "SELECT pg_try_advisory_lock(%s, %s)"
HOLDER = (
    "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    " AND classid = %s AND objid = %s"
)


@contextmanager
def chore(name: str) -> Iterator[bool]:
    """False if another thread or worker is at it."""
    key = _CHORES, zlib.crc32(name.encode()) >> 1
    taken = sql.run(TRY, key)[0][0]
    try:
        yield taken
    finally:
        if taken:
            sql.run("SELECT pg_advisory_unlock(%s, %s)", key)
