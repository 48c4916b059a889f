"""Locks between processes. Each ends with its process, and none depends on a clock."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from django.conf import settings
from django.db import DatabaseError, connection
from filelock import FileLock, Timeout

from portal import db
from portal.refusals import Refusal

COLLECTOR = "collector"
_REFERENCES = "references"
# The server notices within a minute that a holder's host has gone, and never ends an idle holder.
_SESSION = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;"
    " SET statement_timeout = 0; SET idle_session_timeout = 0"
)


@contextmanager
def collection_paused() -> Iterator[None]:
    """No blob is deleted, by any process, until the block ends. Waits for a chunk under way."""
    if connection.vendor != "postgresql":
        with FileLock(settings.ROOST_DATA / f"{COLLECTOR}.lock", is_singleton=True):
            yield
        return
    with closing(connection.copy()) as own:
        with own.cursor() as cursor:
            cursor.execute(f"{_SESSION}; SELECT pg_advisory_lock_shared(%s)", [_key(COLLECTOR)])
        yield
        try:
            with own.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_unlock_shared(%s)", [_key(COLLECTOR)])
        except DatabaseError as error:
            raise Refusal(
                "The connection that held garbage collection off was lost. Run this again."
            ) from error


@contextmanager
def if_free(name: str) -> Iterator[bool]:
    """Takes the lock unless another thread or process has it, and says whether it did."""
    with ExitStack() as stack:
        if connection.vendor == "postgresql":
            own = stack.enter_context(closing(connection.copy()))
            cursor = stack.enter_context(own.cursor())
            cursor.execute(f"{_SESSION}; SELECT pg_try_advisory_lock(%s)", [_key(name)])
            if taken := cursor.fetchone()[0]:
                stack.callback(cursor.execute, "SELECT pg_advisory_unlock_all()")
        else:
            try:
                stack.enter_context(FileLock(settings.ROOST_DATA / f"{name}.lock", blocking=False))
                taken = True
            except Timeout:
                taken = False
        yield taken


def referring(holder: str = "") -> None:
    """For a transaction that comes to need a blob or a folder: nothing is collected until it ends.

    Updates of one `holder`'s holdings take turns, since their rows come in no set order.
    SQLite's one writer needs neither lock.
    """
    if connection.vendor == "postgresql" and connection.in_atomic_block:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock_shared(%s)", [_key(_REFERENCES)])
            if holder:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_key(holder)])


class GaveWay(Exception):
    """Other work held what the collector needs. Its next round tries again."""


@contextmanager
def excluding_referrers() -> Iterator[None]:
    """A short transaction that sees every reference, and during which none is made."""
    try:
        with db.write():
            if connection.vendor == "postgresql":
                with connection.cursor() as cursor:
                    # Below deadlock_timeout, so that in a deadlock it is this side that yields.
                    cursor.execute(
                        "SET LOCAL lock_timeout = '300ms'; SELECT pg_advisory_xact_lock(%s)",
                        [_key(_REFERENCES)],
                    )
            yield
    except DatabaseError as error:
        if getattr(error.__cause__, "pgcode", None) in ("55P03", "40P01"):
            raise GaveWay from error
        raise


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"roost.{name}".encode()).digest()[:8], signed=True)
