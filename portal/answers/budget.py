"""How long a request may go on reading."""

import time

_WAITING = 5  # times as long by the clock


class Budget:
    """In this thread's CPU time, so that a busy portal still gets on; and slow storage ends it."""

    def __init__(self, seconds: float) -> None:
        self._cpu = time.thread_time() + seconds
        self._clock = time.monotonic() + seconds * _WAITING

    def is_spent(self) -> bool:
        return time.thread_time() > self._cpu or time.monotonic() > self._clock
