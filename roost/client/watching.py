"""Waits for a batch and follows a log, across restarts of the portal."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial

from roost.records import BatchDetail, LogPiece

from .connection import Connection, persist
from .errors import Unreachable, WaitTimeout

# A portal that has never answered may be a mistyped address, so it is given up on.
FIRST_CONTACT_SECONDS = 10.0
# How long to hope for the whole log, when part of it has left the live tail.
GAP_SECONDS = 3.0
_POLL_SECONDS = 25.0
# An answer at once would take the portal's time just as it starts the batch's first jobs.
_FIRST_POLL_SECONDS = 0.1
_REDRAW_SECONDS = 0.5
_SLOW_ANSWER_SECONDS = 10.0
_QUICKEST_READ_SECONDS, _SLOWEST_READ_SECONDS = 0.1, 1.0


def wait(
    connection: Connection,
    batch: int,
    timeout: float | None,
    watch: Callable[[BatchDetail], None] | None,
    notice: Callable[[str], None],
) -> BatchDetail:
    deadline = math.inf if timeout is None else time.monotonic() + timeout

    def left() -> float:
        return max(0.0, deadline - time.monotonic())

    def poll(seconds: float) -> BatchDetail:
        seconds = min(seconds, left())
        route, patience = f"batches/{batch}/wait/", seconds + _SLOW_ANSWER_SECONDS
        return connection.get(route, BatchDetail, patience, timeout_ms=math.ceil(seconds * 1000))

    first = partial(poll, _FIRST_POLL_SECONDS)
    found = persist(first, min(FIRST_CONTACT_SECONDS, left()), notice)
    while True:
        if watch:
            watch(found)
        if not (found.idle or found.running):
            return found
        told = f"Batch {batch} still has {found.idle:,} idle and {found.running:,} running jobs."
        if not left():
            raise WaitTimeout(f"{told} {found.reason}".strip(), found)
        try:
            found = persist(
                partial(poll, _REDRAW_SECONDS if watch else _POLL_SECONDS), left(), notice
            )
        except Unreachable as error:
            raise WaitTimeout(f"Batch {batch} was not seen to end. {error}", found) from error


class Tail:
    """Reads one stream of a job by offset, so that nothing is repeated."""

    def __init__(
        self,
        read: Callable[[int | None, int], LogPiece],
        attempt: int | None,
        offset: int,
        notice: Callable[[str], None],
    ) -> None:
        self._read, self._notice = read, notice
        self._attempt, self._offset = attempt, offset
        self._only_one = attempt is not None

    def so_far(self) -> Iterator[bytes]:
        piece = self._next()
        if not piece.attempt:
            self._notice(f"The job is {piece.job_state}, and that attempt has not started.")
        size = piece.size
        while True:
            yield from self._take(piece)
            if not piece.data or piece.end >= size:
                return
            piece = self._next()

    def to_the_end(self) -> Iterator[bytes]:
        piece = persist(self._next, FIRST_CONTACT_SECONDS, self._notice)
        delay, gap_seen = _QUICKEST_READ_SECONDS, math.inf
        while True:
            gap_seen = min(gap_seen, time.monotonic()) if self._skips(piece) else math.inf
            if piece.open and 0 <= time.monotonic() - gap_seen < GAP_SECONDS:
                time.sleep(2 * _QUICKEST_READ_SECONDS)
            else:
                yield from self._take(piece)
                delay = _QUICKEST_READ_SECONDS if piece.data else delay
                if not (piece.data and piece.end < piece.size) and not self._moves_on(piece):
                    if self._is_last(piece):
                        return
                    time.sleep(delay)
                    delay = min(1.5 * delay, _SLOWEST_READ_SECONDS)
            piece = persist(self._next, math.inf, self._notice)

    def _next(self) -> LogPiece:
        piece = self._read(self._attempt, self._offset)
        self._attempt = self._attempt or piece.attempt or piece.job_attempts + 1
        return piece

    def _skips(self, piece: LogPiece) -> bool:
        return 0 <= self._offset < piece.offset

    def _take(self, piece: LogPiece) -> Iterator[bytes]:
        if self._skips(piece):
            later = " The whole log can be read once the job has ended." if piece.open else ""
            self._notice(f"{piece.offset - self._offset:,} bytes are left out here.{later}")
        self._offset = piece.end
        if piece.data:
            yield piece.data

    def _moves_on(self, piece: LogPiece) -> bool:
        if piece.open or self._only_one or not 0 < piece.attempt < piece.job_attempts:
            return False
        self._attempt, self._offset = piece.attempt + 1, 0
        self._notice(f"Attempt {self._attempt} follows.")
        return True

    def _is_last(self, piece: LogPiece) -> bool:
        if piece.open:
            return False
        if piece.job_state == "held":
            self._notice('The job is held. "roost why" says why.')
        return piece.job_state not in ("idle", "running") or bool(self._only_one and piece.attempt)
