"""Work that outlasts the request that asks for it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from django.db import connection

T = TypeVar("T")


class Errands(Generic[T]):
    """A few at a time, and one for each key. None delays the end of the process."""

    def __init__(self, at_once: int) -> None:
        self._turns = threading.Semaphore(at_once)
        self._under_way: dict[str, Future[T]] = {}
        self._lock = threading.Lock()

    def run(self, key: str, work: Callable[[], T]) -> Future[T]:
        with self._lock:
            if key not in self._under_way:
                self._under_way[key] = future = Future[T]()
                future.set_running_or_notify_cancel()  # a request that gives up leaves it going
                threading.Thread(target=self._do, args=(key, work), daemon=True).start()
            return self._under_way[key]

    def _do(self, key: str, work: Callable[[], T]) -> None:
        try:
            with self._turns:
                result = work()
        except Exception as error:
            self._end(key).set_exception(error)
        else:
            self._end(key).set_result(result)

    def _end(self, key: str) -> Future[T]:
        connection.close()
        with self._lock:
            return self._under_way.pop(key)
