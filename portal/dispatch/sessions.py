"""Agents' open sockets and parked polls. Everything here runs on the event loop."""

import asyncio
import secrets
from collections import defaultdict, deque
from collections.abc import Callable, Iterable

from roost import protocol

from .events import Close, Disconnected, Event, Send, Undelivered


class Session:
    """From a Hello until its socket closes."""

    def __init__(self, machine: int, credential: str) -> None:
        self.id = secrets.token_hex(16)
        self.machine, self.credential = machine, credential
        self.outgoing: asyncio.Queue[protocol.FromPortal | Close] = asyncio.Queue()
        self.open = True
        self.news = asyncio.Event()  # of claims, or of the end
        self._claims: deque[protocol.Claims] = deque()
        self._handed_out = 0
        self.answers_roll_calls = False
        self.roll_calls: dict[str, asyncio.Event] = {}  # by id, set by its answer, or by the end

    async def is_answering(self, seconds: float) -> bool:
        """A socket stays open for a while after its machine has lost its power or its network."""
        if not (self.open and self.answers_roll_calls):
            return False
        call = protocol.RollCall(id=secrets.token_hex(8))
        answer = self.roll_calls[call.id] = asyncio.Event()
        self.outgoing.put_nowait(call)
        try:
            async with asyncio.timeout(seconds):
                await answer.wait()
        except TimeoutError:
            return False
        finally:
            del self.roll_calls[call.id]
        return self.open

    def add(self, claims: protocol.Claims) -> None:
        self._claims.append(claims)
        self.news.set()

    def next_claims(self, seen: int) -> protocol.Claims | None:
        """They stay until a later poll shows that the answer arrived."""
        while self._claims and self._claims[0].last <= min(seen, self._handed_out):
            self._claims.popleft()
        if not self._claims:
            self.news.clear()
            return None
        answer, inputs = protocol.Claims(last=0, claims=[]), 0
        for waiting in self._claims:
            answer.last = waiting.last
            answer.claims += waiting.claims
            inputs += sum(len(claim.inputs) for claim in waiting.claims)
            if inputs > protocol.MAX_OUTPUT_FILES:
                break
        self._handed_out = max(self._handed_out, answer.last)
        return answer

    def withdraw(self, wanted: Callable[[str], bool]) -> list[str]:
        """Takes back claims that have not left the portal."""
        withdrawn = []
        for waiting in self._claims:
            if waiting.last > self._handed_out:
                withdrawn += [each.attempt for each in waiting.claims if wanted(each.attempt)]
                waiting.claims = [each for each in waiting.claims if not wanted(each.attempt)]
        return withdrawn


class Sessions:
    def __init__(self, post: Callable[[Event], None]) -> None:
        self._post = post
        self._by_id: dict[str, Session] = {}
        self._by_machine: dict[int, Session] = {}
        self.doors: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)  # by machine

    def get(self, session_id: str) -> Session | None:
        return self._by_id.get(session_id)

    def of_machine(self, machine: int) -> Session | None:
        return self._by_machine.get(machine)

    def begin(self, machine: int, credential: str) -> Session:
        if earlier := self._by_machine.get(machine):
            reason = "Another agent has connected with this machine's credential."
            self.end(earlier, Close(protocol.CLOSE_REPLACED, reason))
        session = Session(machine, credential)
        self._by_id[session.id] = self._by_machine[machine] = session
        return session

    def end(self, session: Session, close: Close) -> None:
        if not session.open:
            return
        session.open = False
        del self._by_id[session.id], self._by_machine[session.machine]
        session.outgoing.put_nowait(close)
        session.news.set()
        for answer in session.roll_calls.values():
            answer.set()
        self._post(Disconnected(session.machine, session.id))
        self._undelivered(session.withdraw(lambda _: True))

    def end_all(self, close: Close) -> None:
        for session in list(self._by_id.values()):
            self.end(session, close)

    def deliver(self, sends: Iterable[Send]) -> None:
        for session_id, message in sends:
            session = self._by_id.get(session_id)
            if session is None:
                if isinstance(message, protocol.Claims):
                    self._undelivered([claim.attempt for claim in message.claims])
            elif isinstance(message, protocol.Claims):
                session.add(message)
            elif isinstance(message, Close):
                self.end(session, message)
            else:
                if isinstance(message, protocol.Stop):
                    self._undelivered(session.withdraw(set(message.attempts).__contains__))
                session.outgoing.put_nowait(message)

    def _undelivered(self, attempts: list[str]) -> None:
        if attempts:
            self._post(Undelivered(attempts))
