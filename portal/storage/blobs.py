"""Blobs by hash, and who holds them. Small ones are rows; large ones are in the store."""

import errno
import hashlib
import io
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

from portal import db
from portal.refusals import Refusal
from portal.storage import bulk, clock, locks
from portal.storage.models import Blob, Damage
from portal.storage.store import Unavailable, store
from roost.protocol import MAX_INLINE_BYTES

log = logging.getLogger(__name__)

MAX_ROW_BYTES = MAX_INLINE_BYTES
READ_BYTES = 256 * 2**10
EMPTY = hashlib.sha256().hexdigest()
MISSING, WRONG_SIZE, CORRUPT, UNREADABLE = "missing", "of the wrong size", "corrupt", "unreadable"

_BLOBS = "storage_blob (sha256, size, data)"
_HOLDINGS = "storage_holding (holder, blob_id, wanted)"
_MEND_ROW = (
    "(sha256) DO UPDATE SET data = excluded.data, size = excluded.size"
    " WHERE storage_blob.data <> excluded.data OR storage_blob.size <> excluded.size"
)


class Damaged(Refusal):
    def __init__(self, sha256: str, problem: str, name: str = "", job: str = "") -> None:
        which = (f'"{name}"' if name else sha256) + (job and f" of job {job}")
        super().__init__(
            f"The portal's copy of {which} is {problem}. Uploading the same file again mends it, "
            "and so does an admin's backup. For a result, run its job again.",
            code="damaged",
            status=500,
            extra={"sha256": sha256},
        )
        self.sha256, self.problem = sha256, problem


class Gone(Refusal):
    def __init__(self) -> None:
        super().__init__("This file has just been deleted.", code="not_found", status=404)


def user_holder(user_id: int) -> str:
    return f"user:{user_id}"


def put_rows(contents: Iterable[bytes]) -> list[str]:
    """Stores small blobs in the caller's transaction, and returns their hashes in order."""
    hashed = [(hashlib.sha256(content).hexdigest(), content) for content in contents]
    record(dict(hashed), {})
    return [sha256 for sha256, _ in hashed]


def record(rows: Mapping[str, bytes], stored: Mapping[str, int]) -> None:
    """Names hashed contents, and the sizes of what the store has made durable."""
    values: list[tuple[str, int, bytes | None]] = [
        *((sha256, len(content), content) for sha256, content in rows.items()),
        *((sha256, size, None) for sha256, size in stored.items()),
    ]
    locks.referring()
    # Rows in one order cannot deadlock two transactions on PostgreSQL.
    bulk.insert(_BLOBS, sorted(values, key=lambda row: row[0]), _MEND_ROW)


def mended(sha256s: Iterable[str]) -> None:
    """Their bytes have just been stored afresh."""
    bulk.change_in("DELETE FROM storage_damage WHERE blob_id IN", sorted(sha256s))


def grant(holder: str, sha256s: Iterable[str]) -> None:
    """Lets a holder read these blobs and name them. Runs in the caller's transaction."""
    locks.referring(holder)
    now = clock.now()
    rows = [(holder, sha256, now) for sha256 in sorted(set(sha256s))]
    bulk.insert(_HOLDINGS, rows, "(holder, blob_id) DO UPDATE SET wanted = excluded.wanted")


def grant_results(holder: str, sha256s: Iterable[str]) -> None:
    """As `grant`, for blobs that the same transaction names: they last as long as that does."""
    locks.referring()
    bulk.insert(_HOLDINGS, [(holder, sha256, None) for sha256 in sorted(set(sha256s))])


def held_sizes(holder: str, sha256s: Iterable[str]) -> dict[str, int]:
    """In a transaction, the answer stays true until its end."""
    query = (
        "SELECT sha256, size FROM storage_holding JOIN storage_blob ON sha256 = blob_id "
        "WHERE holder = %s AND blob_id IN"
    )
    locks.referring()
    return dict(bulk.select_in(query, list(set(sha256s)), holder))


def reserve(holder: str, sha256s: Iterable[str]) -> dict[str, int]:
    """The sizes of those that the holder need not send. They are kept as if just uploaded."""
    if not (held := held_sizes(holder, sha256s)):
        return {}
    renew = f"UPDATE storage_holding SET wanted = {clock.SQL} WHERE holder = %s AND blob_id IN"
    with db.write():
        locks.referring(holder)
        if bulk.change_in(renew, sorted(held), holder) < len(held):
            held = held_sizes(holder, held)
    damaged = damage_of(held)
    return {sha256: size for sha256, size in held.items() if sha256 not in damaged}


