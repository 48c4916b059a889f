"""The portal's HTTP side: enrolling, leaving, and blobs."""

import asyncio
import logging
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import requests
from websockets.asyncio.client import connect

from agent.errors import AgentError
from agent.identity import StateFolder
from agent.route import TIMEOUT_SECONDS, Obstacle, Route, root_cause
from agent.threads import in_thread
from roost import protocol
from roost.transfer import Blobs, LocalFile, TransferError

T = TypeVar("T")
log = logging.getLogger(__name__)
MAX_PAUSE_SECONDS = 30.0
APPROVAL_SECONDS = 5.0
LEAVE_SECONDS = 5.0
TRANSFERS = 4  # at once, in each direction
JSON = {"Content-Type": "application/json"}


def pauses() -> Iterator[float]:
    """Ever longer, and uneven, so that a pool does not return all at once."""
    pause = 0.2
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(pause * 1.5, MAX_PAUSE_SECONDS)


def detail(body: bytes | bytearray) -> str | None:
    """The portal's own words in a refusal. A proxy's page has none."""
    try:
        return str(msgspec.json.decode(body)["detail"])
    except (msgspec.DecodeError, ValueError, TypeError, KeyError):
        return None


class _Refusal(msgspec.Struct):
    detail: str
    code: str = ""


class Refused(AgentError):
    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Portal:
    """Nothing with a secret in it is sent before `locate` has found the portal."""

    def __init__(self, state: StateFolder, route: Route, *, lent: bool = False) -> None:
        self.state, self.route, self.lent = state, route, lent
        self._credential = state.identity.credential
        self.authorization = {"Authorization": f"Bearer {self._credential}"}
        self._downloads, self._uploads = asyncio.Semaphore(TRANSFERS), asyncio.Semaphore(TRANSFERS)
        self._located = asyncio.Event()
        self._way: object = None
        self._transfers: requests.Session | None = None
        self.blobs: Blobs

    @property
    def url(self) -> str:
        return self.route.url

    async def locate(self) -> protocol.About:
        about = await self.route.locate()
        if (way := (self.url, self.route.context)) != self._way:
            self.close()
            self._way, self._transfers = way, self.session()
            self.blobs = Blobs(self._transfers, self.url + protocol.BLOBS_PATH, patience=10)
        self._located.set()
        return about

    async def located(self) -> None:
        await self._located.wait()

    def session(self) -> requests.Session:
        session = self.route.session()
        session.headers.update(self.authorization)
        return session

    def socket(self) -> connect:
        secure: dict[str, Any] = {"ssl": self.route.context} if self.route.context else {}
        return connect(
            "ws" + self.url.removeprefix("http") + protocol.SOCKET_PATH,
            additional_headers=self.authorization,
            proxy=self.route.proxy(self.url),
            compression=None,
            max_size=protocol.MAX_MESSAGE_BYTES,
            open_timeout=TIMEOUT_SECONDS,
            ping_timeout=60,
            close_timeout=1,
            **secure,
        )

    async def enrol(self, token: str, name: str) -> str:
        """Returns the machine's name. It waits for a portal that is down, and for approval."""
        waits, known = pauses(), ""
        while True:
            pause = next(waits)
            try:
                await self.locate()
                return (await self.ask(protocol.ENROL_PATH, token, name, protocol.Enrolled)).name
            except Obstacle as obstacle:
                if obstacle.is_lasting:
                    raise AgentError(str(obstacle)) from None
                cause = f"Waiting for the portal. {obstacle}"
            except Refused as refusal:
                if refusal.code != protocol.AWAITING_APPROVAL:
                    raise AgentError(f"The portal did not enrol this machine. {refusal}") from None
                cause, pause = str(refusal), min(pause, APPROVAL_SECONDS)
                if not self.state.identity.asked_to_join:
                    self.state.identity.asked_to_join = True
                    self.state.try_to_save()
            if cause != known:
                log.warning("%s", known := cause)
            await asyncio.sleep(pause)

    async def ask(self, path: str, token: str, name: str, shape: type[T]) -> T:
        """Sends an Enrol. Raises Refused or Obstacle."""
        asked = protocol.Enrol(token=token, name=name, credential=self._credential, lent=self.lent)
        answer = await in_thread(self._post, path, msgspec.json.encode(asked))
        if answer.status_code >= 500 or answer.status_code in (408, 429):
            raise Obstacle("connection", f"{self.url} answered {answer.status_code}.")
        try:
            if answer.status_code < 400:
                return msgspec.json.decode(answer.content, type=shape)
            refusal = msgspec.json.decode(answer.content, type=_Refusal)
        except (msgspec.DecodeError, ValueError):
            raise Obstacle(
                "portal",
                f"{self.url}{path} answered {answer.status_code}, as no Roost portal does. A "
                "proxy in front of the portal must pass everything under /agent/.",
            ) from None
        raise Refused(refusal.detail, refusal.code)

    async def leave(self) -> None:
        """Gives up the machine's name and its place in the list. It may come back."""
        if not self._located.is_set():
            return
        try:
            answer = await in_thread(self._post, protocol.LEAVE_PATH, b"{}", LEAVE_SECONDS)
        except Obstacle as obstacle:
            log.warning("The portal will drop this machine once its lease is over. %s", obstacle)
        else:
            log.info("Left the pool." if answer.ok else "The portal has dropped this machine.")

    def _post(self, path: str, body: bytes, seconds: float = TIMEOUT_SECONDS) -> requests.Response:
        try:
            with self.session() as session:
                return session.post(
                    self.url + path, body, headers=JSON, timeout=seconds, allow_redirects=False
                )
        except requests.RequestException as error:
            raise Obstacle("connection", f"Cannot ask {self.url}: {root_cause(error)}.") from None

    async def download(self, wanted: dict[str, int], place: Callable[[str], Path]) -> None:
        def rest() -> None:
            lacking = [(sha, size) for sha, size in wanted.items() if not place(sha).exists()]
            self.blobs.download(lacking, place)

        await self.located()
        await _persist(rest, self._downloads)

    async def upload(self, files: list[LocalFile]) -> None:
        await self.located()
        await _persist(lambda: self.blobs.upload(files), self._uploads)

    def close(self) -> None:
        if self._transfers:
            self._transfers.close()


async def _persist(transfer: Callable[[], object], turn: asyncio.Semaphore) -> None:
    """A portal that is away, or whose disk is full, is no reason to fail a job."""
    for pause in pauses():
        try:
            async with turn:
                await in_thread(transfer)
            return
        except TransferError as error:
            if not error.retryable:
                raise
            log.warning("A transfer will be tried again. %s", error)
        await asyncio.sleep(pause)
