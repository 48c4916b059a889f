"""Which of the dispatchers is the active one.

The office is a lock on a connection that only shows signs of life. PostgreSQL ends that connection
when they stop, so a frozen or cut-off holder loses the office by the server's clock alone, while
one that is merely busy with a long cycle keeps it.

The pen is a lock on the connection that writes. A new holder of the office ends the connection that
has the pen, which rolls back what was under way. A dispatcher's other connections are read-only.
"""

import select
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import psycopg2
from django.db import OperationalError, connection

from portal.jobs import notify, sql

from . import locks

SILENCE_SECONDS = 4
_PULSE_SECONDS = 0.5
_TRY_SECONDS = 0.25


def active_address() -> str:
    """HOST:PORT of the active dispatcher, or ""."""
    statement = f"SELECT application_name FROM pg_stat_activity WHERE pid IN ({locks.HOLDER})"
    return next((name.rpartition(" ")[2] for (name,) in sql.run(statement, locks.OFFICE)), "")


def _run(link: Any, statement: str, parameters: tuple[int, ...] = ()) -> Any:
    with connection.wrap_database_errors, link.cursor() as cursor:
        cursor.execute(statement, parameters)
        return cursor.fetchone() if cursor.description else None


class Term:
    """One wait for the office, and the time in it. Its methods block, and raise Django's errors."""

    def __init__(self, address: str) -> None:
        with ExitStack() as opened:
            self._pulse = opened.enter_context(_connect(f"roost {address}"))
            # Apart, since a server that cannot deliver its notices no longer counts idle time.
            self._orders = opened.enter_context(_connect("roost orders"))
            self.close = opened.pop_all().close
        self.confirmed = time.monotonic()

    def wait(self, is_over: Callable[[], bool]) -> bool:
        """True once the office is won."""
        while not is_over():
            _run(self._orders, "SELECT 1")
            if _run(self._pulse, locks.TRY, locks.OFFICE)[0]:
                _run(self._orders, f"LISTEN {notify.CHANNEL}")
                self.confirmed = time.monotonic()
                return True
            time.sleep(_TRY_SECONDS)
        return False

    def hold(self, is_over: Callable[[], bool]) -> None:
        """Shows signs of life, and passes users' orders on."""
        waiting = select.poll()
        waiting.register(self._orders, select.POLLIN)
        while not is_over():
            if time.monotonic() - self.confirmed >= _PULSE_SECONDS:
                _run(self._pulse, "SELECT 1")
                _run(self._orders, "SELECT 1")
                self.confirmed = time.monotonic()
            elif waiting.poll(1000 * _PULSE_SECONDS):
                with connection.wrap_database_errors:
                    self._orders.poll()
            while self._orders.notifies:
                notify.deliver(notify.from_notice(self._orders.notifies.pop(0).payload))

    def take_pen(self) -> None:
        """For this thread's connection. Only `_pulse` can act for the office, while it lives."""
        deposing = f"SELECT pg_terminate_backend(pid, 1000) FROM ({locks.HOLDER}) AS holder"
        _run(self._pulse, deposing, locks.PEN)
        if not sql.run(locks.TRY, locks.PEN)[0][0]:
            raise OperationalError("The last dispatcher's connection has not ended yet.")
        _run(self._pulse, "SELECT 1")
        sql.run("SET default_transaction_read_only = off")


def _connect(name: str) -> "closing[Any]":
    parameters = {**connection.get_connection_params(), "application_name": name}
    parameters["options"] += f" -c idle_session_timeout={SILENCE_SECONDS}s"
    with connection.wrap_database_errors:
        link = psycopg2.connect(**parameters)
    link.autocommit = True
    return closing(link)
