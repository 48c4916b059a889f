"""Blobs by hash, and who holds them. Small ones are rows; large ones are in the store."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO

from portal.refusals import Refusal
from portal.storage import bulk
from portal.storage.store import store
from roost.protocol import MAX_INLINE_BYTES

MAX_ROW_BYTES = MAX_INLINE_BYTES
READ_BYTES = 256 * 2**10
EMPTY = hashlib.sha256().hexdigest()

_BLOBS = "storage_blob (sha256, size, data)"


class Damaged(Refusal):
    def __init__(self, sha256: str) -> None:
        super().__init__(
            f"The stored content {sha256} is missing or cut short. Tell the portal's admin.",
            code="damaged",
            status=500,
        )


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
    # Rows in one order cannot deadlock two transactions on PostgreSQL.
    bulk.insert(_BLOBS, sorted(values, key=lambda row: row[0]))


def grant(holder: str, sha256s: Iterable[str]) -> None:
    """Lets a holder read these blobs and name them. Runs in the caller's transaction."""
    now = bulk.now()
    bulk.insert(
        "storage_holding (holder, blob_id, held_at)",
        [(holder, sha256, now) for sha256 in sorted(set(sha256s))],
    )


def held_sizes(holder: str, sha256s: Iterable[str]) -> dict[str, int]:
    query = (
        "SELECT sha256, size FROM storage_holding JOIN storage_blob ON sha256 = blob_id "
        "WHERE holder = %s AND blob_id IN"
    )
    return dict(bulk.select_in(query, list(set(sha256s)), holder))


def sizes(sha256s: Iterable[str]) -> dict[str, int]:
    """Whoever holds them: only for a caller that has checked the right to read."""
    query = "SELECT sha256, size FROM storage_blob WHERE sha256 IN"
    return dict(bulk.select_in(query, list(set(sha256s))))


def row_contents(sha256s: Iterable[str]) -> dict[str, bytes]:
    """Those of the blobs that are rows."""
    query = "SELECT sha256, data FROM storage_blob WHERE data IS NOT NULL AND sha256 IN"
    return {sha256: bytes(data) for sha256, data in bulk.select_in(query, list(set(sha256s)))}


def open_blob(sha256: str) -> tuple[BinaryIO, int]:
    """A seekable reader, and the blob's size."""
    if sha256 == EMPTY:
        return io.BytesIO(), 0
    for size, data in bulk.select_in(
        "SELECT size, data FROM storage_blob WHERE sha256 IN", [sha256]
    ):
        try:
            return store().open(sha256) if data is None else io.BytesIO(data), size
        except FileNotFoundError:
            break
    raise Damaged(sha256)


def check_present(sha256: str) -> None:
    """For a download, which can no longer say what is wrong once it has begun."""
    file, size = open_blob(sha256)
    with file:
        if file.seek(0, io.SEEK_END) != size:
            raise Damaged(sha256)


def chunks(sha256: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """The bytes from `start` up to, but not including, `end`."""
    file, size = open_blob(sha256)
    with file:
        file.seek(start)
        left = (size if end is None else min(end, size)) - start
        while left > 0:
            chunk = file.read(min(left, READ_BYTES))
            if not chunk:
                raise Damaged(sha256)
            left -= len(chunk)
            yield chunk


def read(sha256: str, limit: int | None = None, offset: int = 0) -> bytes:
    return b"".join(chunks(sha256, offset, None if limit is None else offset + limit))
