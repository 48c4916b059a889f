"""Says whose a request or socket is, and refuses it if they have too many open.

This comes before any thread. It grants nothing: each route still checks the credential.
"""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from weakref import WeakValueDictionary

from django import db
from django.conf import settings
from django.http import parse_cookie

from portal import threads
from portal.accounts.authentication import bearer_token, user_for_token
from portal.accounts.revocation import user_of_session
from portal.accounts.secrets import digest
from portal.accounts.throttle import network_of
from portal.db import in_thread
from portal.pool.actions import machine_for_credential
from portal.refusals import Refusal
from portal.storage.exchange import Application, Exchange, Receive, Scope, Send
from roost import protocol

MAX_REQUESTS = 256
MAX_SOCKETS = 200
CLOSE_TOO_MANY = 4429
_REMEMBER_SECONDS = 60  # so a revoked credential soon stops using up its owner's share
_REMEMBERED = 20_000

_Find = Callable[[str], object]

# All are touched only on the event loop.
_requests: Counter[str] = Counter()
_sockets: Counter[str] = Counter()
_known: OrderedDict[str, tuple[str, float]] = OrderedDict()  # a digest -> whose, and until when
_lookups: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class _TooMany(Refusal):
    def __init__(self, most: int, what: str) -> None:
        message = f"You have {most} {what} open, the most allowed. Try again when some have ended."
        super().__init__(message, f"too_many_{what}", 429, {"retry_after": 1})


def admitted(site: Application) -> Application:
    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        path, exchange = scope.get("path", ""), Exchange(scope, receive, send)
        if scope["type"] == "lifespan":
            await site(scope, receive, send)
        elif path.startswith("/agent/") and not path.startswith(protocol.BLOBS_PATH):
            # A whole pool may come from one address at once, so these only take turns.
            with _acting_as(f"agents at {_network(scope)}"):
                await site(scope, receive, send)
        else:
            try:
                who = await _identify(exchange)
                with _one_more(who, is_socket=scope["type"] == "websocket"):
                    await site(scope, receive, send)
            except _TooMany as refusal:
                await _refuse(exchange, receive, send, refusal)

    return application


@contextmanager
def parked() -> Iterator[None]:
    """A long poll has a limit of its own, and meanwhile is no open request."""
    who = threads.caller.get()
    _count(_requests, who, -1)
    try:
        yield
    finally:
        _count(_requests, who, 1)


@contextmanager
def _one_more(who: str, is_socket: bool = False) -> Iterator[None]:
    counts, most = (_sockets, MAX_SOCKETS) if is_socket else (_requests, MAX_REQUESTS)
    if counts[who] >= most:
        raise _TooMany(most, "sockets" if is_socket else "requests")
    _count(counts, who, 1)
    try:
        with _acting_as(who):
            yield
    finally:
        _count(counts, who, -1)


def _count(counts: Counter[str], who: str, change: int) -> None:
    counts[who] += change
    if not counts[who]:
        del counts[who]


@contextmanager
def _acting_as(who: str) -> Iterator[None]:
    before = threads.caller.set(who)
    try:
        yield
    finally:
        threads.caller.reset(before)


async def _identify(exchange: Exchange) -> str:
    """A user has one share, whatever the number of their tokens and sessions."""
    secret, find = _credential(exchange)
    key = digest(f"{find.__name__} {secret}")
    if who := _recall(key):
        return who
    stranger = f"strangers at {_network(exchange.scope)}"
    if not secret:
        return stranger
    # One lookup for each credential at a time: others may come from the same address.
    with _one_more(f"credential {key}"):
        async with _lookups.setdefault(key, asyncio.Lock()):
            if not _recall(key):
                await _look_up(key, secret, find, f"new {stranger}")
    return _recall(key) or stranger


async def _look_up(key: str, secret: str, find: _Find, newcomer: str) -> None:
    earlier, _ = _known.get(key, (newcomer, 0))
    with _one_more(earlier), suppress(db.Error):  # the route itself tells of an outage
        found = await in_thread(find, secret)
        _known.pop(key, None)
        if isinstance(found, db.models.Model):
            who = f"{found._meta.model_name} {found.pk}"
            _known[key] = who, time.monotonic() + _REMEMBER_SECONDS
        if len(_known) > _REMEMBERED:
            _known.popitem(last=False)


def _recall(key: str) -> str:
    who, until = _known.get(key, ("", 0))
    return who if time.monotonic() < until else ""


def _credential(exchange: Exchange) -> tuple[str, _Find]:
    path, token = exchange.scope["path"], bearer_token(exchange.header("authorization") or "")
    if path.startswith("/agent/"):
        return token or "", machine_for_credential
    if token is not None and path.startswith("/api/"):
        return token, user_for_token
    cookies = parse_cookie(exchange.header("cookie") or "")
    return cookies.get(settings.SESSION_COOKIE_NAME, ""), user_of_session


def _network(scope: Scope) -> str:
    address = str((scope.get("client") or [""])[0])
    return network_of(address) if ":" in address else address


async def _refuse(exchange: Exchange, receive: Receive, send: Send, refusal: Refusal) -> None:
    if exchange.scope["type"] == "websocket":
        await receive()
        with suppress(OSError, RuntimeError):  # how the server says that the socket is gone
            await send({"type": "websocket.accept"})  # or else a browser sees no code
            await send({"type": "websocket.close", "code": CLOSE_TOO_MANY, "reason": str(refusal)})
    elif "text/html" in (exchange.header("accept") or ""):
        await exchange.start(refusal.status, {"Content-Type": "text/plain", **refusal.headers})
        await exchange.finish(refusal.message.encode())
    else:
        await exchange.answer(refusal.as_json(), refusal.status, refusal.headers)
