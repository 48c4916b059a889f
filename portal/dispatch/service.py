"""Runs the dispatcher on a thread of its own, between the event loop and the database."""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

from portal.jobs import notify
from portal.matchmaking.pool import Clock
from portal.refusals import Refusal
from roost.protocol import Heartbeat, Progress, Reports

from . import counters
from .dispatcher import Dispatcher
from .events import CLOSE_TRY_AGAIN, Close, Event, Received
from .sessions import Sessions
from .state import State

T = TypeVar("T")
log = logging.getLogger(__name__)

_MAX_EVENTS_PER_CYCLE = 500
_MAX_PAUSE_SECONDS = 10
_ROUTINE_SECONDS = 0.1


class _Question(NamedTuple):
    function: Callable[[State], Any]
    answer: Future[Any]


def _clock() -> Clock:
    return Clock(time.monotonic(), time.time())


def unavailable() -> Refusal:
    return Refusal("The portal's dispatcher is away. Try again.", code="unavailable", status=503)


class Service:
    def __init__(self, loop: asyncio.AbstractEventLoop, prepare: Callable[[], None]) -> None:
        """`prepare` runs on the dispatcher's thread, before each start from the database."""
        self._loop, self._prepare = loop, prepare
        self._inbox: queue.SimpleQueue[Event | _Question | None] = queue.SimpleQueue()
        self.sessions = Sessions(self.post)
        self._stopping = threading.Event()
        self._failures = 0
        self._unsubscribe = notify.subscribe(self._on_change)
        self._thread = threading.Thread(target=self._run, name="dispatcher", daemon=True)
        self._thread.start()

    def post(self, event: Event) -> None:
        self._inbox.put(event)

    def ask(self, function: Callable[[State], T]) -> Future[T]:
        """It runs between cycles, after everything that was posted before it."""
        question = _Question(function, Future())
        if self._stopping.is_set():
            question.answer.set_exception(unavailable())
        else:
            self._inbox.put(question)
        return question.answer

    async def write(self, action: Callable[[], None]) -> None:
        """On the dispatcher's connection, so that one that was deposed changes nothing."""
        try:
            await asyncio.wrap_future(self.ask(lambda _: action()))
        except (OperationalError, InterfaceError):
            raise unavailable() from None
        if self._stopping.is_set():
            raise unavailable()

    async def stop(self) -> None:
        self._unsubscribe()
        self.sessions.end_all(Close(CLOSE_TRY_AGAIN, "The portal is stopping."))
        self._stopping.set()
        self._inbox.put(None)
        await asyncio.to_thread(self._thread.join)
        while not self._inbox.empty():
            left = self._inbox.get()
            if isinstance(left, _Question) and left.answer.set_running_or_notify_cancel():
                left.answer.set_exception(unavailable())

    def _on_change(self, change: notify.Change) -> None:
        if change.kind in notify.ORDERS:
            self.post(change)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._serve()
            except Exception as error:
                # Nothing of the cycle was acknowledged, so agents send it again.
                if isinstance(error, OperationalError | InterfaceError):
                    cause = " ".join(str(error).split())
                    log.warning("The dispatcher starts again from the database: %s", cause)
                else:
                    log.exception("The dispatcher starts again from the database.")
                self._failures += 1
                connection.close()
                self._stopping.wait(min(_MAX_PAUSE_SECONDS, 0.1 * 2 ** min(self._failures, 10)))
                close = Close(CLOSE_TRY_AGAIN, "The portal's dispatcher has started again.")
                self._loop.call_soon_threadsafe(self.sessions.end_all, close)
        connection.close()

    def _serve(self) -> None:
        self._prepare()
        dispatcher = Dispatcher(_clock(), settings.ROOST_LEASE_SECONDS)
        while True:
            taken = self._take(dispatcher.wake_at)
            questions = [each for each in taken if isinstance(each, _Question)]
            events = [
                each for each in taken if each is not None and not isinstance(each, _Question)
            ]
            try:
                if events or time.monotonic() >= dispatcher.wake_at:
                    behind = len(taken) == _MAX_EVENTS_PER_CYCLE
                    with counters.CYCLE.time():
                        sends = dispatcher.cycle(events, _clock(), behind)
                    self._failures = 0
                    if sends:
                        self._loop.call_soon_threadsafe(self.sessions.deliver, sends)
            except Exception:
                for question in questions:
                    self._inbox.put(question)
                raise
            dispatcher.state.clock = _clock()
            for question in questions:
                _answer(question, dispatcher.state)
            if any(each is None for each in taken):
                dispatcher.close(_clock())
                return

    def _take(self, wake_at: float) -> list[Event | _Question | None]:
        """Whatever arrived during the last commit shares the next one."""
        taken: list[Event | _Question | None] = []
        with suppress(queue.Empty):
            while len(taken) < _MAX_EVENTS_PER_CYCLE:
                taken.append(self._inbox.get(timeout=max(0, wake_at - time.monotonic())))
                patience = _ROUTINE_SECONDS if _is_routine(taken[-1]) else 0
                wake_at = min(wake_at, time.monotonic() + patience)
        return taken


def _is_routine(event: object) -> bool:
    """A heartbeat or a job's usage. Nobody waits for these, and a large pool sends many."""
    match isinstance(event, Received) and event.message:
        case Reports(reports=reports):
            return all(isinstance(each, Progress) and each.usage for each in reports)
        case message:
            return isinstance(message, Heartbeat)


def _answer(question: _Question, state: State) -> None:
    if question.answer.set_running_or_notify_cancel():
        try:
            question.answer.set_result(question.function(state))
        except Exception as error:
            question.answer.set_exception(error)


running: Service | None = None


async def start(prepare: Callable[[], None] = lambda: None) -> Service:
    global running
    running = Service(asyncio.get_running_loop(), prepare)
    return running


async def stop() -> None:
    global running
    if running:
        service, running = running, None
        await service.stop()
