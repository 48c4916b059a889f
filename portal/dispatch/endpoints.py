"""The agents' routes, in bare ASGI: Django's handler would cost more than the jobs."""

import asyncio
import hashlib
import hmac
import time
from contextlib import suppress
from functools import partial

import msgspec

from portal.accounts.authentication import bearer_token
from portal.audit import origin
from portal.db import in_thread
from portal.pool import actions, clones, refused_joins, whereabouts
from portal.pool.models import Machine
from portal.refusals import Refusal
from portal.storage import transfer
from portal.storage.exchange import Exchange, Receive, Scope, Send, decode
from portal.tls import authority
from roost import __version__, protocol
from roost.addresses import pin_of

from . import questions, service
from .events import CLOSE_TRY_AGAIN, Close, Connected, Received
from .returns import machine_holder
from .sessions import Session
from .state import State

_MAX_REQUEST_BYTES = 16 * 2**10
_MAX_ADVERT_BYTES = 2**20
_HELLO_SECONDS = 30
_ROLL_CALL_SECONDS = 5
_SELF_TEST = hashlib.sha256(protocol.SELF_TEST_BLOCK * protocol.SELF_TEST_BLOCKS).hexdigest()
_BYTES_BEFORE_CATCHING_UP = 2**20
_UNKNOWN = "The portal does not know this machine's credential. It may have been revoked."
_FINAL_CLOSES = {clones.CODE: protocol.CLOSE_REPLACED, "name_taken": protocol.CLOSE_NAME_TAKEN}
_from_agent = msgspec.json.Decoder(protocol.FromAgent)


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    path = scope["path"].rstrip("/")
    if path.startswith(protocol.BLOBS_PATH):
        await _blobs(scope, receive, send)
    elif scope["type"] == "websocket":
        await receive()
        if path == protocol.SOCKET_PATH and service.running:
            await _Socket(service.running, scope, receive, send).serve()
        else:
            await send({"type": "websocket.close"})
    else:
        exchange = Exchange(scope, receive, send)
        async with exchange.answering_refusals():
            if (scope["method"], path) == ("POST", protocol.POLL_PATH):
                await _poll(exchange, receive)
            elif route := _ROUTES.get((scope["method"], path)):
                await route(exchange)
            else:
                message = f"This portal speaks version {protocol.VERSION} of the agents' protocol."
                raise Refusal(f"There is no such route. {message}", code="not_found", status=404)


def _credential(scope: Scope) -> str:
    header = next((value for key, value in scope["headers"] if key == b"authorization"), b"")
    return bearer_token(header.decode("latin-1")) or ""


def _address(scope: Scope) -> str:
    return str((scope.get("client") or [""])[0])[:64]


async def _machine(scope: Scope) -> int | None:
    credential = _credential(scope)
    machine = await in_thread(actions.machine_for_credential, credential) if credential else None
    return machine.pk if machine else None


async def _body(exchange: Exchange) -> bytes:
    exchange.length(_MAX_REQUEST_BYTES)
    return b"".join([piece async for piece in exchange.body()])


async def _enrol(exchange: Exchange) -> None:
    request = decode(await _body(exchange), protocol.Enrol)
    address = _address(exchange.scope)
    asked = (request.token, request.name, request.credential)
    try:
        enrol = origin.acting(origin.Origin("agent", address))(actions.enrol)
        machine = await in_thread(enrol, *asked, address=address, lent=request.lent)
    except Refusal as refusal:
        if refusal.code != protocol.AWAITING_APPROVAL:
            await in_thread(refused_joins.record, request.name, address, refusal)
        raise
    await exchange.answer(protocol.Enrolled(name=machine.name))


async def _check(exchange: Exchange) -> None:
    request = decode(await _body(exchange), protocol.Enrol)
    asked = (request.token, request.name, request.credential)
    await exchange.answer(await in_thread(actions.check, *asked, lent=request.lent))


async def _about(exchange: Exchange) -> None:
    pins = list((await in_thread(authority.current)).by_pin())
    await exchange.answer(
        protocol.About(
            protocols=[protocol.VERSION], version=__version__, time=time.time(), pins=pins
        )
    )


async def _leave(exchange: Exchange) -> None:
    machine = await in_thread(actions.machine_for_credential, _credential(exchange.scope))
    if machine is None:
        raise Refusal(_UNKNOWN, code="revoked", status=401)
    await in_thread(actions.depart, machine)
    await exchange.answer({})


_ROUTES = {
    ("GET", protocol.ABOUT_PATH): _about,
    ("POST", protocol.ENROL_PATH): _enrol,
    ("POST", protocol.CHECK_PATH): _check,
    ("POST", protocol.LEAVE_PATH): _leave,
}


