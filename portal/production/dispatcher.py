"""A dispatcher's process, where agents' polls and sockets end, once it has the office."""

import asyncio
import logging
import socket
import time
from contextlib import closing

from django.conf import settings
from django.db import Error

from portal import asgi
from portal.dispatch import service
from portal.dispatch.events import CLOSE_TRY_AGAIN
from portal.pool import departures
from portal.server import Server
from portal.storage.exchange import Exchange, Message, Receive, Scope, Send
from roost import protocol

from . import asking, office, relay

log = logging.getLogger(__name__)
STIR_SECONDS = 2.0  # well within the time that nginx.conf gives a silent poll
_RETRY_SECONDS = 0.5
_NO_CLAIMS = b'{"last":0}'


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket" and service.running is None:
        await receive()
        await send({"type": "websocket.accept"})
        reason = "This dispatcher is not the active one"
        await send({"type": "websocket.close", "code": CLOSE_TRY_AGAIN, "reason": reason})
    elif scope["type"] == "websocket":
        await asgi.application(scope, receive, send)
    elif scope["path"] == protocol.POLL_PATH:
        with closing(_Stirred(send)) as stirred:
            await asgi.application(scope, receive, stirred.send)
    else:
        exchange = Exchange(scope, receive, send)
        async with exchange.answering_refusals():
            if scope["path"] == asking.PATH:
                await asking.answer(exchange)
            else:
                await exchange.answer({"active": service.running is not None})


class _Stirred:
    """Sends blanks ahead of a parked poll's JSON, so that nginx notices a frozen dispatcher.

    The agent then polls again, reaches the successor, and is told to connect anew.
    """

    def __init__(self, send: Send) -> None:
        self._send, self._begun, self._refused = send, False, False
        self._stirring = asyncio.create_task(self._stir())
        self.close = self._stirring.cancel

    async def _stir(self) -> None:
        await asyncio.sleep(STIR_SECONDS)
        self._begun = True
        headers = [(b"content-type", b"application/json")]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        while True:
            await self._send({"type": "http.response.body", "body": b" ", "more_body": True})
            await asyncio.sleep(STIR_SECONDS)

    async def send(self, message: Message) -> None:
        self.close()
        if self._begun and message["type"] == "http.response.start":
            self._refused = message["status"] != 200  # too late to say; the next poll is told
        else:
            await self._send({**message, "body": _NO_CLAIMS} if self._refused else message)


class DispatcherServer(Server):
    def __init__(self, address: str) -> None:
        super().__init__(application, lifespan="off", forwarded_allow_ips=settings.ROOST_PROXIES)
        self._address, self._leaving = address, False
        relay.start(listening=False)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._candidacy = asyncio.create_task(self._stand())
        self._candidacy.add_done_callback(lambda _: setattr(self, "should_exit", True))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._leaving = True
        await self._candidacy
        await super().shutdown(sockets)

    async def _stand(self) -> None:
        known = ""
        while not self._leaving:
            try:
                term = await asyncio.to_thread(office.Term, self._address)
                with closing(term):
                    log.info("Standing by.")
                    known = ""
                    if await asyncio.to_thread(term.wait, lambda: self._leaving):
                        await self._dispatch(term)
            except Error as error:
                if (cause := " ".join(str(error).split())) != known:
                    log.warning("No link to the database: %s", known := cause)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _dispatch(self, term: office.Term) -> None:
        log.info("This dispatcher is now the active one.")
        is_over = False
        holding = asyncio.create_task(asyncio.to_thread(term.hold, lambda: is_over))
        running = await service.start(term.take_pen)
        dismissing = asyncio.create_task(departures.dismiss_lent_machines(running.write))
        try:
            while not (self._leaving or holding.done()):
                # Cut off from the database, it must not keep agents from its successor.
                if time.monotonic() - term.confirmed > office.SILENCE_SECONDS + 1:
                    break
                await asyncio.wait([holding], timeout=0.2)
        finally:
            log.info("This dispatcher is no longer the active one.")
            dismissing.cancel()
            is_over = not self._leaving  # one that is asked to stop first saves its counts
            await service.stop()
            is_over = True
            await holding
