"""The follower's work for one shelf: ask the feed, deliver outputs, write logs, and ask again."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from roost.client.connection import Connection
from roost.client.errors import RoostError
from roost.feed_records import MAX_BATCHES, Cursor, Feed, FeedRequest, News
from roost.transfer import Blobs

from . import logbook, places, undelivered
from .delivery import Delivery
from .ledgers import Writers
from .places import ACTIVE, ENDED, PARKED
from .shelf import NUDGE, Account, Follow, Shelf, batch_of, problem_in

log = logging.getLogger(__name__)
# It asks ten times in as long as there has been no news, within these bounds.
_QUICKEST_SECONDS, _SLOWEST_SECONDS, _SLOWEST_IF_DOWN_SECONDS = 0.1, 3.0, 15.0
_RETRY_SECONDS, _LOOK_SECONDS = 10.0, 0.025
_ANSWER_SECONDS, _DOWNLOAD_PATIENCE_SECONDS = 60.0, 2.0


class Rounds:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._portal: Connection | None = None
        self._token = ""
        self._cursors: dict[str, Cursor] = {}  # in the order of their turns
        self._deliveries: dict[str, Delivery] = {}
        self._writers = Writers(shelf.ledgers)
        self._retry_at: dict[str, float] = {}
        self._lap: set[str] = set()  # those not yet caught up with since the last rest
        self._asks: dict[Path, set[str]] = {}  # each with the batches that it still waits for
        self._news_at = self._unparked_at = time.monotonic()
        self._is_down = False
        self._answer_seconds = 0.0

    def run(self) -> None:
        while (account := self._shelf.account()) and account.tokens() and self._shelf.has_any():
            try:
                more = self.round(account)
            except Exception as error:
                log.exception("Following batches of %s failed.", account.url)
                more, self._is_down = False, True
                with suppress(OSError):
                    self._note(account, f"The follower failed: {error}")
                self._give_up_asks()
                time.sleep(1)
            if not more:
                self._rest()
        self._give_up_asks()
        self._disconnect()
        self._shelf.sign_out_if_idle()
        if not self._shelf.has_any() and not self._shelf.keys(PARKED):
            self._writers.prune()

    def round(self, account: Account) -> bool:
        """Returns whether to go on at once."""
        self._take_stock()
        turn: dict[int, str] = {}  # a batch of that number from an earlier portal waits its turn
        for key, cursor in self._cursors.items():
            if key not in self._retry_at and len(turn) < MAX_BATCHES:
                turn.setdefault(cursor.batch, key)
        try:
            feed = self._ask_feed(account, [self._cursors[key] for key in turn.values()])
        except RoostError as error:
            return self._note_failure(error)
        self._note(account, "")
        served = list(turn)
        if feed.more and feed.news:
            del served[served.index(feed.news[-1].cursor.batch) + 1 :]
        for batch in served:
            self._cursors[turn[batch]] = self._cursors.pop(turn[batch])
        for batch in feed.gone:
            self._shelf.move(turn[batch], ACTIVE, ENDED, "The portal no longer has this batch.")
        behind = {each.cursor.batch for each in feed.news if self._take(turn, each, account.url)}
        self._tick_off({turn[batch] for batch in {*served, *feed.gone} - behind})
        self._lap |= {turn[batch] for batch in behind}
        return bool(self._lap or self._asks)

    def _take_stock(self) -> None:
        """Asks come first, so that each is answered from a feed that is newer than it."""
        now = time.monotonic()
        asks = [self._shelf.asks / name for name in places.names(self._shelf.asks)]
        new = [ask for ask in asks if ask not in self._asks]
        for ask in new:
            with suppress(FileNotFoundError):
                self._asks[ask] = set(ask.read_text().split())
            self._news_at = now
        if new or now - self._unparked_at > _RETRY_SECONDS:
            self._unparked_at = now
            self._shelf.unpark()
        asked = {key for ask in new for key in self._asks.get(ask, ())}
        self._retry_at = {k: at for k, at in self._retry_at.items() if at > now and k not in asked}
        keys = set(self._shelf.keys())
        for key in self._cursors.keys() - keys:
            del self._cursors[key]
            self._deliveries.pop(key, None)
        for key in sorted(keys - self._cursors.keys() - self._retry_at.keys(), key=batch_of):
            with self._noting_faults(key):
                if follow := logbook.current(self._shelf, key):
                    self._cursors[key] = follow.cursor
                else:
                    self._shelf.drop_if_unreadable(key)
        due = self._cursors.keys() - self._retry_at.keys()
        self._lap = self._lap & due or due
        for waiting in self._asks.values():
            waiting &= due

    def _ask_feed(self, account: Account, cursors: list[Cursor]) -> Feed:
        token = account.tokens()[0]
        if self._portal is None or token != self._token:
            self._disconnect()
            self._portal, self._token = Connection(account.url, token), token
        started = time.monotonic()
        feed = self._portal.query("feed/", FeedRequest(cursors), Feed, _ANSWER_SECONDS)
        self._answer_seconds = time.monotonic() - started
        if token != account.token and feed.user != account.user:
            raise RoostError(f"The token of {account.user} is no longer valid.", status=401)
        return feed

    def _take(self, turn: dict[int, str], news: News, url: str) -> bool:
        """Returns whether the batch has more to tell."""
        key, self._news_at = turn[news.cursor.batch], time.monotonic()
        with self._noting_faults(key):
            follow = logbook.current(self._shelf, key)
            if follow is None:
                return False
            if follow.cursor != self._cursors[key]:  # a submit has written its own events
                self._cursors[key] = follow.cursor
                return True
            delivery = self._delivery(key, follow)
            assert self._portal
            blobs = Blobs(self._portal.session, f"{url}/api/v1/blobs", _DOWNLOAD_PATIENCE_SECONDS)
            brought = delivery.bring(blobs, news, follow.undelivered)
            if brought.remark:
                log.info("%s", brought.remark)
            for missed in brought.missed:
                log.warning("%s", undelivered.sentence(news.cursor.batch, missed))
            if not logbook.record(self._shelf, key, url, follow.cursor, news, brought):
                return True
            self._cursors[key] = news.cursor
            if news.finished:
                delivery.close()
                self._shelf.move(key, ACTIVE, ENDED)
            return news.more
        return False

    def _delivery(self, key: str, follow: Follow) -> Delivery:
        known = self._deliveries.get(key)
        ledger = self._shelf.ledger(follow)
        if known is None or (known.root, known.ledger) != (os.fsdecode(follow.directory), ledger):
            self._deliveries[key] = Delivery(follow, ledger, self._writers)
        return self._deliveries[key]

    @contextmanager
    def _noting_faults(self, key: str) -> Iterator[None]:
        """One batch that is stuck holds up no other."""
        try:
            yield
        except (OSError, RoostError) as error:
            self._cursors.pop(key, None)
            self._deliveries.pop(key, None)
            follow, problem = self._shelf.load(key), problem_in(error)
            if follow and not os.path.isdir(follow.directory):
                self._shelf.move(key, ACTIVE, PARKED, "Its folder is gone.")
            elif follow:
                self._retry_at[key] = time.monotonic() + _RETRY_SECONDS
                if problem != follow.problem:
                    log.warning("Batch %d: %s", follow.cursor.batch, problem)
                    with suppress(OSError):  # the same disk may be full
                        self._shelf.move(key, ACTIVE, ACTIVE, problem)

    def _note_failure(self, error: RoostError) -> bool:
        """Returns whether another token is left to try."""
        self._disconnect()
        with self._shelf.locked():
            account = self._shelf.account()
            if account and error.status in (401, 403):
                account.refused.append(self._token)
                account.problem = f'{error} Run "roost login {account.url}" to go on.'
                self._shelf.save_account(account)
                log.warning("%s", account.problem)
                if account.tokens():
                    return True
        if account and error.status not in (401, 403):
            self._note(account, str(error))
        self._give_up_asks()
        return False

    def _note(self, known: Account, problem: str) -> None:
        self._is_down = bool(problem)
        if problem != known.problem:
            log.warning("%s", problem or f"The portal at {known.url} answers again.")
            with self._shelf.locked():
                if account := self._shelf.account():
                    self._shelf.save_account(replace(account, problem=problem))

    def _tick_off(self, keys: set[str]) -> None:
        self._lap -= keys
        for ask, waiting in list(self._asks.items()):
            waiting -= keys
            if not waiting:
                ask.unlink(missing_ok=True)
                del self._asks[ask]

    def _give_up_asks(self) -> None:
        self._tick_off(set().union(self._lap, *self._asks.values()))

    def _rest(self) -> None:
        now = time.monotonic()
        slowest = _SLOWEST_IF_DOWN_SECONDS if self._is_down else _SLOWEST_SECONDS
        # Thousands of batches make a request costly, and the portal has other users.
        earliest = now + min(slowest, 4 * self._answer_seconds)
        until = max(
            earliest, now + min(slowest, max(_QUICKEST_SECONDS, (now - self._news_at) / 10))
        )
        while (now := time.monotonic()) < until and self._shelf.has_any():
            asks = places.names(self._shelf.asks)
            if asks and (asks != [NUDGE] or now >= earliest):
                return
            time.sleep(_LOOK_SECONDS)

    def _disconnect(self) -> None:
        if self._portal:
            self._portal.session.close()
        self._portal = None
