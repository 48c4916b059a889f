"""The messages that move file content, for users and machines alike."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from roost.protocol import Count, Sha256, Text

T = TypeVar("T")

MAX_PACKED_FILE_BYTES = 2**20
MAX_PACK_BYTES = 8 * 2**20
MAX_PACK_FILES = 2000
MAX_CHUNK_BYTES = 64 * 2**20
MAX_FILE_BYTES = 2**40
MAX_QUERY_ITEMS = 10_000
MAX_JSON_BYTES = 4 * 2**20
PACK_PREFIX_BYTES = 4  # a pack starts with its index's length, big-endian


class Offer(Struct, omit_defaults=True):
    """A file about to be sent. A sender that cannot hash gives a fingerprint instead."""

    name: Text  # for messages
    size: Count
    sha256: Sha256 | None = None
    fingerprint: Text | None = None

    def __post_init__(self) -> None:
        if (self.sha256 is None) == (self.fingerprint is None):
            raise ValueError(f'"{self.name}" needs either a sha256 or a fingerprint')


PackIndex = Annotated[list[Offer], Meta(max_length=MAX_PACK_FILES)]


class Hashes(Struct):
    sha256s: Annotated[list[Sha256], Meta(max_length=MAX_QUERY_ITEMS)]


class Fingerprints(Struct):
    fingerprints: Annotated[list[Text], Meta(max_length=MAX_QUERY_ITEMS)]


class Room(Struct):
    """All that is about to be sent: the largest files by hash, and the size of the others."""

    sizes: Annotated[dict[Sha256, Count], Meta(max_length=MAX_QUERY_ITEMS)]
    further: Count = 0


class UploadState(Struct):
    """Where a large file stands. It is stored once `sha256` is set."""

    received: int
    id: str | None = None
    sha256: str | None = None


def packs(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Groups small things so that each group fits one request."""
    pack: list[T] = []
    total = 0
    for item in items:
        if pack and (len(pack) == MAX_PACK_FILES or total + size(item) > MAX_PACK_BYTES):
            yield pack
            pack, total = [], 0
        pack.append(item)
        total += size(item)
    if pack:
        yield pack
