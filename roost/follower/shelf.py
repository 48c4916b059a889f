"""What is followed for one user of one portal: a file for each batch, in the folder of its state.

A command and the follower may both change these files, each under the shelf's lock.
"""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from roost import locks, login
from roost.feed_records import Cursor
from roost.records import Result

from . import places
from .places import ACTIVE, ENDED, PARKED

T = TypeVar("T")
NUDGE = "nudge"
STOPPED = "You stopped following it."
PARKED_SECONDS = 7 * 86400
_LOCK_SECONDS = 120
_ASKS, _LEDGERS, _ACCOUNT = "asks", "ledgers", "account"


class Account(Struct):
    url: str
    user: str
    token: str
    spare: str = ""  # the token that a command last came with, which may be another user's
    refused: list[str] = []  # tokens that the portal would not take as this user's
    problem: str = ""

    def tokens(self) -> list[str]:
        """Those worth trying. A later `roost login` to the same portal mends a revoked one."""
        url, stored = login.load() or ("", "")
        known = dict.fromkeys([self.token, self.spare, *([stored] if url == self.url else [])])
        return [token for token in known if token and token not in self.refused]


class Unwritten(Struct, array_like=True):
    """Events that are on their way into a log."""

    log: bytes
    mark: int
    events: list[str]


class Undelivered(Struct, array_like=True):
    """A result that is missing from the folder, though its job's end is in the log."""

    result: Result
    ended: float  # by the portal's clock
    why: str


class Follow(Struct):
    """Paths are absolute, and in bytes because a name may be no text."""

    cursor: Cursor
    directory: bytes
    receipt: bytes
    ledger: str  # the name of its list of what has been delivered
    name: str
    logs: list[str] = []  # the first few, from the directory
    running: dict[int, tuple[int, bool]] = {}  # see roost.userlog.wording
    workflow_runs: bool = False  # its own log tells of a start, and not yet of the end
    unwritten: list[Unwritten] = []  # the cursor is past them already
    problem: str = ""  # why it is stuck, parked or given up
    remark: str = ""  # about the last file that is not where the description says
    undelivered: list[Undelivered] = []

    def move_to(self, directory: bytes) -> None:
        """For a folder that has been moved or copied with its logs."""
        before = os.path.join(self.directory, b"")
        for each in self.unwritten:
            if each.log.startswith(before):
                each.log = os.path.join(directory, each.log.removeprefix(before))
        self.directory, self.problem = directory, ""


def key_of(batch: int, created: datetime) -> str:
    """A batch's number alone may come again, after a restore or on a new portal."""
    return f"{batch}-{round(created.timestamp() * 1e6)}"


def batch_of(key: str) -> int:
    return int(key.partition("-")[0])


