"""Moves file content to and from the portal: verified, packed and resumable."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import requests

from roost import blob_protocol as wire
from roost.threads import in_background
from roost.transfer_link import Link, answer
from roost.transfer_link import TransferError as TransferError

Progress = Callable[[int, int], None]  # bytes done, and bytes in all

CHUNK_BYTES = 32 * 2**20
PATIENCE_SECONDS = 120.0
_PIECE_BYTES = 2**20


class LocalFile(NamedTuple):
    path: Path
    sha256: str
    size: int


def hash_file(path: Path, progress: Callable[[int], None] | None = None) -> str:
    """`progress` gets the length of each piece read."""
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(_PIECE_BYTES // 4):
            digest.update(piece)
            if progress:
                progress(len(piece))
    return digest.hexdigest()


@contextmanager
def using_file(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except requests.RequestException:  # an OSError too
        raise
    except OSError as error:
        message = f'Cannot {verb} "{path}": {error.strerror}.'
        raise TransferError(message, code=f"cannot_{verb}") from error


class _Meter:
    def __init__(self, total: int, progress: Progress | None) -> None:
        self._total, self._progress = total, progress
        self._finished = 0
        self.current = 0  # of the file or pack under way
        self.reach(0)

    def reach(self, current: int) -> None:
        self.current = current
        if self._progress:
            self._progress(self._finished + current, self._total)

    def finish(self, size: int) -> None:
        self._finished += size
        self.reach(0)


class _Slice:
    """A request's body that is read as it is sent. Its length spares chunked encoding."""

    def __init__(self, file: LocalFile, start: int, meter: _Meter) -> None:
        self._path, self._start, self._meter = file.path, start, meter
        self._end = min(start + CHUNK_BYTES, file.size)

    def __len__(self) -> int:
        return self._end - self._start

    def __iter__(self) -> Iterator[bytes]:
        with using_file(self._path, "read"), open(self._path, "rb") as file:
            file.seek(self._start)
            for position in range(self._start, self._end, _PIECE_BYTES):
                length = min(_PIECE_BYTES, self._end - position)
                piece = file.read(length)
                if len(piece) != length:
                    raise _changed(self._path)
                yield piece
                self._meter.reach(position + length)


