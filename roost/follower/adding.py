"""Begins to follow a batch, in the process of the command that asks for it."""

import os
import time
from functools import partial

from roost.client import receipts
from roost.client.connection import Connection, persist
from roost.client.errors import RoostError
from roost.feed_records import Cursor, Feed, FeedRequest
from roost.records import BatchDetail

from . import logbook, places, resume, shelf
from .places import ACTIVE
from .shelf import Account, Follow, Shelf

_PATIENCE_SECONDS = 30


def add(
    portal: Connection, batch: int, directory: str | os.PathLike[str] | None
) -> tuple[Shelf, str]:
    """Returns where it is kept."""
    ask = partial(portal.get, f"batches/{batch}/", BatchDetail)
    detail = persist(ask, _PATIENCE_SECONDS)
    first = _submit_events(portal, Cursor(batch, detail.created))
    if first.gone:
        raise RoostError(f"Only {detail.owner} may follow batch {batch}.", "not_yours")
    token = str(portal.session.headers["Authorization"]).removeprefix("Bearer ")
    account = Account(portal.url, first.user, token)
    own = shelf.made_for(places.home(), account)
    key = shelf.key_of(batch, detail.created)
    _shelve(own, key, _fresh(portal, detail, directory), is_chosen=directory is not None)
    own.sign_in(account)
    try:
        _log_submit(portal, own, key, first)
    finally:
        own.nudge()
        resume()
    return own, key


def _fresh(
    portal: Connection, detail: BatchDetail, directory: str | os.PathLike[str] | None
) -> Follow:
    place = receipts.place(portal.url, detail.batch, detail.created)
    if (receipt := receipts.load(place)) is None:
        receipts.save(place, receipt := receipts.Receipt(time.time() - detail.age_seconds))
    return Follow(
        cursor=Cursor(detail.batch, detail.created),
        directory=os.path.realpath(os.fsencode(directory or receipt.directory or ".")),
        receipt=os.fsencode(place),
        ledger=os.urandom(8).hex(),
        name=detail.name,
    )


def _shelve(own: Shelf, key: str, follow: Follow, is_chosen: bool) -> None:
    """An earlier following is taken over, also from under another address of the portal."""
    holder = next((each for each in shelf.all_in(own.folder.parent) if each.place_of(key)), own)
    with holder.locked():
        place = holder.place_of(key)
        if place and (earlier := holder.load(key, place)):
            follow.directory = follow.directory if is_chosen else earlier.directory
            if (
                place == ACTIVE
                and holder.folder == own.folder
                and earlier.directory == follow.directory
            ):
                return
            root = os.fsdecode(follow.directory)
            if any(os.path.exists(os.path.join(root, log)) for log in earlier.logs):
                earlier.move_to(follow.directory)
                follow = earlier
        if is_chosen and not os.path.lexists(follow.directory):
            os.makedirs(follow.directory, exist_ok=True)
        if not os.path.isdir(follow.directory):
            message = f'There is no folder "{os.fsdecode(follow.directory)}". Name another.'
            raise RoostError(message, "cannot_write")
        own.save(key, follow)
        if place and (holder.folder, place) != (own.folder, ACTIVE):
            holder.forget(key, place)


def _log_submit(portal: Connection, own: Shelf, key: str, first: Feed) -> None:
    """A follower that is running may do part of this: whoever comes first."""
    while follow := logbook.current(own, key):
        feed = first if follow.cursor.offset == 0 else _submit_events(portal, follow.cursor)
        if feed.gone:
            return
        (news,) = feed.news
        is_recorded = logbook.record(own, key, portal.url, follow.cursor, news)
        if not news.more and (is_recorded or not news.events):
            return


def _submit_events(portal: Connection, cursor: Cursor) -> Feed:
    asked = FeedRequest([cursor], "submitted")
    return persist(partial(portal.post, "feed/", asked, Feed), _PATIENCE_SECONDS)
