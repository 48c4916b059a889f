"""The routes that move file content. Credentials and size are checked before a body is read."""

import asyncio
import io
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import ParamSpec, TypeVar

from django.conf import settings
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.handlers.asgi import ASGIRequest
from django.db import connection
from django.http import HttpResponse
from rest_framework.exceptions import APIException
from rest_framework.request import Request
from rest_framework.views import APIView

from portal.db import in_thread
from portal.refusals import Refusal
from portal.space import quotas
from portal.storage import blobs, bulk, handoff, intake, integrity, pieces, ranges, uploads
from portal.storage.exchange import Application, Exchange, Interrupted, Receive, Scope, Send
from portal.storage.store import check_room, reporting_full_disk, spool
from portal.storage.streaming import one_more_download
from portal.threads import SharedThreads
from roost import blob_protocol as wire

P = ParamSpec("P")
T = TypeVar("T")
Authenticate = Callable[[Scope], Awaitable[str | None]]
MayRead = Callable[[str, list[str]], Awaitable[bool]]

PATIENCE_SECONDS = 20.0  # for work that outlasts a request; below any proxy's timeout
_PAUSE_SECONDS = 0.5
_ROWS_PER_QUERY = 128
_MAX_PACK_BODY = wire.PACK_PREFIX_BYTES + wire.MAX_JSON_BYTES + wire.MAX_PACK_BYTES
_DISK_SHARE = 8 if settings.ROOST_S3 else 4

# Apart from the database's threads, which a slow disk must not use up.
_disk_threads = SharedThreads("storage", 2 * _DISK_SHARE, _DISK_SHARE)


async def _on_disk_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    def call() -> T:
        connection.close_if_unusable_or_obsolete()
        return function(*args, **kwargs)

    return await asyncio.get_running_loop().run_in_executor(_disk_threads, call)


class _Call:
    """A request from a known holder."""

    def __init__(self, exchange: Exchange, holder: str, may_read: MayRead) -> None:
        self.exchange, self.holder, self.may_read = exchange, holder, may_read

    async def missing(self) -> None:
        asked = (await self.exchange.json(wire.Hashes)).sha256s
        held = await in_thread(blobs.reserve, self.holder, asked)
        await self.exchange.answer(wire.Hashes([sha256 for sha256 in asked if sha256 not in held]))

    async def recall(self) -> None:
        asked = (await self.exchange.json(wire.Fingerprints)).fingerprints
        await self.exchange.answer({"sha256s": await in_thread(intake.recall, self.holder, asked)})

    async def room(self) -> None:
        asked = await self.exchange.json(wire.Room)
        await in_thread(_check_quota, self.holder, asked)
        await self.exchange.answer({})

    async def pack(self) -> None:
        length = self.exchange.length(_MAX_PACK_BODY)
        await _on_disk_thread(check_room, 2 * length, "these files")
        with reporting_full_disk("these files"), spool() as body:
            async for piece in self.exchange.body():
                await _on_disk_thread(body.write, piece)
            body.seek(0)
            sha256s = await _on_disk_thread(intake.take_pack, self.holder, body, length)
        await self.exchange.answer(wire.Hashes(sha256s))

    async def start_upload(self) -> None:
        offer = await self.exchange.json(wire.Offer)
        await self.exchange.answer(await _on_disk_thread(uploads.start, self.holder, offer))

    async def append(self, upload_id: str) -> None:
        length = self.exchange.length(wire.MAX_CHUNK_BYTES)
        offset = self.exchange.number("upload-offset")
        chunk = await _on_disk_thread(_chunk, self.holder, upload_id, offset, length)
        try:
            try:
                async for piece in self.exchange.body():
                    await _on_disk_thread(chunk.write, piece)
            except Interrupted:
                await _on_disk_thread(chunk.commit)  # what arrived need not be sent again
                raise
            state = await _on_disk_thread(chunk.commit)
        finally:
            chunk.close()
        if state.sha256 is None and not length and settings.ROOST_S3:
            state = await self._joined(upload_id, state)
        await self.exchange.answer(state)

    async def _joined(self, upload_id: str, state: wire.UploadState) -> wire.UploadState:
        """The stored blob or, if that takes long, `state` again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                state = await asyncio.wrap_future(pieces.join(self.holder, upload_id))
        if state.sha256 is None:
            await asyncio.sleep(_PAUSE_SECONDS)  # the sender asks again at once
        return state

    async def cancel(self, upload_id: str) -> None:
        await _on_disk_thread(uploads.cancel, self.holder, upload_id)
        await self.exchange.start(204, {})
        await self.exchange.finish()

    async def fetch(self) -> None:
        asked = (await self.exchange.json(wire.Hashes)).sha256s
        sizes = await self._readable_sizes(asked)
        await in_thread(_refuse_damaged, asked)
        length = sum(sizes[sha256] for sha256 in asked)
        with one_more_download(self.holder):
            headers = {**ranges.INERT, **ranges.OPAQUE, "Content-Length": str(length)}
            await self.exchange.start(200, headers)
            await self.exchange.stream(_end_to_end(asked))

    async def get(self, sha256: str) -> None:
        size = (await self._readable_sizes([sha256]))[sha256]
        await _on_disk_thread(blobs.check_present, sha256)
        part = ranges.select(sha256, size, self.exchange.header)
        if handoff.suits(self.exchange, size, part):
            await self.exchange.start(200, await _on_disk_thread(handoff.headers, sha256, part))
            await self.exchange.finish()
            return
        end = part.start if self.exchange.scope["method"] == "HEAD" else part.end
        with one_more_download(self.holder):
            await self.exchange.start(part.status, part.headers)
            await self.exchange.stream(blobs.chunks(sha256, part.start, end))

    async def doubt(self, sha256: str) -> None:
        """A reader got other bytes than the hash says. Only the portal's own reading counts."""
        await self._readable_sizes([sha256])
        with one_more_download(self.holder), suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                problem = await asyncio.wrap_future(integrity.check_soon(sha256))
            if problem:
                raise blobs.Damaged(sha256, problem)
        await self.exchange.answer({})

    async def _readable_sizes(self, sha256s: list[str]) -> dict[str, int]:
        """Refuses what is not the holder's exactly as what does not exist."""
        wanted = set(sha256s) - {blobs.EMPTY}
        if await self.may_read(self.holder, list(wanted)):
            sizes = await in_thread(blobs.sizes, wanted)
            if len(sizes) == len(wanted):
                return {**sizes, blobs.EMPTY: 0}
        raise Refusal("The portal has no such content for you.", code="not_found", status=404)


