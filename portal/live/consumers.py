"""Serves a feed over a browser's WebSocket."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, ClassVar

from channels.exceptions import StopConsumer
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, QueryDict

from portal.accounts.models import User
from portal.db import in_thread
from portal.jobs import notify
from portal.live.feeds import Feed, Message
from portal.middleware import address_fault
from portal.refusals import Refusal

SHORTEST_PAUSE = 0.25
# Notices are hints, and a reason to wait can change without one. Also a sign of life.
LONGEST_PAUSE = 5.0
# Open pages share this much of the time: the more there are, the longer each one waits.
TIME_SHARE = 0.2
PAGE_IS_GONE = 4403
_TRY_AGAIN = 4500
_NOT_A_PAGE = 4400
# What a server raises for a message to a browser that has just left. Its disconnect follows.
_HUNG_UP = (OSError, RuntimeError)

logger = logging.getLogger(__name__)


class FeedConsumer(AsyncJsonWebsocketConsumer):
    """Subscribes, sends a snapshot, and then whatever has changed after each pause.

    A message is worked out only once the one before it is sent, so none can pile up or be skipped.
    """

    channel_layer_alias = "none"  # changes come from `notify`
    watchers: ClassVar[int] = 0
    _pump: asyncio.Task[None] | None = None

    def __init__(self, make_feed: Callable[..., Feed]) -> None:
        super().__init__()
        self._make_feed = make_feed

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            if self._pump:
                self._pump.cancel()
                await asyncio.wait([self._pump])

    async def connect(self) -> None:
        await self.accept()
        self._pump = asyncio.create_task(self._serve())

    async def receive(self, *args: Any, **kwargs: Any) -> None:
        """A page has nothing to say. Channels spends a shared thread on each message."""
        await self.close(_NOT_A_PAGE)
        raise StopConsumer

    async def send_json(self, content: Any, close: bool = False) -> None:
        with suppress(*_HUNG_UP):
            await super().send_json(content, close)

    async def _serve(self) -> None:
        code = PAGE_IS_GONE
        try:
            asked = self.scope["query_string"].decode("latin-1")
            if refusal := address_fault(self.scope["path"], asked):
                raise refusal
            query = QueryDict(self.scope["query_string"])
            await self._follow(self._make_feed(query, **self.scope["url_route"]["kwargs"]))
        except Refusal:
            pass  # the page reloads, and shows it
        except Exception:
            logger.exception("The live page %s failed.", self.scope["path"])
            code = _TRY_AGAIN
        with suppress(*_HUNG_UP):
            await self.close(code)

    async def _follow(self, feed: Feed) -> None:
        loop, stale = asyncio.get_running_loop(), asyncio.Event()

        def hear(change: notify.Change) -> None:
            if not stale.is_set() and feed.follows(change):
                loop.call_soon_threadsafe(stale.set)

        unsubscribe = notify.subscribe(hear)
        FeedConsumer.watchers += 1
        try:
            while True:
                stale.clear()
                message, cost = await in_thread(self._advance, feed)
                await self.send_json(message)
                pause = min(max(cost * self.watchers / TIME_SHARE, SHORTEST_PAUSE), LONGEST_PAUSE)
                await asyncio.sleep(pause)
                with suppress(TimeoutError):
                    async with asyncio.timeout(LONGEST_PAUSE - pause):
                        await stale.wait()
        finally:
            FeedConsumer.watchers -= 1
            unsubscribe()

    def _advance(self, feed: Feed) -> tuple[Message, float]:
        started = time.monotonic()
        return feed.advance(self._user()), time.monotonic() - started

    def _user(self) -> User:
        """Read afresh, since a socket outlasts a sign-out or the loss of admin rights."""
        request = HttpRequest()
        store = import_module(settings.SESSION_ENGINE).SessionStore
        request.session = store(self.scope["session"].session_key)
        user = auth.get_user(request)
        if not isinstance(user, User):
            raise Refusal("Sign in again.", code="signed_out", status=403)
        return user