class Blobs:
    """The blob routes at `url`. The session carries the credential."""

    def __init__(
        self, session: requests.Session, url: str, patience: float = PATIENCE_SECONDS
    ) -> None:
        self._link = Link(session, url, patience)

    def upload(
        self,
        files: Iterable[LocalFile],
        progress: Progress | None = None,
        skip_known: bool = True,
        ask_for_room: bool = False,
    ) -> int:
        """Returns the size of what had to be sent. Without `skip_known`, it does not ask first."""
        distinct = {file.sha256: file for file in files}
        needed = self._missing(list(distinct)) if skip_known else distinct
        to_send = [distinct[sha256] for sha256 in needed]
        total = sum(file.size for file in to_send)
        if ask_for_room and total > wire.MAX_PACKED_FILE_BYTES:
            self._ask_for_room(to_send)
        meter = _Meter(total, progress)
        small = (file for file in to_send if file.size <= wire.MAX_PACKED_FILE_BYTES)
        self._send_packs(list(wire.packs(small, lambda file: file.size)), meter)
        for file in to_send:
            if file.size > wire.MAX_PACKED_FILE_BYTES:
                self._send_large(file, meter)
                meter.finish(file.size)
        return total

    def _missing(self, sha256s: Sequence[str]) -> list[str]:
        missing = []
        for start in range(0, len(sha256s), wire.MAX_QUERY_ITEMS):
            asked = wire.Hashes(list(sha256s[start : start + wire.MAX_QUERY_ITEMS]))
            missing += self._link.ask("missing", asked, wire.Hashes).sha256s
        return missing

    def _ask_for_room(self, files: Sequence[LocalFile]) -> None:
        """A quota then refuses all of them, and not only the last."""
        ordered, named = sorted(files, key=lambda file: -file.size), wire.MAX_QUERY_ITEMS
        sizes = {file.sha256: file.size for file in ordered[:named]}
        self._link.ask("room", wire.Room(sizes, sum(file.size for file in ordered[named:])), dict)

    def _wrong_content(self, sha256: str, target: Path) -> TransferError:
        """The portal checks its copy, and refuses if the fault is there."""
        try:
            self._link.ask(f"{sha256}/doubt", {}, dict)
        except TransferError as error:
            if error.code == "damaged":
                return error
        return _corrupt(target)

    def _send_packs(self, packs: list[list[LocalFile]], meter: _Meter) -> None:
        """Two at a time, so that the portal takes in one while it syncs the other."""
        under_way: deque[Future[int]] = deque()
        for pack in packs:
            under_way.append(in_background(self._send_pack, pack))
            if len(under_way) == 2:
                meter.finish(under_way.popleft().result())
        for last in under_way:
            meter.finish(last.result())

    def _send_pack(self, pack: list[LocalFile]) -> int:
        body = _pack_body(pack)
        self._link.persist(
            lambda: answer(self._link.request("POST", "pack", data=body), wire.Hashes)
        )
        return sum(file.size for file in pack)

    def _send_large(self, file: LocalFile, meter: _Meter) -> None:
        state = wire.UploadState(received=0)

        def send_rest() -> None:
            nonlocal state
            state = answer(self._link.post("uploads", _offer(file)), wire.UploadState)
            while state.sha256 is None:
                meter.reach(state.received)
                response = self._link.request(
                    "PATCH",
                    f"uploads/{state.id}",
                    data=_Slice(file, state.received, meter) or b"",
                    headers={"Upload-Offset": str(state.received)},
                )
                state = answer(response, wire.UploadState)

        self._link.persist(send_rest, lambda: state.received)

    def download(
        self,
        wanted: Iterable[tuple[str, int]],
        place: Callable[[str], Path],
        progress: Progress | None = None,
    ) -> None:
        """Each blob appears at `place(sha256)` only when whole and verified.

        Until then a large one grows beside it as SHA256.part, where a later call finds it.
        """
        sizes = dict(wanted)
        try:
            self._download(sizes, place, progress)
        except TransferError as error:
            for sha256 in sizes if error.code == "damaged" else ():
                if sha256 in str(error):
                    _partial(target := place(sha256), sha256).unlink(missing_ok=True)
                    if target.name != sha256:
                        error.args = (str(error).replace(sha256, f'"{target.name}"'),)
            raise

    def download_sound(
        self,
        wanted: Iterable[tuple[str, int]],
        place: Callable[[str], Path],
        progress: Progress | None = None,
    ) -> dict[str, str]:
        """As `download`, but goes on past damaged blobs. Returns the portal's words on each."""
        sizes, damaged = dict(wanted), dict[str, str]()
        while True:
            try:
                self._download(sizes, place, progress)
            except TransferError as error:
                sha256 = next((each for each in sizes if each in str(error)), None)
                if error.code != "damaged" or sha256 is None:
                    raise
                damaged[sha256] = str(error)
                _partial(place(sha256), sha256).unlink(missing_ok=True)
                del sizes[sha256]
                sizes = {each: size for each, size in sizes.items() if not place(each).exists()}
            else:
                return damaged

    def _download(
        self, sizes: dict[str, int], place: Callable[[str], Path], progress: Progress | None
    ) -> None:
        meter = _Meter(sum(sizes.values()), progress)
        small = (item for item in sizes.items() if item[1] <= wire.MAX_PACKED_FILE_BYTES)
        for pack in wire.packs(small, lambda item: item[1]):
            self._fetch_pack(dict(pack), place)
            meter.finish(sum(size for _, size in pack))
        for sha256, size in sizes.items():
            if size > wire.MAX_PACKED_FILE_BYTES:
                self._fetch_large(sha256, size, place(sha256), meter)
                meter.finish(size)

    def _fetch_pack(self, sizes: dict[str, int], place: Callable[[str], Path]) -> None:
        asked = wire.Hashes(list(sizes))
        body = self._link.persist(lambda: self._link.post("fetch", asked).content)
        start = 0
        for sha256, size in sizes.items():
            content, target = body[start : start + size], place(sha256)
            start += size
            if hashlib.sha256(content).hexdigest() != sha256:
                raise self._wrong_content(sha256, target)
            with using_file(target, "write"):
                partial = _partial(target, sha256)
                partial.write_bytes(content)
                os.replace(partial, target)

    def _fetch_large(self, sha256: str, size: int, target: Path, meter: _Meter) -> None:
        with using_file(target, "write"):
            partial = _partial(target, sha256)
            # What an earlier call left may be at fault, so that gets a second try from the start.
            for _ in range(2 if partial.exists() else 1):
                if self._fetch_rest(sha256, size, partial, meter) == sha256:
                    os.replace(partial, target)
                    return
                partial.unlink()
        raise self._wrong_content(sha256, target)

    def _fetch_rest(self, sha256: str, size: int, partial: Path, meter: _Meter) -> str:
        with open(partial, "a+b") as file:
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256")

            def append() -> None:
                if file.tell() >= size:
                    return
                headers = {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
                with self._link.request("GET", sha256, headers=headers, stream=True) as response:
                    for piece in response.iter_content(_PIECE_BYTES):
                        file.write(piece)
                        digest.update(piece)
                        meter.reach(min(file.tell(), size))

            self._link.persist(append, file.tell)
        return digest.hexdigest()


def _offer(file: LocalFile) -> wire.Offer:
    name = str(file.path)[-300:].encode(errors="replace").decode()
    return wire.Offer(name, file.size, file.sha256)


def _pack_body(files: Sequence[LocalFile]) -> bytes:
    index = msgspec.json.encode([_offer(file) for file in files])
    prefix = len(index).to_bytes(wire.PACK_PREFIX_BYTES)
    return b"".join([prefix, index, *map(_read_whole, files)])


def _read_whole(file: LocalFile) -> bytes:
    with using_file(file.path, "read"), open(file.path, "rb", buffering=0) as source:
        content = source.readall() if os.fstat(source.fileno()).st_size == file.size else None
    if content is None or len(content) != file.size:
        raise _changed(file.path)
    return content


def _partial(target: Path, sha256: str) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f"{sha256}.part")


def _changed(path: Path) -> TransferError:
    message = f'"{path}" changed while it was being sent. Let its writer finish, and try again.'
    return TransferError(message, code="changed")


def _corrupt(target: Path) -> TransferError:
    message = f'The content for "{target}" arrived with the wrong SHA-256, and was thrown away.'
    return TransferError(message, code="wrong_hash")
