"""Takes in many files at a time: hashed as they are read, synced together, then recorded."""

import hashlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from portal.refusals import Refusal
from portal.space import quotas
from portal.storage import blobs, bulk, transit
from portal.storage.store import incoming, reporting_full_disk, store
from roost.blob_protocol import (
    MAX_JSON_BYTES,
    MAX_PACK_BYTES,
    MAX_PACK_FILES,
    PACK_PREFIX_BYTES,
    Offer,
    PackIndex,
)


class Intake:
    def __init__(self, holder: str) -> None:
        self._holder = holder
        self._rows: dict[str, bytes] = {}
        self._files: dict[str, Path] = {}
        self._sizes: dict[str, int] = {}
        self._fingerprints: dict[str, str] = {}
        self._scratch: list[Path] = []
        self._row_bytes = 0

    def add(self, offer: Offer, source: IO[bytes]) -> str:
        """Reads the offered file from `source`, checks it against its hash, and returns that."""
        sha256 = self.add_unnamed(source, offer.size)
        check_hash(offer.name, offer.sha256, sha256)
        if offer.fingerprint is not None:
            self._fingerprints[fingerprint_key(offer.fingerprint)] = sha256
        return sha256

    def add_unnamed(self, source: IO[bytes], size: int) -> str:
        """Raises EOFError if `source` has fewer than `size` bytes."""
        if self._row_bytes > MAX_PACK_BYTES or len(self._rows) + len(self._files) > MAX_PACK_FILES:
            self.commit()
        if size > blobs.MAX_ROW_BYTES:
            return self._add_file(source, size)
        content = _read_exactly(source, size)
        sha256 = hashlib.sha256(content).hexdigest()
        self._rows[sha256] = content
        self._row_bytes += size
        return sha256

    def _add_file(self, source: IO[bytes], size: int) -> str:
        path = incoming() / f"{secrets.token_hex(16)}.scratch"
        self._scratch.append(path)
        digest = hashlib.sha256()
        with path.open("xb") as file:
            for start in range(0, size, blobs.READ_BYTES):
                chunk = _read_exactly(source, min(blobs.READ_BYTES, size - start))
                digest.update(chunk)
                file.write(chunk)
        sha256 = digest.hexdigest()
        self._files[sha256], self._sizes[sha256] = path, size
        return sha256

    def commit(self) -> None:
        arrival = transit.announce(self._files)
        store().adopt(self._files)
        with bulk.with_room(len(self._rows)), arrival.recording():
            blobs.record(self._rows, self._sizes)
            blobs.mended([*self._rows, *self._files])
            blobs.grant(self._holder, [*self._rows, *self._files])
            remember(self._holder, self._fingerprints)
        self.discard()

    def discard(self) -> None:
        for path in self._scratch:
            path.unlink(missing_ok=True)
        self._rows, self._files, self._sizes, self._fingerprints = {}, {}, {}, {}
        self._scratch, self._row_bytes = [], 0


@contextmanager
def taking_in(holder: str, name: str) -> Iterator[Intake]:
    """What was added is durable and held once the block ends. No scratch file outlives it."""
    intake = Intake(holder)
    try:
        with reporting_full_disk(name):
            yield intake
            intake.commit()
    finally:
        intake.discard()


def take_pack(holder: str, body: IO[bytes], length: int) -> list[str]:
    """Stores a pack: the index's length, the index, and then the files, end to end."""
    index_length = int.from_bytes(body.read(PACK_PREFIX_BYTES))
    if index_length > MAX_JSON_BYTES:
        raise _bad_pack(f"its index is larger than {MAX_JSON_BYTES:,} bytes")
    try:
        offers: list[Offer] = msgspec.json.decode(body.read(index_length), type=PackIndex)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _bad_pack(str(error)) from None
    if PACK_PREFIX_BYTES + index_length + sum(offer.size for offer in offers) != length:
        raise _bad_pack("the sizes in its index do not add up to its length")
    held = blobs.held_sizes(holder, (offer.sha256 for offer in offers if offer.sha256))
    quotas.check_upload(holder, sum(o.size for o in offers if o.sha256 not in held), "these files")
    with taking_in(holder, "these files") as intake:
        return [intake.add(offer, body) for offer in offers]


def check_hash(name: str, promised: str | None, actual: str) -> None:
    if promised is not None and promised != actual:
        raise Refusal(
            f'"{name}" arrived with the SHA-256 {actual}, not {promised}. It changed while it '
            "was being sent, or was damaged on the way. Upload it again.",
            code="wrong_hash",
            extra={"path": name},
        )


def fingerprint_key(fingerprint: str) -> str:
    return hashlib.sha256(fingerprint.encode()).hexdigest()


def remember(holder: str, sha256_by_key: Mapping[str, str]) -> None:
    bulk.insert(
        'storage_fingerprint (holder, "key", blob_id)',
        [(holder, key, sha256) for key, sha256 in sorted(sha256_by_key.items())],
        on_conflict='(holder, "key") DO UPDATE SET blob_id = excluded.blob_id',
    )


def recall(holder: str, fingerprints: Sequence[str]) -> list[str | None]:
    """The blob that the holder last sent under each fingerprint, if it still holds it."""
    keys = [fingerprint_key(fingerprint) for fingerprint in fingerprints]
    query = 'SELECT "key", blob_id FROM storage_fingerprint WHERE holder = %s AND "key" IN'
    known = dict(bulk.select_in(query, keys, holder))
    held = blobs.reserve(holder, known.values())
    return [known[key] if known.get(key) in held else None for key in keys]


def _read_exactly(source: IO[bytes], size: int) -> bytes:
    content = source.read(size)
    if len(content) != size:
        raise EOFError("it is shorter than its stated size")
    return content


def _bad_pack(reason: str) -> Refusal:
    return Refusal(f"The pack is malformed: {reason}.", code="invalid")
