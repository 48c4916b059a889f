"""Machines that say what an agent says, and when it says it, but start no process."""

import asyncio
import random
import secrets
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

import msgspec
from msgspec.json import encode
from msgspec.structs import replace
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from agent.portal import pauses
from agent.route import TIMEOUT_SECONDS
from roost import protocol
from roost.protocol import Advert, Content, Ended, Outcome, Progress, Usage

from .wire import Wire

ADVERT_SECONDS = 300
USAGE_SECONDS = 60
_TIMER_SLACK_SECONDS = 0.01


class _Claim(msgspec.Struct):
    """All that matters here. The rest is skipped unread."""

    attempt: str
    batch: int
    proc: int


class _Claims(msgspec.Struct):
    last: int
    claims: list[_Claim] = []


class _Job(msgspec.Struct):
    attempt: str
    began: float
    ends: float
    is_old: bool
    timer: asyncio.TimerHandle | None = None


_decode_claims = msgspec.json.Decoder(_Claims).decode
_decode_message = msgspec.json.Decoder(protocol.FromPortal).decode


@dataclass
class Ledger:
    """What the machines saw, to be held against the portal's database."""

    job_seconds: float  # the mean
    is_filling: bool = True  # jobs that start now behave as if they had been running for long
    starts: Counter[tuple[int, int]] = field(default_factory=Counter)
    acknowledged: int = 0  # results
    stopped: int = 0  # on the portal's order
    reports: int = 0
    sessions: int = 0
    is_frozen: bool = False  # no job ends any more


