"""The state folder, and the credential in it that makes this machine who it is."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from agent.errors import AgentError
from agent.files import private
from agent.platforms.base import Platform


class Identity(msgspec.Struct):
    credential: str
    name: str | None = None  # None until the portal has enrolled it


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.cache, self.journal = path / "cache", path / "journal.jsonl"
        self._file = path / "identity.json"
        try:
            self.identity = msgspec.json.decode(self._file.read_bytes(), type=Identity)
        except FileNotFoundError:
            self.identity = Identity(f"roost_machine_{secrets.token_urlsafe(32)}")
            self.save()
        except (msgspec.DecodeError, ValueError):
            raise AgentError(
                f"{self._file} is damaged. Restore it, or remove it and enrol again."
            ) from None

    @property
    def agent_id(self) -> str:
        """Names what this agent keeps on the host. A copy of the folder gets another."""
        return hashlib.sha256(bytes(self.path) + self.identity.credential.encode()).hexdigest()[:12]

    def save(self) -> None:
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
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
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
