"""Runs Django's WSGI handler on threads, which costs half as much as its ASGI handler."""

import asyncio
import contextvars
import io
from typing import Any

from a2wsgi import WSGIMiddleware
from a2wsgi.wsgi import build_environ

from portal.storage.exchange import Application, Receive, Scope, Send

THREADS = 16
SMALL_BODY_BYTES = 2**16


def bridged(site: Any) -> Application:
    """The library crosses between loop and thread for each piece of a request and of its answer.

    A small request crosses once. Its answer is gathered whole: downloads bypass the bridge.
    """
    piecemeal: Any = WSGIMiddleware(site, workers=THREADS)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        length = dict(scope["headers"]).get(b"content-length", b"0")
        if not (length.isdigit() and len(length) < 9 and int(length) <= SMALL_BODY_BYTES):
            await piecemeal(scope, receive, send)
            return
        body = b""
        while len(body) < int(length):
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            body += message["body"]
        environ = build_environ(scope, io.BytesIO(body))  # type: ignore[arg-type]
        start, content = await asyncio.get_running_loop().run_in_executor(
            piecemeal.executor, contextvars.copy_context().run, _answer, site, environ
        )
        await send(start)
        await send({"type": "http.response.body", "body": content})

    return application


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
