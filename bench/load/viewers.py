"""Open queue pages: each has a session, the page's socket and its fetches, and is reloaded."""

import asyncio
import random
import time
from contextlib import closing

from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException
from websockets.typing import Origin

from .wire import Wire

_NOTICES_SECONDS = 30
_TIMEOUT_SECONDS = 30


class Viewers:
    def __init__(self, url: str, reload_seconds: float) -> None:
        self._url, self._reload_seconds = url, reload_seconds
        self._tasks: list[asyncio.Task[None]] = []
        self.loads_ms: list[float] = []
        self.silences: list[float] = []  # seconds between a page's live updates
        self.faults: list[str] = []

    def open(self, cookie: str) -> None:
        headers, draw = {"Cookie": cookie}, random.Random(len(self._tasks))
        for duty in (self._reload, self._watch, self._look_for_notices):
            self._tasks.append(asyncio.create_task(duty(headers, draw)))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _reload(self, headers: dict[str, str], draw: random.Random) -> None:
        """By the clock, however slow the last load was: a stall must not thin out its samples."""
        async with asyncio.TaskGroup() as loads:
            while True:
                await asyncio.sleep(draw.expovariate(1 / self._reload_seconds))
                loads.create_task(self.load(headers))

    async def load(self, headers: dict[str, str]) -> None:
        began = time.perf_counter()
        if b'id="queue-totals"' not in await self._get("/queue/", headers):
            self.faults.append("The queue page had no totals.")
        self.loads_ms.append(1000 * (time.perf_counter() - began))

    async def _get(self, path: str, headers: dict[str, str]) -> bytes:
        try:
            with closing(Wire(self._url, headers)) as wire:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    return await wire.ask("GET", path)
        except OSError as error:
            self.faults.append(repr(error))
            return b""

    async def _look_for_notices(self, headers: dict[str, str], draw: random.Random) -> None:
        await asyncio.sleep(draw.uniform(0, _NOTICES_SECONDS))
        while True:
            await self._get("/api/v1/notices/?unseen=true", headers)
            await asyncio.sleep(_NOTICES_SECONDS)

    async def _watch(self, headers: dict[str, str], draw: random.Random) -> None:
        address = f"ws{self._url.removeprefix('http')}/live/queue/"
        while True:
            await asyncio.sleep(draw.uniform(0, self._reload_seconds / 2))
            try:
                async with connect(
                    address, additional_headers=headers, origin=Origin(self._url), proxy=None
                ) as socket:
                    while True:
                        began = time.monotonic()
                        await socket.recv(decode=False)
                        self.silences.append(time.monotonic() - began)
            except (OSError, WebSocketException) as error:
                self.faults.append(repr(error))
