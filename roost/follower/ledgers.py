"""What the follower has put where, so that it tells its own files from a user's edits."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from roost.client.receipts import Stamp
from roost.records import Result

from .shelf import Undelivered

_CLOSED = ".closed"
# A batch that was submitted while another delivered may come to be followed a little later.
_KEPT_SECONDS = 3600


class Delivered(Struct, array_like=True):
    """A line of a batch's ledger: an attempt whose results are in place, but for `missed`."""

    proc: int
    attempt: int
    files: list[tuple[bytes, Result, Stamp]]
    batch: int = 0
    ended: float = 0  # by the portal's clock
    missed: list[Undelivered] = []


class Writer(NamedTuple):
    batch: int
    ended: float
    result: Result
    stamp: Stamp


def read(ledger: Path) -> Iterator[Delivered]:
    with suppress(FileNotFoundError), ledger.open("rb") as lines:
        for line in lines:
            with suppress(msgspec.DecodeError):  # cut short by a kill
                yield msgspec.json.decode(line, type=Delivered)


def close(ledger: Path) -> None:
    """It stays a while, for the batches that ran beside its own."""
    with suppress(FileNotFoundError):
        ledger.rename(ledger.with_name(os.urandom(8).hex() + _CLOSED))


class Writers:
    """The latest result at each path, of all batches. It is read only once two of them meet."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._latest: dict[bytes, Writer] | None = None

    def of(self, path: bytes) -> Writer | None:
        if self._latest is None:
            self._latest = {}
            for ledger in self._folder.iterdir():
                for delivered in read(ledger):
                    self.add(delivered)
        return self._latest.get(path)

    def add(self, delivered: Delivered) -> None:
        if self._latest is None:
            return
        for path, result, stamp in delivered.files:
            if path not in self._latest or self._latest[path].ended <= delivered.ended:
                self._latest[path] = Writer(delivered.batch, delivered.ended, result, stamp)

    def prune(self) -> None:
        """For when no batch is followed."""
        self._latest = None
        for ledger in self._folder.glob(f"*{_CLOSED}"):
            with suppress(OSError):
                if ledger.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    ledger.unlink()
