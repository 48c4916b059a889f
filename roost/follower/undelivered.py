"""Results that the follower had to leave out. They are told of until their owner has them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from roost.records import Result

from . import places, shelf
from .places import ACTIVE, ENDED, PARKED
from .shelf import Follow, Shelf, Undelivered

Key = tuple[int, int, str | None]
_NAMED = 20


def key_of(missed: Undelivered) -> Key:
    return missed.result.proc, missed.result.attempt, missed.result.destination


def name_of(batch: int, result: Result) -> str:
    return f'"{result.destination}" of job {batch}.{result.proc}'


def sentence(batch: int, missed: Undelivered) -> str:
    return f"{name_of(batch, missed.result)} was not delivered: {missed.why}."


def account(batch: int, missed: Sequence[Undelivered]) -> str:
    """Names the first few, and the way out."""
    if not missed:
        return ""
    told = [sentence(batch, each) for each in missed[:_NAMED]]
    told += [f"Nor were {len(missed) - _NAMED:,} more."] * (len(missed) > _NAMED)
    way_out = (
        f'Run the job again or have the file restored, and then run "roost follow {batch}".'
        f' To do without, run "roost follow --stop {batch}".'
    )
    return " ".join([*told, way_out])


def owed(follow: Follow) -> list[Undelivered]:
    return [] if follow.problem == shelf.STOPPED else follow.undelivered


def of_batch(batch: int, created: datetime) -> str:
    """Empty unless the batch is or was followed here, and lacks a result."""
    with suppress(OSError):
        for _, _, follow in _followings(shelf.key_of(batch, created)):
            return account(batch, owed(follow))
    return ""


def forget(batch: int, created: datetime, proc: int | None) -> None:
    """The results of this job, or of all, have been fetched."""
    key = shelf.key_of(batch, created)
    with suppress(OSError):
        for found, place, known in _followings(key):
            if known.undelivered:
                _forget(found, key, place, proc)


def _forget(found: Shelf, key: str, place: str, proc: int | None) -> None:
    with found.locked():
        if follow := found.load(key, place):
            kept = (each for each in follow.undelivered if proc not in (None, each.result.proc))
            follow.undelivered = list(kept)
            found.save(key, follow, place)


def _followings(key: str) -> Iterator[tuple[Shelf, str, Follow]]:
    for found in shelf.all_in(places.home()):
        for place in (ACTIVE, PARKED, ENDED):
            if follow := found.load(key, place):
                yield found, place, follow
