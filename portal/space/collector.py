"""Deletes what nothing needs: folders first, then holdings, then blobs, then their files.

Each kind of work is a generator that yields after a bounded chunk, and can be left at any yield.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from django.db.models import QuerySet

from portal import housekeeping
from portal.storage import clock, locks, usage
from portal.storage.models import Blob, Folder, Holding, Transit
from portal.storage.store import Unavailable, store

from . import deleting, leftovers, machine_holdings, references
from .models import Bookmark, Deletion

ROUND_SECONDS = 3.0
ARRIVAL_SECONDS = 2 * clock.DAY  # for the largest file to go into the store
Work = Callable[[], Iterator[None]]


def collect(seconds: float = ROUND_SECONDS) -> None:
    """One round. A walk that is cut short goes on from there in the next."""
    _run(
        seconds,
        *(_count, leftovers.uploads_and_pieces, leftovers.scratch_files, leftovers.old_rows),
        *(_folders, _holdings, machine_holdings.drop_settled, _blobs, _stale_arrivals, _files),
    )


def finish_deletions(seconds: float = ROUND_SECONDS) -> None:
    """Frees a deleted batch's space without waiting for the walks."""
    if Deletion.objects.filter(purged=False).exists():
        _run(seconds, deleting.purge, _files)
    if Transit.objects.filter(leaving=True).exists():
        _run(seconds, _files)


def _run(seconds: float, *works: Work) -> None:
    """They take turns, so that none starves another."""
    deadline = time.monotonic() + seconds
    with locks.if_free(locks.COLLECTOR) as free:
        turns = deque(work() for work in works if free)
        first_turns = len(turns)
        while turns and not housekeeping.stopping.is_set():
            if (first_turns := first_turns - 1) < 0 and time.monotonic() >= deadline:
                return
            with suppress(StopIteration, locks.GaveWay, Unavailable):
                next(work := turns.popleft())
                turns.append(work)


def _walk(rows: QuerySet[Any], *columns: str) -> Iterator[list[tuple[Any, ...]]]:
    """To the table's end, from the bookmark. A row starts with its key.

    The bookmark moves first: what a round leaves undone is met again on the next walk.
    """
    walk = rows.model.__name__
    bookmark = Bookmark.objects.filter(walk=walk)
    after = bookmark.values_list("after", flat=True).first()
    while True:
        rest = rows if after is None else rows.filter(pk__gt=after)
        some = list(rest.order_by("pk").values_list("pk", *columns)[: references.CHUNK])
        if len(some) < references.CHUNK:
            if after is not None:
                bookmark.delete()
            yield some
            return
        Bookmark(walk=walk, after=(after := some[-1][0])).save()
        yield some


def _count() -> Iterator[None]:
    while usage.count_some():
        yield


def _folders() -> Iterator[None]:
    for some in _walk(Folder.objects.all()):
        for owner, sha256s in references.drop_folders([key for (key,) in some]):
            references.drop_holdings(owner, sha256s)
            references.drop_blobs(sha256s)
            yield
        yield


def _holdings() -> Iterator[None]:
    for some in _walk(Holding.objects.all(), "holder", "blob"):
        by_user = defaultdict(list)
        for _, holder, sha256 in some:
            if holder.startswith("user:"):
                by_user[int(holder.removeprefix("user:"))].append(sha256)
        for user, sha256s in by_user.items():
            references.drop_holdings(user, sha256s)
        yield


def _blobs() -> Iterator[None]:
    for some in _walk(Blob.objects.all()):
        references.drop_blobs([sha256 for (sha256,) in some])
        yield


def _stale_arrivals() -> Iterator[None]:
    """A process died, or the store failed, between announcing a file and recording it."""
    before = clock.now() - ARRIVAL_SECONDS
    stale = Transit.objects.filter(leaving=False, since__lt=before)
    for key, sha256 in list(stale.values_list("pk", "sha256")[: references.CHUNK]):
        others = Transit.objects.filter(sha256=sha256).exclude(pk=key)
        if not others.exists():
            store().tidy(sha256)
        with locks.excluding_referrers():
            if others.exists() or Blob.objects.filter(pk=sha256).exists():
                stale.filter(pk=key).delete()
            else:
                stale.filter(pk=key).update(leaving=True, token="")
        yield


def _files() -> Iterator[None]:
    while some := list(Transit.objects.filter(leaving=True)[:100]):
        deleted, deadline = [], time.monotonic() + 1
        for leaving in some:
            store().delete(leaving.sha256)
            deleted.append(leaving.pk)
            if time.monotonic() > deadline:
                break
        Transit.objects.filter(pk__in=deleted).delete()
        yield
