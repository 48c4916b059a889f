"""SQLite has one writer, and the others poll for their turn, so a busy thread can starve them.

Here every transaction, and every write outside one, first queues on one lock. Doing that in the
backend covers Django's own writes too, such as sessions. SQLite's own wait remains for other
processes, and for the moment in which a lone INSERT's returned key is read.
"""

import re
from collections.abc import Callable
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base, operations

from portal.sqlite.fair_lock import FairLock

writers = FairLock()
_WRITE = re.compile(r"\s*(INSERT|UPDATE|DELETE|REPLACE)\b", re.IGNORECASE)


class _Cursor(base.SQLiteCursorWrapper):
    def convert_query(self, query: str, *, param_names: Any = None) -> str:
        """Django's regular expression takes longer than many a statement."""
        if param_names is None and "%%" not in query:
            return query.replace("%s", "?")
        return super().convert_query(query, param_names=param_names)


class _Operations(operations.DatabaseOperations):
    def prep_for_iexact_query(self, x: str) -> str:
        return x


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = _Operations
    # Django's is a LIKE, which fails on more than 50,000 bytes.
    operators = {**base.DatabaseWrapper.operators, "iexact": "= %s COLLATE NOCASE"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._is_writer = False
        self.execute_wrappers.append(self._queue_lone_write)

    def create_cursor(self, name: str | None = None) -> Any:
        return self.connection.cursor(factory=_Cursor)

    def _take_turn(self) -> None:
        seconds = self.settings_dict["OPTIONS"]["timeout"]
        if not writers.acquire(seconds):
            raise OperationalError(f"Another writer has held the database for {seconds} seconds.")
        self._is_writer = True

    def _end_turn(self) -> None:
        """Lets the next writer in, unless a transaction is open, as after a failed commit."""
        if self._is_writer and not (self.connection and self.connection.in_transaction):
            self._is_writer = False
            writers.release()

    def _queue_lone_write(self, execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        if self._is_writer or not _WRITE.match(sql):
            return execute(sql, *rest)
        self._take_turn()
        try:
            return execute(sql, *rest)
        finally:
            self._end_turn()

    def _start_transaction_under_autocommit(self) -> None:
        self._take_turn()
        try:
            super()._start_transaction_under_autocommit()  # type: ignore[misc]
        finally:
            self._end_turn()

    def commit(self) -> None:
        try:
            super().commit()
        finally:
            self._end_turn()

    def rollback(self) -> None:
        try:
            super().rollback()
        finally:
            self._end_turn()

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self._is_writer:
                self._is_writer = False
                writers.release()
