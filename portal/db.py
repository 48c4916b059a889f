"""How the portal's code reaches the database."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from django.db import connection, transaction

from portal.threads import SharedThreads

P = ParamSpec("P")
T = TypeVar("T")

_threads = SharedThreads("database", threads=6, share=3)


def write() -> transaction.Atomic:
    """A write transaction, which may nest. On SQLite it waits its turn on one fair lock.

    Bulk work commits in chunks, so that other writers get in between. The lock is free again by
    the time `transaction.on_commit` hooks run.
    """
    return transaction.atomic()


@contextmanager
def snapshot() -> Iterator[None]:
    """Reads see the database as of one moment, and no writer waits for them."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            connection.rollback()
    else:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs ORM code off the event loop, on a thread that keeps its connection."""

    def call() -> T:
        connection.close_if_unusable_or_obsolete()
        return function(*args, **kwargs)

    return await asyncio.get_running_loop().run_in_executor(_threads, call)
