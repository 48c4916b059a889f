"""The portal's HTTP side: enrolment, the poll for claims, and blobs."""

import asyncio
import logging
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import requests

from agent.errors import AgentError
from agent.threads import in_thread
from roost import __version__, protocol
from roost.transfer import Blobs, LocalFile, TransferError

log = logging.getLogger(__name__)
MAX_PAUSE_SECONDS = 30.0
TIMEOUT_SECONDS = 20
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


def root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


class Portal:
    def __init__(self, url: str, credential: str) -> None:
        self.url, self._credential = url.rstrip("/"), credential
        self.authorization = {"Authorization": f"Bearer {credential}"}
        self._downloads, self._uploads = asyncio.Semaphore(TRANSFERS), asyncio.Semaphore(TRANSFERS)
        self._transfers = self.session()
        self._blobs = Blobs(self._transfers, self.url + protocol.BLOBS_PATH, patience=10)

    def session(self) -> requests.Session:
        session = requests.Session()
        # Read once, because requests would search the environment anew for each call.
        found = session.merge_environment_settings(self.url, {}, None, None, None)
        session.proxies, session.verify, session.trust_env = (
            found["proxies"],
            found["verify"],
            False,
        )
        session.headers.update({**self.authorization, "User-Agent": f"roost-agent/{__version__}"})
        return session

    async def enrol(self, token: str, name: str) -> str:
        """Returns the machine's name. It waits for a portal that is down."""
        body = msgspec.json.encode(
            protocol.Enrol(token=token, name=name, credential=self._credential)
        )
        waits, known = pauses(), ""
        while True:
            try:
                return await in_thread(self._ask_to_enrol, body)
            except requests.RequestException as error:
                if (cause := root_cause(error)) != known:
                    log.warning("Waiting for the portal at %s: %s.", self.url, known := cause)
            await asyncio.sleep(next(waits))

    def _ask_to_enrol(self, body: bytes) -> str:
        url = self.url + protocol.ENROL_PATH
        with self.session() as session:
            answer = session.post(
                url, body, headers=JSON, timeout=TIMEOUT_SECONDS, allow_redirects=False
            )
        if answer.status_code >= 500 or answer.status_code in (408, 429):
            answer.raise_for_status()
        if answer.status_code >= 400 and (refusal := detail(answer.content)):
            raise AgentError(f"The portal did not enrol this machine. {refusal}")
        try:
            return msgspec.json.decode(answer.content, type=protocol.Enrolled).name
        except msgspec.DecodeError:
            moved = f", pointing to {answer.headers['Location']}" if answer.is_redirect else ""
            raise AgentError(
                f"{url} answered {answer.status_code}{moved}, as no Roost portal of this version "
                "does. Check the address after --portal."
            ) from None

    async def download(self, wanted: dict[str, int], place: Callable[[str], Path]) -> None:
        def rest() -> None:
            lacking = [(sha, size) for sha, size in wanted.items() if not place(sha).exists()]
            self._blobs.download(lacking, place)

        await _persist(rest, self._downloads)

    async def upload(self, files: list[LocalFile]) -> None:
        await _persist(lambda: self._blobs.upload(files), self._uploads)

    def close(self) -> None:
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
