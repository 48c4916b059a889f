"""Holds back a request to wait for a batch on the event loop, where it costs no thread.

It only delays: the API's own view gives the answer, or the refusal.
"""

import asyncio
import re
from collections import Counter
from contextlib import suppress
from urllib.parse import parse_qs

from portal import admission
from portal.accounts.authentication import bearer_token, user_for_token
from portal.db import in_thread
from portal.jobs import access, notify, sql
from portal.refusals import Refusal
from portal.storage.exchange import Application, Exchange, Message, Receive, Scope, Send

DEFAULT_SECONDS = 25
MAX_SECONDS = 50
MAX_WAITS = 1000  # at a time, for each user
_SWEEP_SECONDS = 2.0  # a change that another process commits is not announced here
_FASTEST_JOBS_PER_SECOND = 20_000
_PATH = re.compile(r"/api/v1/batches/([0-9]{1,9})/wait/")

_under_way: Counter[int] = Counter()  # touched only on the event loop


def delayed(site: Application) -> Application:
    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        route = _PATH.fullmatch(scope["path"]) if scope.get("method") == "GET" else None
        exchange = Exchange(scope, receive, send)
        seconds = _timeout(scope) if route else 0
        batch = int(route[1]) if route else 0
        user = await in_thread(_viewer, exchange, batch) if seconds else None
        if user is None:
            await site(scope, receive, send)
            return
        async with exchange.answering_refusals():
            with admission.parked():
                is_there = await _wait(user, batch, seconds, receive)
            if is_there:
                await site(scope, _no_body, send)

    return application


def _timeout(scope: Scope) -> float:
    given = parse_qs(scope["query_string"].decode("latin-1")).get("timeout_ms")
    if not given:
        return DEFAULT_SECONDS
    seconds = int(given[-1]) / 1000 if given[-1].isdecimal() and len(given[-1]) < 9 else 0
    return seconds if seconds <= MAX_SECONDS else 0


def _viewer(exchange: Exchange, batch: int) -> int | None:
    token = bearer_token(exchange.header("authorization") or "")
    user = user_for_token(token) if token else None
    return user.pk if user and access.is_visible(user, batch) else None


async def _wait(user: int, batch: int, seconds: float, receive: Receive) -> bool:
    """False if the client has gone."""
    if _under_way[user] >= MAX_WAITS:
        message = f"You are waiting {MAX_WAITS} times at once, the most allowed."
        raise Refusal(message, "too_many_waits", 429, {"retry_after": 5})
    _under_way[user] += 1
    settled, gone = asyncio.create_task(_settled(batch)), asyncio.create_task(_hang_up(receive))
    try:
        await asyncio.wait([settled, gone], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if settled.done():
            settled.result()
        return not gone.done()
    finally:
        settled.cancel()
        gone.cancel()
        _under_way[user] -= 1


async def _settled(batch: int) -> None:
    loop, changed = asyncio.get_running_loop(), asyncio.Event()

    def listen(change: notify.Change) -> None:
        if change.kind == "batch" and batch in change.ids:
            loop.call_soon_threadsafe(changed.set)

    unsubscribe = notify.subscribe(listen)
    try:
        while left := await in_thread(_jobs_to_go, batch):
            # A busy batch changes hundreds of times a second, and many jobs take a while.
            await asyncio.sleep(min(0.25, left / _FASTEST_JOBS_PER_SECOND))
            with suppress(TimeoutError):
                async with asyncio.timeout(_SWEEP_SECONDS):
                    await changed.wait()
            changed.clear()
    finally:
        unsubscribe()


def _jobs_to_go(batch: int) -> int:
    rows = sql.run("SELECT idle + running FROM jobs_batch WHERE id = %s", [batch])
    return rows[0][0] if rows else 0


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _no_body() -> Message:
    return {"type": "http.request", "body": b"", "more_body": False}
