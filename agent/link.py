"""The agent's sessions with the portal: one socket for reports, one long poll for claims."""

import asyncio
import logging
import threading
import time
from typing import Protocol

import msgspec
import requests
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from agent.errors import AgentError
from agent.outbox import Outbox
from agent.portal import JSON, Portal, detail, pauses
from agent.route import TIMEOUT_SECONDS, Obstacle, root_cause
from agent.threads import in_thread
from roost import protocol
from roost.protocol import Advert, Claim, Claims, FromPortal

log = logging.getLogger(__name__)
STEADY_SECONDS = 5  # a session that lasted this long resets the back-off
REVOKED = (
    "The portal does not accept this machine's credential: it was revoked, or this is another "
    "portal. To join again, empty the state folder and start with a new join token."
)
NAME_TAKEN = (
    "While this machine was away, another took its name. To join again, empty the state folder "
    "and start with a join token and another --name."
)
CLONED = (
    "Another agent has this machine's identity, as happens when a disk image is cloned. That one "
    "keeps it, and this one has dropped it. To join as a machine of its own, start again with a "
    "join token, and with a host name or --name that no other machine has."
)
_decode_claims = msgspec.json.Decoder(Claims).decode
_decode_message = msgspec.json.Decoder(FromPortal).decode


class Listener(Protocol):
    def advert(self) -> Advert: ...
    def held(self) -> list[str]: ...
    def cached(self) -> list[str]: ...
    def take(self, claims: list[Claim]) -> None: ...
    def obey(self, message: protocol.Stop | protocol.Evict | protocol.Configure) -> None: ...


class SessionOver(Exception):
    pass


class Cloned(AgentError):
    pass


_BREAKS = (Obstacle, OSError, WebSocketException, SessionOver, msgspec.DecodeError)


