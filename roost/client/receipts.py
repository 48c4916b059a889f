"""What this account remembers about a batch, so that fetching its results overwrites no work."""

import hashlib
import os
from datetime import datetime
from pathlib import Path

import msgspec
import platformdirs

Stamp = tuple[int, int, int]  # a file's size, and its times of modification and of change


class Receipt(msgspec.Struct):
    """Paths are absolute, with links resolved, and in bytes because a name may be no text."""

    submitted: float  # by this machine's clock
    directory: bytes = b""
    outside: list[bytes] = []  # where, outside the job folder, the description sends results
    fetched: dict[bytes, tuple[str, Stamp]] = {}  # each file's SHA-256, as a fetch left it


def place(url: str, batch: int, created: datetime) -> Path:
    """The time tells apart two portals that had one address."""
    portal = hashlib.sha256(f"{url} {created.timestamp()}".encode()).hexdigest()[:16]
    return platformdirs.user_data_path("roost-client", appauthor=False) / f"{batch}-{portal}"


def load(path: Path) -> Receipt | None:
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=Receipt)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def save(path: Path, receipt: Receipt) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        draft.write_bytes(msgspec.msgpack.encode(receipt))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def stamp(info: os.stat_result) -> Stamp:
    return info.st_size, info.st_mtime_ns, info.st_ctime_ns
