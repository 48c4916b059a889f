"""Tells every web process of each change, through Redis, so that open pages follow it.

Nobody waits for this. What Redis does not take is dropped, and pages find it at their next look.
"""

import asyncio
import logging
import secrets
import threading
from collections import defaultdict
from contextlib import suppress
from typing import Any

from channels.layers import channel_layers
from redis.exceptions import RedisError

from portal.jobs import notify

log = logging.getLogger(__name__)
_GROUP = "changes"
_GATHER_SECONDS = 0.02
_ECHO_SECONDS = 3  # a process hears its own messages, and so knows that it still hears any
_RETRY_SECONDS = 1


def start(*, listening: bool) -> None:
    relay = _Relay(listening)
    notify.forward_to(relay.note)
    threading.Thread(target=relay.run, name="relay", daemon=True).start()


class _Relay:
    def __init__(self, listening: bool) -> None:
        self._listening, self._name = listening, secrets.token_hex(8)
        self._loop, self._news = asyncio.new_event_loop(), asyncio.Event()
        self._lock = threading.Lock()
        self._unsent: defaultdict[notify.Kind, set[int]] = defaultdict(set)
        self._is_down = False

    def note(self, change: notify.Change) -> None:
        with self._lock:
            if not self._unsent:
                self._loop.call_soon_threadsafe(self._news.set)
            self._unsent[change.kind] |= change.ids

    def _take(self) -> dict[notify.Kind, list[int]]:
        self._news.clear()
        with self._lock:
            taken, self._unsent = self._unsent, defaultdict(set)
        return {kind: list(ids) for kind, ids in taken.items()}

    def run(self) -> None:
        while True:
            self._loop.run_until_complete(self._connect())

    async def _connect(self) -> None:
        layer = channel_layers.make_backend("default")
        try:
            async with asyncio.TaskGroup() as tasks:
                if self._listening:
                    channel = await layer.new_channel()
                    await layer.group_add(_GROUP, channel)
                    tasks.create_task(self._listen(layer, channel))
                tasks.create_task(self._send(layer))
        except* Exception as errors:
            if not self._is_down:
                cause = repr(errors.exceptions[0])
                log.warning("Pages are updated more slowly until Redis is back: %s", cause)
            self._is_down = True
        with suppress(RedisError, OSError):
            await layer.flush()
        await asyncio.sleep(_RETRY_SECONDS)
        self._take()

    async def _send(self, layer: Any) -> None:
        while True:
            await layer.group_send(_GROUP, {"from": self._name, "changes": self._take()})
            if self._is_down:
                log.info("Redis is back.")
                self._is_down = False
            await asyncio.sleep(_GATHER_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_ECHO_SECONDS):
                    await self._news.wait()

    async def _listen(self, layer: Any, channel: str) -> None:
        while True:
            async with asyncio.timeout(3 * _ECHO_SECONDS):
                message = await layer.receive(channel)
            if message["from"] != self._name:
                for kind, ids in message["changes"].items():
                    notify.deliver(notify.Change(kind, frozenset(ids)))
