"""Serves Django's WSGI handler on threads, which costs half as much as its ASGI handler."""

import asyncio
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from a2wsgi import WSGIMiddleware
from django.core.handlers.wsgi import WSGIHandler

# A download keeps its thread until it ends, so there are many. They start only when needed.
THREADS = 32
_HUNG_UP = "roost.hung_up"


class Bridge:
    """Unlike a2wsgi alone, it stops producing a download once its reader has gone."""

    def __init__(self, handler: WSGIHandler) -> None:
        self._handler = handler
        self._threads: Any = WSGIMiddleware(self._respond, workers=THREADS, send_queue_size=2)  # type: ignore[arg-type]

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        hung_up = threading.Event()
        watcher: asyncio.Task[None] | None = None

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            hung_up.set()

        async def send_and_watch(message: Any) -> None:
            nonlocal watcher
            # Once the response has started, the view is done with the request's body.
            watcher = watcher or asyncio.create_task(watch())
            await send(message)

        try:
            await self._threads({**scope, _HUNG_UP: hung_up}, receive, send_and_watch)
        finally:
            if watcher:
                watcher.cancel()

    def _respond(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        response: Any = self._handler(environ, start)
        if not response.streaming:
            return response  # type: ignore[no-any-return]
        return _until(environ["asgi.scope"][_HUNG_UP], response)


def _until(hung_up: threading.Event, response: Any) -> Iterator[bytes]:
    with closing(response):
        for chunk in response:
            if hung_up.is_set():
                return
            yield chunk
