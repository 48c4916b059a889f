"""The state folder, and what in it makes this machine who it is."""

import hashlib
import logging
import os
import secrets
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import msgspec

from agent.errors import AgentError
from agent.files import private
from agent.platforms.base import Platform
from roost.protocol import Lineage

log = logging.getLogger(__name__)
REMEMBERED_STARTS = 32
_MADE_UP = 1 << 40  # the bit that marks a network address as random


class KnownPortal(msgspec.Struct):
    given: str = ""  # by --portal, or by an installer
    last: str = ""  # the address that answered last
    others: list[str] = []  # as the portal told them
    authorities: dict[str, str] = {}  # pin -> certificate, or "" until that is fetched
    former_pins: list[str] = []


class Identity(msgspec.Struct):
    credential: str
    name: str | None = None  # None until the portal has enrolled it
    portal: KnownPortal = msgspec.field(default_factory=KnownPortal)
    starts: list[str] = []
    start_count: int = 0
    asked_to_join: bool = False  # so it may wait for approval with no token
    transfer_proven: bool = False


def _new_credential() -> str:
    return f"roost_machine_{secrets.token_urlsafe(32)}"


class StateFolder:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path, self._read_only = path, read_only
        self.cache, self.journal = path / "cache", path / "journal.jsonl"
        self._file = path / "identity.json"
        try:
            self.identity = msgspec.json.decode(self._file.read_bytes(), type=Identity)
        except FileNotFoundError:
            self.identity = Identity(_new_credential())
            self.save()
        except (msgspec.DecodeError, ValueError):
            raise AgentError(
                f"{self._file} is damaged. Restore it, or remove it and enrol again."
            ) from None

    @cached_property
    def lineage(self) -> Lineage:
        """Records this start, before the portal hears of it."""
        identity = self.identity
        identity.starts = [*identity.starts, secrets.token_hex(8)][-REMEMBERED_STARTS:]
        identity.start_count += 1
        self.try_to_save()
        host, card = socket.gethostname(), uuid.getnode()
        marks = ascii((host, 0 if card & _MADE_UP else card, str(self.path)))
        hardware = hashlib.sha256(marks.encode()).hexdigest()[:16]
        return Lineage(
            host=host, hardware=hardware, starts=identity.starts, count=identity.start_count
        )

    def drop_identity(self) -> None:
        """Once it is known to be a copy, it must never race the original for the name again."""
        self.identity = Identity(_new_credential(), portal=self.identity.portal)
        self.try_to_save()

    def try_to_save(self) -> None:
        """A full disk is no reason to stop."""
        try:
            self.save()
        except OSError as error:
            log.warning("Cannot write %s: %s.", self._file, error.strerror)

    @property
    def agent_id(self) -> str:
        """Names what this agent keeps on the host. A copy of the folder gets another."""
        return hashlib.sha256(bytes(self.path) + self.identity.credential.encode()).hexdigest()[:12]

    def save(self) -> None:
        if self._read_only:
            return
        fresh = self._file.with_suffix(".new")
        with open(fresh, "wb", opener=private) as file:
            file.write(msgspec.json.encode(self.identity))
            file.flush()
            os.fsync(file.fileno())
        fresh.replace(self._file)


@contextmanager
def open_state(path: Path, platform: type[Platform]) -> Iterator[StateFolder]:
    path = path.resolve()
    try:
        if not path.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            platform.make_own_folder(path)
        lock = platform.lock(path / "lock")
    except OSError as error:
        raise AgentError(
            f"Cannot keep the agent's state in {path}: {error.strerror}. Choose another --state."
        ) from None
    if not lock:
        raise AgentError(
            f"The state folder {path} is in use by another agent. Give each agent its own --state."
        )
    with lock:
        state = StateFolder(path)
        platform.make_own_folder(state.cache)
        yield state
