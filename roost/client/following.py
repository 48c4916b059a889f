"""`Client.following`: the batches whose outputs and user logs appear in their folders."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from roost import follower
from roost.feed_records import FollowedBatch
from roost.follower import places, shelf, undelivered
from roost.follower.places import ACTIVE, ENDED, PARKED
from roost.follower.shelf import Account, Follow, Shelf

from .calls.base import Id, batch_of
from .errors import RoostError

if TYPE_CHECKING:
    from .connection import Connection

_LOOK_SECONDS, _RESTART_SECONDS = 0.01, 2.0


class FollowingClient:
    """Only `add` needs the portal to answer."""

    def __init__(
        self, connect: Callable[[], "Connection"], address: Callable[[], tuple[str, str]]
    ) -> None:
        self._connect, self._address = connect, address

    def add(self, batch: Id, directory: str | os.PathLike[str] | None = None) -> FollowedBatch:
        """Follows a batch into `directory`: by default where it was submitted, or else here.

        It returns once the log has the submit events. A log that has some already is continued.
        """
        from roost.follower import adding

        with _naming_disk_faults():
            found, key = adding.add(self._connect(), batch_of(batch), directory)
            return next(_rows(found, True, key))

    def list(self, *, all: bool = False) -> Sequence[FollowedBatch]:
        """What this account follows or lacks a result of, on any portal. `all` adds the rest."""
        with _naming_disk_faults():
            return [row for each in shelf.all_in(places.home()) for row in _rows(each, all)]

    def stop(self, *batches: Id) -> int:
        """Stops following these, or all, and returns how many. Their jobs go on."""
        stopped = 0
        with _naming_disk_faults():
            for each in self._shelves() if batches else shelf.all_in(places.home()):
                for place in (ENDED, PARKED, ACTIVE):
                    for key in _chosen(each.keys(place), batches):
                        if place == ENDED and not _lacks_results(each, key, ENDED):
                            continue
                        each.move(key, place, ENDED, shelf.STOPPED)
                        stopped += 1
                each.sign_out_if_idle()
        return stopped

    def catch_up(self, *batches: Id, timeout: float | None = None) -> bool:
        """Waits until all that has happened so far to these batches, or to all, is on disk.

        False if that takes over `timeout` seconds, or cannot be done now: `list` says why.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        with _naming_disk_faults():
            done = [self._catch_up(each, batches, deadline) for each in self._shelves()]
        return False not in done

    def _catch_up(self, found: Shelf, batches: Sequence[Id], deadline: float) -> bool:
        found.unpark()
        if keys := _chosen(found.keys(), batches):
            found.offer(self._address()[1])
            if not _is_answered(found, keys, deadline):
                return False
        left = set(keys).intersection(found.keys())
        if left and (account := found.account()) and account.problem:
            return False
        # Each poll of condor_q comes here, and must not read all that was ever followed.
        ended = _chosen(found.keys(ENDED), batches) if batches else set(keys) - left
        if any(_lacks_results(found, key, ACTIVE) for key in left) or any(
            _lacks_results(found, key, ENDED) for key in ended
        ):
            return False
        is_parked = bool(batches and _chosen(found.keys(PARKED), batches))
        return not (is_parked or any((each := found.load(key)) and each.problem for key in left))

    def _shelves(self) -> Iterator[Shelf]:
        """Those of this client's portal."""
        for each in shelf.all_in(places.home()):
            account = each.account()
            if account and urlsplit(account.url).netloc == urlsplit(self._address()[0]).netloc:
                yield each


def _is_answered(found: Shelf, keys: list[str], deadline: float) -> bool:
    ask, restart_at = found.ask(keys), 0.0
    try:
        while ask.exists():
            if (now := time.monotonic()) >= restart_at:
                if not found.has_work():
                    break
                follower.resume()
                restart_at = now + _RESTART_SECONDS
            if now >= deadline:
                return False
            time.sleep(_LOOK_SECONDS)
        return True
    finally:
        ask.unlink(missing_ok=True)


def _lacks_results(found: Shelf, key: str, place: str) -> bool:
    follow = found.load(key, place)
    return bool(follow and undelivered.owed(follow))


def _chosen(keys: list[str], batches: Sequence[Id]) -> list[str]:
    numbers = set(map(batch_of, batches))
    return [key for key in keys if not numbers or shelf.batch_of(key) in numbers]


def _rows(found: Shelf, ended: bool, only: str = "") -> Iterator[FollowedBatch]:
    account = found.account()
    for place in (ACTIVE, PARKED, ENDED):
        for key in [only] if only else found.keys(place):
            follow = found.load(key, place)
            if account and follow and (ended or place != ENDED or undelivered.owed(follow)):
                yield _row(account, follow, place)


def _row(account: Account, follow: Follow, place: str) -> FollowedBatch:
    problem = follow.problem or (account.problem if place == ACTIVE else "")
    directory = Path(os.fsdecode(follow.directory))
    going = "waiting" if problem else "following"
    lacking = undelivered.account(follow.cursor.batch, undelivered.owed(follow))
    problem = " ".join(filter(None, [problem, lacking]))
    over = "stopped" if problem else "done"
    return FollowedBatch(
        batch=follow.cursor.batch,
        name=follow.name,
        state=over if place == ENDED else going,
        portal=account.url,
        directory=str(directory),
        logs=[os.path.normpath(directory / log) for log in follow.logs],
        problem=problem,
        remark=follow.remark,
    )


@contextmanager
def _naming_disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RoostError(shelf.problem_in(error), "cannot_write") from error
