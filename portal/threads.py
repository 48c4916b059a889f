"""Thread pools of which no caller can take more than a share."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_Call = tuple[Future[Any], Callable[[], Any]]

FLOOD = 8  # waiting calls; a browser never has as many requests open
caller: ContextVar[str] = ContextVar("caller", default="")  # empty for the portal's own work


class SharedThreads(ThreadPoolExecutor):
    """A caller's further calls wait in a queue of the caller's own.

    Busy threads slow each other, so a flood keeps only one while anybody else has work.
    """

    def __init__(self, name: str, threads: int, share: int) -> None:
        super().__init__(threads, name)
        self._share, self._turns = share, threading.Lock()
        self._running: Counter[str] = Counter()
        self._waiting: dict[str, deque[_Call]] = {}

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if not (who := caller.get()):
            return super().submit(function, *args, **kwargs)
        result: Future[T] = Future()
        with self._turns:
            call = result, partial(function, *args, **kwargs)
            self._waiting.setdefault(who, deque()).append(call)
            self._start_some(who)
        return result

    def _start_some(self, who: str) -> None:
        waiting = self._waiting.get(who, deque())
        gives_way = len(waiting) >= FLOOD and any(other != who for other in self._running)
        while waiting and self._running[who] < (1 if gives_way else self._share):
            result, call = waiting.popleft()
            if not result.cancelled():
                super().submit(self._run, who, result, call)
                self._running[who] += 1
        if not waiting:
            self._waiting.pop(who, None)

    def _run(self, who: str, result: Future[T], call: Callable[[], T]) -> None:
        try:
            if result.set_running_or_notify_cancel():
                result.set_result(call())
        except BaseException as error:
            result.set_exception(error)
        finally:
            with self._turns:
                self._running[who] -= 1
                if not self._running[who]:
                    del self._running[who]
                self._start_some(who)