class Machine:
    def __init__(self, url: str, name: str, model: Advert, cores: int, ledger: Ledger) -> None:
        self._url, self._name, self._ledger = url, name, ledger
        self._credential = secrets.token_hex(32)
        self._headers = {"Authorization": f"Bearer {self._credential}"}
        self._draw = draw = random.Random(name)
        # No two real machines have the same free disk, which makes each a kind of its own.
        sizes = {"memory_mb": cores * 4096, "disk_kb": draw.randrange(10**8, 10**9)}
        slot = replace(model.slots[0], cpus=cores, **sizes)
        self._advert = replace(model, slots=[slot], runs_anyone=True)
        self._lineage = protocol.Lineage(host=name, hardware=name, starts=["0"], count=1)
        self.running: dict[str, _Job] = {}
        self.results: dict[str, Ended] = {}  # until they are acknowledged
        self.socket: ClientConnection | None = None  # once it has been welcomed
        self._unsent: dict[str, protocol.Report] = {}
        self._sent: dict[int, list[str]] = {}
        self._mail = asyncio.Event()
        self._seen = 0

    async def enrol(self, token: str) -> None:
        request = protocol.Enrol(token=token, name=self._name, credential=self._credential)
        with closing(Wire(self._url, {})) as wire:
            await wire.ask("POST", protocol.ENROL_PATH, encode(request))

    async def run(self) -> None:
        waits = pauses()
        while True:
            try:
                await self._session()
            except* (OSError, WebSocketException):
                waits = pauses() if self.socket else waits
            self.socket = None
            await asyncio.sleep(next(waits))

    async def _session(self) -> None:
        with closing(Wire(self._url, self._headers)) as wire:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await wire.ask("GET", protocol.ABOUT_PATH)
            async with connect(
                "ws" + self._url.removeprefix("http") + protocol.SOCKET_PATH,
                additional_headers=self._headers,
                proxy=None,
                compression=None,
                open_timeout=TIMEOUT_SECONDS,
                ping_timeout=60,
                close_timeout=1,
            ) as socket:
                held = self._held()
                hello = protocol.Hello(advert=self._advert, attempts=held, lineage=self._lineage)
                await socket.send(encode(hello), text=True)
                while not isinstance(welcome := await _next(socket), protocol.Welcome):
                    pass
                self.socket, self._seen, self._sent = socket, 0, {}
                self._ledger.sessions += 1
                for result in self.results.values():
                    self._post(result)
                async with asyncio.TaskGroup() as duties:
                    duties.create_task(self._listen(socket))
                    duties.create_task(self._report(socket))
                    duties.create_task(self._beat(socket, welcome.heartbeat_seconds))
                    duties.create_task(self._advertise(socket))
                    duties.create_task(self._poll(wire, welcome.session))

    def _held(self) -> list[str]:
        return [*self.running, *self.results]

    async def _listen(self, socket: ClientConnection) -> None:
        while True:
            match await _next(socket):
                case protocol.Ack(number=number):
                    for sent in [each for each in self._sent if each <= number]:
                        for attempt in self._sent.pop(sent):
                            outcome = self.results.pop(attempt).outcome
                            self._ledger.acknowledged += outcome == Outcome.EXITED
                case protocol.Stop(attempts=attempts):
                    for attempt in self.running.keys() & attempts:
                        self._ledger.stopped += 1
                        self._end(Ended(attempt=attempt, outcome=Outcome.STOPPED))

    async def _report(self, socket: ClientConnection) -> None:
        number = 0
        while await self._mail.wait():
            self._mail.clear()
            number, reports, self._unsent = number + 1, list(self._unsent.values()), {}
            self._sent[number] = [each.attempt for each in reports if isinstance(each, Ended)]
            self._ledger.reports += len(reports)
            await socket.send(encode(protocol.Reports(number=number, reports=reports)), text=True)

    async def _beat(self, socket: ClientConnection, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            heartbeat = protocol.Heartbeat(attempts=self._held(), seen=self._seen)
            await socket.send(encode(heartbeat), text=True)

    async def _advertise(self, socket: ClientConnection) -> None:
        await asyncio.sleep(self._draw.uniform(0, ADVERT_SECONDS))
        while True:
            self._advert.ad = self._advert.ad | {"LoadAvg": f"{self._draw.uniform(20, 25):.2f}"}
            await socket.send(encode(self._advert), text=True)
            await asyncio.sleep(ADVERT_SECONDS)

    async def _poll(self, wire: Wire, session: str) -> None:
        waits = pauses()
        while True:
            poll = encode(protocol.Poll(session=session, seen=self._seen))
            try:
                answer = _decode_claims(await wire.ask("POST", protocol.POLL_PATH, poll))
            except ConnectionError:  # a refusal ends the session, and a broken poll does not
                await asyncio.sleep(next(waits))
                continue
            waits = pauses()
            if answer.last > self._seen:
                self._seen = answer.last
                for claim in answer.claims:
                    self._start(claim)

    def _start(self, claim: _Claim) -> None:
        ledger, now = self._ledger, time.monotonic()
        if claim.attempt in self.running or claim.attempt in self.results:
            return
        ledger.starts[claim.batch, claim.proc] += 1
        ends = now + self._draw.expovariate(1 / ledger.job_seconds)
        job = self.running[claim.attempt] = _Job(claim.attempt, now, ends, ledger.is_filling)
        self._post(Progress(attempt=job.attempt, state="running"))
        self._look_after(self._draw.uniform(0, USAGE_SECONDS) if job.is_old else 1, job)

    def look_at_all(self) -> None:
        for job in self.running.values():
            self._look_after(0, job)

    def _look_after(self, pause: float, job: _Job) -> None:
        if not self._ledger.is_frozen:
            pause = min(pause, job.ends - time.monotonic())
        if job.timer:
            job.timer.cancel()
        job.timer = asyncio.get_running_loop().call_later(pause, self._look, job)

    def _look(self, job: _Job) -> None:
        """An agent reports often while a job is young, and then once a minute."""
        now, attempt = time.monotonic(), job.attempt
        ran = now - job.began
        usage = Usage(run_seconds=ran, cpu_seconds=ran, peak_memory_kb=300_000, disk_kb=1000)
        if now + _TIMER_SLACK_SECONDS >= job.ends and not self._ledger.is_frozen:
            result = Ended(attempt=attempt, outcome=Outcome.EXITED, exit_code=0, usage=usage)
            result.stdout = Content(data=f"The answer of {attempt}\n".encode())
            self._end(result)
            return
        self._post(Progress(attempt=attempt, state="running", usage=usage))
        self._look_after(USAGE_SECONDS if job.is_old else min(max(ran / 2, 2), USAGE_SECONDS), job)

    def _end(self, result: Ended) -> None:
        if timer := self.running.pop(result.attempt).timer:
            timer.cancel()
        self.results[result.attempt] = result
        self._post(result)

    def _post(self, report: Progress | Ended) -> None:
        self._unsent[report.attempt] = report
        self._mail.set()


async def _next(socket: ClientConnection) -> protocol.FromPortal:
    while True:
        message: protocol.FromPortal = _decode_message(await socket.recv(decode=False))
        if not isinstance(message, protocol.RollCall):
            return message
        await socket.send(encode(message), text=True)
