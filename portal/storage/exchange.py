"""One HTTP request and its answer in bare ASGI, where a body is read only when asked for."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import msgspec
from django.db import connections

from portal.refusals import Refusal
from roost.blob_protocol import MAX_JSON_BYTES

T = TypeVar("T")
Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]

log = logging.getLogger(__name__)
SILENT_SENDER_SECONDS = 30.0
SILENT_READER_SECONDS = 600.0
_PIECE_BYTES = 512 * 2**10


class Interrupted(Refusal):
    def __init__(self) -> None:
        super().__init__("The request's body stopped arriving.", code="interrupted", status=408)


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self._started = False
        self._receive = receive
        self._send = send

    def header(self, name: str) -> str | None:
        wanted = name.encode()
        values = (value for key, value in self.scope["headers"] if key == wanted)
        return next((value.decode("latin-1") for value in values), None)

    def number(self, name: str) -> int:
        text = self.header(name) or ""
        if not (text.isdecimal() and len(text) < 19):
            raise Refusal(
                f"The request needs a {name.title()} header with a number of bytes.",
                code="invalid",
                status=411 if name == "content-length" else 400,
            )
        return int(text)

    def length(self, limit: int) -> int:
        length = self.number("content-length")
        # With both headers, servers go by Transfer-Encoding and the length would be no limit.
        if length > limit or self.header("transfer-encoding"):
            raise Refusal(
                f"This request may have at most {limit:,} bytes, in a body of a stated length.",
                code="too_large",
                status=413,
            )
        return length

    async def body(self) -> AsyncIterator[bytes]:
        """The body, in pieces large enough to be worth a thread. Call `length` first."""
        piece = bytearray()
        more = True
        while more:
            try:
                async with asyncio.timeout(SILENT_SENDER_SECONDS):
                    message = await self._receive()
            except TimeoutError:
                message = {"type": "http.disconnect"}
            piece += message.get("body", b"")
            more = message.get("more_body", False)
            if len(piece) >= _PIECE_BYTES or (piece and not more):
                yield bytes(piece)
                piece.clear()
            if message["type"] == "http.disconnect":
                raise Interrupted

    async def json(self, shape: type[T]) -> T:
        self.length(MAX_JSON_BYTES)
        return decode(b"".join([piece async for piece in self.body()]), shape)

    async def answer(
        self, value: object, status: int = 200, more: Mapping[str, str] | None = None
    ) -> None:
        body = msgspec.json.encode(value)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        headers.update(more or {})
        if status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        await self.start(status, headers)
        await self.finish(body)

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        encoded = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
        await self.start_with({"type": "http.response.start", "status": status, "headers": encoded})

    async def start_with(self, message: Message) -> None:
        self._started = True
        await self._send(message)

    @asynccontextmanager
    async def answering_refusals(self) -> AsyncIterator[None]:
        try:
            yield
        except Refusal as refusal:
            if self._started:
                # The server drops the connection, so the reader sees an unfinished body.
                log.warning("A download was broken off. %s", refusal.message)
                return
            await self.answer(refusal.as_json(), refusal.status, refusal.headers)

    async def finish(self, body: bytes = b"") -> None:
        await self._send({"type": "http.response.body", "body": body})

    async def stream(self, chunks: Iterator[bytes]) -> None:
        """Sends the body as fast as the reader takes it, and stops when the reader is gone.

        The iterator runs on a thread of its own, so it may hold a database cursor.
        """
        thread = ThreadPoolExecutor(1, thread_name_prefix="download")
        sending = asyncio.create_task(self._send_all(chunks, thread))
        watching = asyncio.create_task(self._hang_up())
        try:
            await asyncio.wait([sending, watching], return_when=asyncio.FIRST_COMPLETED)
            if sending.done() and not isinstance(sending.exception(), TimeoutError):
                sending.result()
        finally:
            sending.cancel()
            watching.cancel()
            closed = thread.submit(_close, chunks)
            thread.shutdown(wait=False)
        await asyncio.wrap_future(closed)

    async def _send_all(self, chunks: Iterator[bytes], thread: ThreadPoolExecutor) -> None:
        loop = asyncio.get_running_loop()
        while piece := await loop.run_in_executor(thread, _next_piece, chunks):
            async with asyncio.timeout(SILENT_READER_SECONDS):
                await self._send({"type": "http.response.body", "body": piece, "more_body": True})
        await self.finish()

    async def _hang_up(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass


def decode(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(f"The request is malformed: {error}.", code="invalid") from None


def _next_piece(chunks: Iterator[bytes]) -> bytes:
    gathered, size = [], 0
    for chunk in chunks:
        gathered.append(chunk)
        size += len(chunk)
        if size >= _PIECE_BYTES:
            break
    return b"".join(gathered)


def _close(chunks: Iterator[bytes]) -> None:
    try:
        if close := getattr(chunks, "close", None):
            close()
    finally:
        connections.close_all()