def sizes(sha256s: Iterable[str]) -> dict[str, int]:
    """Whoever holds them: only for a caller that has checked the right to read."""
    query = "SELECT sha256, size FROM storage_blob WHERE sha256 IN"
    return dict(bulk.select_in(query, list(set(sha256s))))


def damage_of(sha256s: Iterable[str]) -> dict[str, str]:
    """The problem of each that is known to have one."""
    query = "SELECT blob_id, problem FROM storage_damage WHERE blob_id IN"
    return dict(bulk.select_in(query, list(set(sha256s))))


def found_damaged(sha256: str, problem: str) -> Refusal:
    """Records the damage, and returns what to raise."""
    with db.write():
        locks.referring()
        if not Blob.objects.filter(pk=sha256).exists():
            return Gone()
        if Damage.objects.update_or_create(blob_id=sha256, defaults={"problem": problem})[1]:
            facts = {"event": "damaged", "sha256": sha256}
            log.warning("The stored blob %s is %s.", sha256, problem, extra=facts)
    return Damaged(sha256, problem)


def row_contents(sha256s: Iterable[str]) -> dict[str, bytes]:
    """Those of the blobs that are rows, and sound. Reading another says what is wrong with it."""
    query = "SELECT sha256, data FROM storage_blob WHERE data IS NOT NULL AND sha256 IN"
    rows = bulk.select_in(query, list(set(sha256s)))
    return {key: bytes(data) for key, data in rows if hashlib.sha256(data).hexdigest() == key}


@contextmanager
def noting_read_errors(sha256: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise found_damaged(sha256, MISSING) from None
    except OSError as error:
        if error.errno == errno.EIO:
            raise found_damaged(sha256, UNREADABLE) from None
        raise Unavailable(error.strerror or "an error of the disk") from error


def open_unchecked(sha256: str) -> tuple[BinaryIO, int]:
    """As `open_blob`, also for one that is known to be damaged."""
    return _open(sha256, even_if_damaged=True)


def open_blob(sha256: str) -> tuple[BinaryIO, int]:
    """A seekable reader, and the blob's size. Only `chunks` compares the hash."""
    return _open(sha256, even_if_damaged=False)


def _open(sha256: str, even_if_damaged: bool) -> tuple[BinaryIO, int]:
    if sha256 == EMPTY:
        return io.BytesIO(), 0
    query = (
        "SELECT size, data, problem FROM storage_blob"
        " LEFT JOIN storage_damage ON blob_id = sha256 WHERE sha256 IN"
    )
    for size, data, problem in bulk.select_in(query, [sha256]):
        if data is not None and hashlib.sha256(data).hexdigest() == sha256:
            return io.BytesIO(data), size
        if data is not None:
            raise found_damaged(sha256, CORRUPT)
        if problem not in (None, MISSING) and not even_if_damaged:  # a missing one may be back
            raise Damaged(sha256, problem)
        with noting_read_errors(sha256):
            return store().open(sha256), size
    raise Gone


def check_present(sha256: str) -> None:
    """For a download, which can no longer say what is wrong once it has begun."""
    file, size = open_blob(sha256)
    with file:
        if file.seek(0, io.SEEK_END) != size:
            raise found_damaged(sha256, WRONG_SIZE)


def chunks(sha256: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """The bytes from `start` up to, but not including, `end`.

    Of a whole blob, the last chunk comes only if the hash is right.
    """
    file, size = open_blob(sha256)
    with file:
        file.seek(start)
        left = (size if end is None else min(end, size)) - start
        digest = hashlib.sha256() if left == size else None
        while left > 0:
            with noting_read_errors(sha256):
                chunk = file.read(min(left, READ_BYTES))
            if not chunk:
                raise found_damaged(sha256, WRONG_SIZE)
            left -= len(chunk)
            if digest:
                digest.update(chunk)
                if not left and digest.hexdigest() != sha256:
                    raise found_damaged(sha256, CORRUPT)
            yield chunk


def read(sha256: str, limit: int | None = None, offset: int = 0) -> bytes:
    return b"".join(chunks(sha256, offset, None if limit is None else offset + limit))
