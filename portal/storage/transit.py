"""Keeps a file from being put into the store and deleted from it at once.

Neither happens inside a transaction, since the store may be slow. So each side first commits a row
that the other respects. A row that a crash leaves tells the collector which file to look at.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from portal import db
from portal.refusals import Refusal
from portal.storage import bulk, clock, locks
from portal.storage.models import Transit, new_id


class Arrival:
    def __init__(self, token: str = "", count: int = 0) -> None:
        self._token, self._count = token, count

    @contextmanager
    def recording(self) -> Iterator[None]:
        """The transaction that names what the store has taken."""
        with db.write():
            locks.referring()
            if self._token and Transit.objects.filter(token=self._token).delete()[0] < self._count:
                raise _busy()  # it took so long that the collector gave it up
            yield


def announce(sha256s: Collection[str]) -> Arrival:
    """Call it before these blobs go into the store."""
    if not sha256s:
        return Arrival()
    token = new_id()
    with db.write():
        locks.referring()
        leaving = "SELECT 1 FROM storage_transit WHERE leaving AND sha256 IN"
        if list(bulk.select_in(leaving, list(sha256s))):
            raise _busy()
        now = clock.now()
        rows = [(token, sha256, False, now) for sha256 in sha256s]
        bulk.insert("storage_transit (token, sha256, leaving, since)", rows)
    return Arrival(token, len(rows))


def _busy() -> Refusal:
    message = "An earlier copy of this content is being deleted. Try again in a moment."
    return Refusal(message, code="busy", status=503)