async def _poll(exchange: Exchange, receive: Receive) -> None:
    poll = decode(await _body(exchange), protocol.Poll)
    session = service.running.sessions.get(poll.session) if service.running else None
    credential = _credential(exchange.scope).encode()
    if session and hmac.compare_digest(credential, session.credential.encode()):
        claims = session.next_claims(poll.seen) or await _park(session, poll.seen, receive)
        if claims or session.open:
            await exchange.answer(claims or protocol.Claims(last=poll.seen))
            return
    elif await _machine(exchange.scope) is None:
        raise Refusal(_UNKNOWN, code="revoked", status=401)
    raise Refusal("That session is over. Connect again.", code="session_over", status=409)


async def _park(session: Session, seen: int, receive: Receive) -> protocol.Claims | None:
    """Watches for a hang-up too, so that no claim is handed to a dead poll."""
    hang_up, news = asyncio.ensure_future(receive()), asyncio.ensure_future(session.news.wait())
    try:
        await asyncio.wait(
            (hang_up, news), timeout=protocol.POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        return session.next_claims(seen) if session.open and not hang_up.done() else None
    finally:
        hang_up.cancel()
        news.cancel()


class _BadMessage(Exception):
    pass


class _Socket:
    def __init__(
        self, running: service.Service, scope: Scope, receive: Receive, send: Send
    ) -> None:
        self.service, self.scope, self.receive, self.send = running, scope, receive, send
        self._unapplied_bytes = 0
        self._whereabouts: protocol.Whereabouts | None = None

    async def serve(self) -> None:
        machine = await in_thread(_present_or_departed, _credential(self.scope))
        await self.send({"type": "websocket.accept"})
        if machine is None:
            await self._close(Close(protocol.CLOSE_REVOKED, _UNKNOWN))
            return
        try:
            async with asyncio.timeout(_HELLO_SECONDS):
                hello = await self._next()
            if not isinstance(hello, protocol.Hello):
                raise _BadMessage("The first message must be a Hello.")
            async with self.service.sessions.doors[machine.pk]:
                session = await self._admit(machine, hello)
        except (_BadMessage, TimeoutError) as error:
            await self._close(Close(protocol.CLOSE_BAD_MESSAGE, str(error)))
            return
        except Refusal as refusal:
            await self._record(machine, _address(self.scope), refusal)
            code = _FINAL_CLOSES.get(refusal.code, CLOSE_TRY_AGAIN)
            await self._close(Close(code, refusal.message))
            return
        reading = asyncio.create_task(self._read(session))
        try:
            await self._write(session)
        finally:
            reading.cancel()
            self.service.sessions.end(session, Close(CLOSE_TRY_AGAIN, ""))

    async def _record(self, machine: Machine, address: str, refusal: Refusal) -> None:
        if refusal.code != "unavailable":
            with suppress(Refusal):
                await self.service.write(
                    partial(refused_joins.record, machine.name, address, refusal)
                )

    async def _admit(self, machine: Machine, hello: protocol.Hello) -> Session:
        """A copy is refused before the dispatcher hears of it, so the other loses no job."""
        sessions = self.service.sessions
        if hello.lineage:
            await self._refuse_a_copy(machine, hello.lineage)
        if machine.departed:
            await self.service.write(partial(actions.come_back, machine))
        self._whereabouts = whereabouts.for_agents()
        await self.service.write(partial(_note_arrival, machine.pk, hello, self._whereabouts))
        session = sessions.begin(machine.pk, _credential(self.scope))
        session.answers_roll_calls = hello.lineage is not None
        self.service.post(Connected(machine.pk, session.id, hello))
        return session

    async def _refuse_a_copy(self, machine: Machine, lineage: protocol.Lineage) -> None:
        sessions = self.service.sessions
        earlier = await in_thread(clones.last_lineage, machine.pk)
        present = sessions.of_machine(machine.pk)
        if earlier and clones.is_original(lineage, earlier):
            await self._prove_alive()
            refusal = clones.refusal(machine.name, copy=earlier, keeper=lineage)
            await self._record(machine, "", refusal)
            if present:
                sessions.end(present, Close(protocol.CLOSE_REPLACED, refusal.message))
        elif (earlier and clones.has_forked(lineage, earlier)) or (
            present and await present.is_answering(_ROLL_CALL_SECONDS)
        ):
            await self._prove_alive()
            raise clones.refusal(machine.name, copy=lineage, keeper=earlier or lineage)
        elif present:
            sessions.end(present, Close(CLOSE_TRY_AGAIN, "This machine has connected anew."))

    async def _prove_alive(self) -> None:
        """A late Hello, of an agent that has since started again, must not pass for a copy's."""
        call = protocol.RollCall(id="")
        with suppress(OSError, RuntimeError):
            await self._send(call)
        async with asyncio.timeout(_HELLO_SECONDS):
            answer = await self._next()
        if answer != call:
            raise _BadMessage("A RollCall was not answered.")

    async def _next(self) -> protocol.FromAgent | None:
        event = await self.receive()
        if event["type"] != "websocket.receive":
            return None
        data = event.get("bytes") or event.get("text") or b""
        self._unapplied_bytes += len(data) + 1000
        try:
            message: protocol.FromAgent = _from_agent.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise _BadMessage(str(error)) from None
        if not isinstance(message, protocol.Reports) and len(data) > _MAX_ADVERT_BYTES:
            raise _BadMessage(f"Only reports may be larger than {_MAX_ADVERT_BYTES:,} bytes.")
        return message

    async def _read(self, session: Session) -> None:
        close = Close(CLOSE_TRY_AGAIN, "")
        try:
            while (message := await self._next()) is not None:
                if isinstance(message, protocol.Hello):
                    raise _BadMessage("A session has only one Hello.")
                if isinstance(message, protocol.RollCall):
                    session.roll_calls.get(message.id, asyncio.Event()).set()
                    continue
                if isinstance(message, protocol.Heartbeat):
                    await self._tell_of_a_move(session)
                self.service.post(Received(session.machine, session.id, message))
                if self._unapplied_bytes > _BYTES_BEFORE_CATCHING_UP:
                    # A machine that talks faster than the database writes must fill no memory.
                    await asyncio.wrap_future(self.service.ask(lambda state: None))
                    self._unapplied_bytes = 0
        except _BadMessage as error:
            close = Close(protocol.CLOSE_BAD_MESSAGE, str(error))
        except Refusal as refusal:
            close = Close(CLOSE_TRY_AGAIN, refusal.message)
        finally:
            self.service.sessions.end(session, close)

    async def _write(self, session: Session) -> None:
        with suppress(OSError, RuntimeError):  # how the server says that the socket is gone
            while not isinstance(message := await session.outgoing.get(), Close):
                if isinstance(message, protocol.Welcome):
                    message.whereabouts = self._whereabouts
                await self._send(message)
            await self._close(message)

    async def _tell_of_a_move(self, session: Session) -> None:
        if (now := whereabouts.for_agents()) != self._whereabouts:
            self._whereabouts = now
            session.outgoing.put_nowait(now)
            told_pin = pin_of(now.authority)
            await self.service.write(partial(actions.note, session.machine, told_pin=told_pin))

    async def _send(self, message: protocol.FromPortal) -> None:
        await self.send({"type": "websocket.send", "text": msgspec.json.encode(message).decode()})

    async def _close(self, close: Close) -> None:
        reason = close.reason.encode()[:120].decode(errors="ignore")  # a close frame is small
        with suppress(OSError, RuntimeError):
            await self.send({"type": "websocket.close", "code": close.code, "reason": reason})


def _present_or_departed(credential: str) -> Machine | None:
    return actions.machine_for_credential(credential) or actions.departed_for_credential(credential)


def _note_arrival(machine: int, hello: protocol.Hello, told: protocol.Whereabouts) -> None:
    lineage = msgspec.json.encode(hello.lineage).decode() if hello.lineage else ""
    actions.note(machine, lineage=lineage, lent=hello.lent, told_pin=pin_of(told.authority))


async def _holder(scope: Scope) -> str | None:
    machine = await _machine(scope)
    if machine is None:
        raise Refusal(_UNKNOWN, code="revoked", status=401)
    return machine_holder(machine)


async def _may_read(holder: str, sha256s: list[str]) -> bool:
    if sha256s == [_SELF_TEST]:
        return True
    machine = int(holder.partition(":")[2])
    return await questions.ask_from_loop(partial(_claimed, machine=machine, sha256s=sha256s))


@questions.answerable
def _claimed(state: State, machine: int, sha256s: list[str]) -> bool:
    agent = state.roster.agents.get(machine)
    unproven = set(sha256s)
    for live in reversed(agent.lives.values()) if agent else ():
        unproven.difference_update(file.sha256 for file in live.inputs)
        if not unproven:
            break
    return not unproven


_blobs = transfer.routes(protocol.BLOBS_PATH, _holder, _may_read)