def problem_in(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    place = f' "{os.fsdecode(error.filename)}"' if error.filename else " in its folder"
    return f"Cannot write{place}: {error.strerror}.".encode(errors="replace").decode()


def all_in(home: Path) -> list["Shelf"]:
    folders = (home / name for name in places.names(home))
    return [Shelf(folder) for folder in folders if (folder / _ACCOUNT).exists()]


def made_for(home: Path, account: Account) -> "Shelf":
    shelf = Shelf(home / hashlib.sha256(f"{account.url} {account.user}".encode()).hexdigest()[:16])
    for folder in (home.parent, home):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in (ACTIVE, PARKED, ENDED, _ASKS, _LEDGERS):
        (shelf.folder / name).mkdir(parents=True, exist_ok=True)
    return shelf


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.asks = folder / _ASKS  # a file here wakes the follower, which removes it when done
        self.ledgers = folder / _LEDGERS

    def locked(self) -> AbstractContextManager[int]:
        return locks.holding(self.folder / places.LOCK, _LOCK_SECONDS)

    def account(self) -> Account | None:
        return _load(self.folder / _ACCOUNT, Account)

    def save_account(self, account: Account) -> None:
        _save(self.folder / _ACCOUNT, account)

    def sign_in(self, account: Account) -> None:
        """With a token that the portal has just taken."""
        with self.locked():
            if (known := self.account()) is None or known.token != account.token or known.problem:
                self.save_account(account)

    def sign_out_if_idle(self) -> None:
        """No token stays on the disk for longer than it is needed."""
        with suppress(FileNotFoundError), self.locked():
            account = self.account()
            if account and account.token and not self.has_any() and not self.keys(PARKED):
                self.save_account(Account(account.url, account.user, ""))

    def offer(self, token: str) -> None:
        account = self.account()
        if account and token not in (account.token, account.spare, *account.refused):
            with self.locked():
                self.save_account(replace(self.account() or account, spare=token))

    def keys(self, place: str = ACTIVE) -> list[str]:
        return sorted(places.names(self.folder / place), key=batch_of)

    def has_any(self) -> bool:
        with suppress(FileNotFoundError), os.scandir(self.folder / ACTIVE) as entries:
            return any("." not in entry.name for entry in entries)
        return False

    def place_of(self, key: str) -> str | None:
        return next(
            (at for at in (ACTIVE, PARKED, ENDED) if (self.folder / at / key).exists()), None
        )

    def load(self, key: str, place: str = ACTIVE) -> Follow | None:
        return _load(self.folder / place / key, Follow)

    def save(self, key: str, follow: Follow, place: str = ACTIVE) -> None:
        _save(self.folder / place / key, follow)

    def move(self, key: str, source: str, target: str, problem: str = "") -> None:
        with self.locked():
            if follow := self.load(key, source):
                if follow.problem != problem:
                    follow.problem = problem
                    self.save(key, follow, source)
                _replace(self.folder / source / key, self.folder / target / key)

    def forget(self, key: str, place: str) -> None:
        (self.folder / place / key).unlink(missing_ok=True)

    def drop_if_unreadable(self, key: str) -> None:
        with self.locked():
            if self.load(key) is None:
                self.forget(key, ACTIVE)

    def ledger(self, follow: Follow) -> Path:
        return self.ledgers / follow.ledger

    def ask(self, keys: list[str]) -> Path:
        """The file is gone once the follower has caught up with these, or has failed to."""
        path = self.asks / os.urandom(8).hex()
        path.with_suffix(".new").write_text(" ".join(keys))
        _replace(path.with_suffix(".new"), path)
        return path

    def nudge(self) -> None:
        """Tells the follower of new work, in no hurry."""
        (self.asks / NUDGE).touch()

    def unpark(self) -> None:
        """Goes on where a missing folder is back, as a share may be. Gives others up in time."""
        for key in self.keys(PARKED):
            with suppress(FileNotFoundError):
                age = time.time() - (self.folder / PARKED / key).stat().st_mtime
                if (follow := self.load(key, PARKED)) and os.path.isdir(follow.directory):
                    self.move(key, PARKED, ACTIVE)
                elif follow and age > PARKED_SECONDS:
                    self.move(key, PARKED, ENDED, follow.problem)

    def has_work(self) -> bool:
        self.unpark()
        account = self.account()
        return bool(account and account.tokens() and self.has_any())


def _load(path: Path, shape: type[T]) -> T | None:
    try:
        return msgspec.msgpack.decode(_patiently(path.read_bytes), type=shape)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _save(path: Path, content: object) -> None:
    draft = path.with_suffix(".new")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | locks.BINARY, 0o600)
    with open(descriptor, "wb") as file:
        file.write(msgspec.msgpack.encode(content))
        file.flush()
        os.fsync(descriptor)
    _replace(draft, path)


def _replace(source: Path, target: Path) -> None:
    _patiently(lambda: os.replace(source, target))


def _patiently(action: Callable[[], T]) -> T:
    """Windows refuses to replace a file while another process reads it, and the reverse."""
    for _ in range(100):
        with suppress(PermissionError):
            return action()
        time.sleep(0.01)
    return action()