class Link:
    def __init__(self, portal: Portal, outbox: Outbox, listener: Listener) -> None:
        self._portal, self._outbox, self._listener = portal, outbox, listener
        self._session: str | None = None
        self._seen = 0
        self.last_claim = 0.0  # on the monotonic clock
        self._advertised: Advert | None = None
        self._advert_changed = asyncio.Event()

    @property
    def connected(self) -> bool:
        return self._session is not None

    def readvertise(self) -> None:
        self._advert_changed.set()

    async def run(self) -> None:
        """Returns never. Raises AgentError once the portal will have no more of this agent."""
        waits, known = pauses(), ""
        while True:
            began = time.monotonic()
            try:
                await self._connect()
            except _BREAKS as error:
                cause = _judge(error)
                if time.monotonic() - began > STEADY_SECONDS and self._advertised:
                    waits, known = pauses(), ""
                if cause != known:
                    known = cause
                    log.warning(
                        "No link to %s: %s. Trying again.", self._portal.url, cause.rstrip(".")
                    )
            self._advertised = None
            await asyncio.sleep(next(waits))

    async def _connect(self) -> None:
        portal = self._portal
        await portal.locate()
        async with portal.socket() as socket:
            self._advertised = self._listener.advert()
            hello = protocol.Hello(
                advert=self._advertised,
                attempts=self._listener.held(),
                lineage=portal.state.lineage,
                lent=portal.lent,
                cached=self._listener.cached(),
            )
            await _send(socket, hello)
            async with asyncio.timeout(6 * TIMEOUT_SECONDS):
                while not isinstance(welcome := await self._next(socket), protocol.Welcome):
                    pass
            if welcome.whereabouts:
                portal.route.learn(welcome.whereabouts)
            await self._serve(socket, welcome)

    async def _next(self, socket: ClientConnection) -> FromPortal:
        while True:
            try:
                message: FromPortal = _decode_message(await socket.recv(decode=False))
            except msgspec.ValidationError as error:
                log.warning("Ignored a message that this agent does not know: %s", error)
                continue
            if not isinstance(message, protocol.RollCall):
                return message
            await _send(socket, message)

    async def _serve(self, socket: ClientConnection, welcome: protocol.Welcome) -> None:
        log.info("Connected to %s.", self._portal.url)
        self._session, self._seen, over = welcome.session, 0, threading.Event()
        self._outbox.begin_session()
        duties = (
            self._listen(socket),
            self._report(socket),
            self._advertise(socket),
            self._beat(socket, welcome.heartbeat_seconds),
            self._poll(socket, welcome.session, over),
        )
        tasks = [asyncio.create_task(duty) for duty in duties]
        try:
            await asyncio.gather(*tasks)
        finally:
            self._session = None
            self._outbox.end_session()
            over.set()
            for task in tasks:
                task.cancel()

    async def _listen(self, socket: ClientConnection) -> None:
        while True:
            message = await self._next(socket)
            if isinstance(message, protocol.Ack):
                self._outbox.acknowledge(message.number)
            elif isinstance(message, protocol.Whereabouts):
                self._portal.route.learn(message)
            elif not isinstance(message, protocol.Welcome | protocol.RollCall):
                self._listener.obey(message)

    async def _report(self, socket: ClientConnection) -> None:
        while True:
            message = await self._outbox.next_message()
            # Word that the machine has paused goes first, or the jobs it gives up come right back.
            if self._advert_changed.is_set():
                await self._send_advert(socket)
            await socket.send(message, text=True)

    async def _advertise(self, socket: ClientConnection) -> None:
        while await self._advert_changed.wait():
            await self._send_advert(socket)

    async def _send_advert(self, socket: ClientConnection) -> None:
        self._advert_changed.clear()
        if (advert := self._listener.advert()) != self._advertised:
            self._advertised = advert
            await _send(socket, advert)

    async def _beat(self, socket: ClientConnection, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            held, cached = self._listener.held(), self._listener.cached()
            await _send(socket, protocol.Heartbeat(attempts=held, seen=self._seen, cached=cached))

    async def _poll(self, socket: ClientConnection, session: str, over: threading.Event) -> None:
        try:
            await in_thread(self._keep_polling, session, over, asyncio.get_running_loop())
        except SessionOver:
            await asyncio.sleep(0.2)  # the socket may be about to say why
            raise

    def _keep_polling(
        self, session: str, over: threading.Event, loop: asyncio.AbstractEventLoop
    ) -> None:
        seen, waits = 0, pauses()
        with self._portal.session() as http:
            url = self._portal.url + protocol.POLL_PATH
            request = http.prepare_request(requests.Request("POST", url, headers=JSON))
            while not over.is_set():
                request.prepare_body(
                    msgspec.json.encode(protocol.Poll(session=session, seen=seen)), None
                )
                try:
                    claims = _ask(http, request)
                except requests.RequestException as error:
                    log.debug("The poll failed: %s", error)
                    over.wait(next(waits))
                    continue
                waits = pauses()
                if claims.last > seen and not over.is_set():
                    seen = claims.last
                    loop.call_soon_threadsafe(self._take, session, claims)

    def _take(self, session: str, claims: Claims) -> None:
        if session == self._session:
            self._seen, self.last_claim = claims.last, time.monotonic()
            self._listener.take(claims.claims)


def _ask(http: requests.Session, request: requests.PreparedRequest) -> Claims:
    # The adapter alone: cookies, hooks and redirects would cost as much again.
    answer = http.get_adapter(request.url or "").send(
        request,
        timeout=(TIMEOUT_SECONDS, protocol.POLL_SECONDS + TIMEOUT_SECONDS),
        proxies=http.proxies,
    )
    body = answer.content
    if answer.status_code in (400, 401, 403, 404, 409):
        raise SessionOver(detail(body) or f"the poll was answered with {answer.status_code}")
    answer.raise_for_status()
    return _decode_claims(body)


async def _send(socket: ClientConnection, message: protocol.FromAgent) -> None:
    await socket.send(msgspec.json.encode(message), text=True)


def _judge(error: Exception) -> str:
    """What broke the link. Raises AgentError if trying again cannot help."""
    if isinstance(error, Obstacle):
        return error.fact.rstrip(".")
    if isinstance(error, ConnectionClosed) and error.rcvd:
        if error.rcvd.code == protocol.CLOSE_REVOKED:
            raise AgentError(REVOKED)
        if error.rcvd.code == protocol.CLOSE_NAME_TAKEN:
            raise AgentError(NAME_TAKEN)
        if error.rcvd.code == protocol.CLOSE_REPLACED:
            raise Cloned(CLONED)
        return f"it closed the socket with {error.rcvd}"
    if isinstance(error, InvalidStatus):
        refusal = detail(error.response.body)
        if refusal and error.response.status_code == 401:
            raise AgentError(REVOKED)
        return (refusal or str(error)).rstrip(".")
    return root_cause(error).rstrip(".")
