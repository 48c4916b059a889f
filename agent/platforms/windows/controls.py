"""How the service's control thread reaches the running agent."""

import threading
from collections.abc import Callable

from agent.platforms.base import Diagnosis

DIAGNOSE = 128  # the first control code that Windows leaves to a service


class Controls:
    def __init__(self) -> None:
        self.diagnose: Callable[[], list[Diagnosis]] | None = None
        self._lock = threading.Lock()
        self._on_stop: Callable[[], object] | None = None
        self._asked_early = False

    def on_stop(self, callback: Callable[[], object]) -> None:
        with self._lock:
            self._on_stop, asked, self._asked_early = callback, self._asked_early, False
        if asked:
            callback()

    def request_stop(self) -> None:
        with self._lock:
            callback, self._asked_early = self._on_stop, self._on_stop is None
        if callback:
            callback()


CONTROLS = Controls()
