"""Runs Django's WSGI handler on threads, which costs half as much as its ASGI handler."""

import asyncio
import contextvars
import io
from functools import partial
from typing import Any

from a2wsgi import WSGIMiddleware
from a2wsgi.wsgi import build_environ

from portal.storage import exchange
from portal.storage.exchange import Application, Message, Receive, Scope, Send
from portal.threads import SharedThreads

THREADS = 16
THREADS_PER_CALLER = 4
SMALL_BODY_BYTES = 2**16


def bridged(site: Any) -> Application:
    """The library crosses between loop and thread for each piece of a request and of its answer.

    A small request crosses once. Its answer is gathered whole: downloads bypass the bridge.
    """
    piecemeal: Any = WSGIMiddleware(site)
    piecemeal.executor = SharedThreads("site", THREADS, THREADS_PER_CALLER)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        length = dict(scope["headers"]).get(b"content-length", b"0")
        if not (length.isdigit() and len(length) < 9 and int(length) <= SMALL_BODY_BYTES):
            await piecemeal(scope, partial(_unless_silent, receive), send)
            return
        body = b""
        while len(body) < int(length):
            message = await _unless_silent(receive)
            if message["type"] == "http.disconnect":
                refusal = exchange.Interrupted()
                await exchange.Exchange(scope, receive, send).answer(refusal.as_json(), 408)
                return
            body += message["body"]
        environ = build_environ(scope, io.BytesIO(body))  # type: ignore[arg-type]
        start, content = await asyncio.get_running_loop().run_in_executor(
            piecemeal.executor, contextvars.copy_context().run, _answer, site, environ
        )
        await send(start)
        await send({"type": "http.response.body", "body": content})

    return application


async def _unless_silent(receive: Receive) -> Message:
    """uvicorn waits for a body without end, and a large one keeps a thread meanwhile."""
    try:
        async with asyncio.timeout(exchange.SILENT_SENDER_SECONDS):
            return await receive()
    except TimeoutError:
        return {"type": "http.disconnect"}


def _answer(site: Any, environ: object) -> tuple[dict[str, Any], bytes]:
    start: dict[str, Any] = {"type": "http.response.start"}

    def start_response(status: str, headers: list[tuple[str, str]]) -> None:
        start["status"] = int(status[:3])
        start["headers"] = [
            (name.lower().encode("latin-1"), value.strip().encode("latin-1"))
            for name, value in headers
        ]

    response = site(environ, start_response)
    try:
        return start, b"".join(response)
    finally:
        response.close()