def _chunk(holder: str, upload_id: str, offset: int, length: int) -> uploads.Chunk | pieces.Chunk:
    kind = pieces.Chunk if settings.ROOST_S3 else uploads.Chunk
    return kind(holder, upload_id, offset, length)


def _check_quota(holder: str, asked: wire.Room) -> None:
    """What was begun before is counted already, and mending a held blob takes no room."""
    counted = blobs.held_sizes(holder, asked.sizes).keys() | uploads.begun(holder)
    more = sum(size for sha256, size in asked.sizes.items() if sha256 not in counted)
    quotas.check_upload(holder, more + asked.further, "these files")


def _refuse_damaged(sha256s: Sequence[str]) -> None:
    for sha256 in blobs.damage_of(sha256s):
        blobs.check_present(sha256)


def _end_to_end(sha256s: Sequence[str]) -> Iterator[bytes]:
    for some in bulk.slices(sha256s, _ROWS_PER_QUERY):
        rows = blobs.row_contents(some)
        for sha256 in some:
            yield from [rows[sha256]] if sha256 in rows else blobs.chunks(sha256)


_ROUTES: list[tuple[re.Pattern[str], Callable[..., Awaitable[None]]]] = [
    (re.compile("POST /missing/?"), _Call.missing),
    (re.compile("POST /recall/?"), _Call.recall),
    (re.compile("POST /room/?"), _Call.room),
    (re.compile("POST /([0-9a-f]{64})/doubt/?"), _Call.doubt),
    (re.compile("POST /pack/?"), _Call.pack),
    (re.compile("POST /uploads/?"), _Call.start_upload),
    (re.compile("PATCH /uploads/([0-9a-f]{32})/?"), _Call.append),
    (re.compile("DELETE /uploads/([0-9a-f]{32})/?"), _Call.cancel),
    (re.compile("POST /fetch/?"), _Call.fetch),
    (re.compile("(?:GET|HEAD) /([0-9a-f]{64})/?"), _Call.get),
]


def routes(prefix: str, authenticate: Authenticate, may_read: MayRead) -> Application:
    """`authenticate` names the holder, or returns None, or raises a Refusal of its own."""

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        exchange = Exchange(scope, receive, send)
        async with exchange.answering_refusals():
            holder = await authenticate(scope)
            if holder is None:
                raise Refusal(
                    "Sign in again, or send a valid credential.", "not_authenticated", 401
                )
            request = f"{scope['method']} {scope['path'].removeprefix(prefix)}"
            for pattern, handler in _ROUTES:
                if match := pattern.fullmatch(request):
                    await handler(_Call(exchange, holder, may_read), *match.groups())
                    return
            raise Refusal("There is no such route.", code="not_found", status=404)

    return application


def _user_holder(scope: Scope) -> str | None:
    """Asks the API's own authenticators, with a request that has no body."""
    headers = [header for header in scope["headers"] if not header[0].startswith(b"content-")]
    request = ASGIRequest({**scope, "headers": headers}, io.BytesIO())
    SessionMiddleware(lambda _: HttpResponse()).process_request(request)
    AuthenticationMiddleware(lambda _: HttpResponse()).process_request(request)
    try:
        user = Request(request, authenticators=APIView().get_authenticators()).user
    except APIException as error:
        raise Refusal(str(error.detail), error.default_code, error.status_code) from None
    return blobs.user_holder(user.pk) if user.pk is not None else None


async def _authenticate_user(scope: Scope) -> str | None:
    return await in_thread(_user_holder, scope)


async def holds_all(holder: str, sha256s: list[str]) -> bool:
    return len(await in_thread(blobs.held_sizes, holder, sha256s)) == len(set(sha256s))


USERS_PREFIX = "/api/v1/blobs"
for_users = routes(USERS_PREFIX, _authenticate_user, holds_all)
