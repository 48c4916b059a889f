"""Moves file content to and from the portal: verified, packed and resumable."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import requests

from roost import blob_protocol as wire

T = TypeVar("T")
Progress = Callable[[int, int], None]  # bytes done, and bytes in all

CHUNK_BYTES = 32 * 2**20
PATIENCE_SECONDS = 120.0
_PIECE_BYTES = 2**20
_TIMEOUTS = (30, 300)  # to connect or to send a piece; to hear an answer
_TEMPORARY = {408, 423, 429, 502, 503, 504}
_OFFER_AGAIN = {"no_upload", "wrong_offset"}
_BROKEN = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)


class TransferError(Exception):
    """`retryable`: the same transfer may work later, and then carries on where it stopped."""

    def __init__(
        self, message: str, retryable: bool = False, code: str = "", status: int | None = None
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.code = code
        self.status = status  # None: the portal did not refuse; the fault is here or on the way


class _Temporary(TransferError):
    """Worth trying again within moments."""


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


class Link:
    """Requests to the portal, tried again while a fault looks temporary."""

    def __init__(self, session: requests.Session, url: str, patience: float) -> None:
        self._session = session
        self._url = url.rstrip("/")
        self._patience = patience

    def request(self, method: str, route: str, **options: Any) -> requests.Response:
        response = self._session.request(
            method, f"{self._url}/{route}", timeout=_TIMEOUTS, allow_redirects=False, **options
        )
        if response.status_code >= 300:
            raise _refusal(response)
        return response

    def post(self, route: str, message: object, **options: Any) -> requests.Response:
        headers = {"Content-Type": "application/json"}
        body = msgspec.json.encode(message)
        return self.request("POST", route, data=body, headers=headers, **options)

    def ask(self, route: str, message: object, shape: type[T]) -> T:
        return self.persist(lambda: _answer(self.post(route, message), shape))

    def persist(self, attempt: Callable[[], T], advance: Callable[[], int] = lambda: 0) -> T:
        """Gives up when faults have gone on for the whole patience with no `advance`."""
        furthest, deadline, delay = -1, 0.0, 0.0
        while True:
            try:
                with self._naming_network_faults():
                    return attempt()
            except _Temporary:
                if advance() > furthest:
                    furthest, deadline, delay = advance(), time.monotonic() + self._patience, 0.1
                if time.monotonic() >= deadline:
                    raise
            time.sleep(delay)
            delay = min(2 * delay, 3.0)

    @contextmanager
    def _naming_network_faults(self) -> Iterator[None]:
        try:
            yield
        except requests.exceptions.SSLError as error:
            kind = TransferError if "CERTIFICATE" in str(error) else _Temporary
            message = f"The secure connection to {self._url} failed: {error}"
            raise kind(message, retryable=True, code="unreachable") from error
        except _BROKEN as error:
            raise _Temporary(
                f"The portal at {self._url} does not answer. Check that it is running, "
                "and try again: what has been transferred is kept.",
                retryable=True,
                code="unreachable",
            ) from error
        except requests.RequestException as error:
            raise TransferError(f"Cannot ask {self._url}: {error}", code="unreachable") from error


def _refusal(response: requests.Response) -> TransferError:
    status = response.status_code
    try:
        body = response.json()
        message, code = str(body["detail"]), str(body.get("code", ""))
    except (ValueError, TypeError, KeyError):  # a proxy's page
        message, code = f"{response.url} answered {status} {response.reason}.", ""
    if status in _TEMPORARY or code in _OFFER_AGAIN:
        return _Temporary(message, True, code, status)
    return TransferError(message, status >= 500 and code != "damaged", code, status)


def _answer(response: requests.Response, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except msgspec.DecodeError:
        raise TransferError(f"{response.url} does not answer as a Roost portal does.") from None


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
        self, files: Iterable[LocalFile], progress: Progress | None = None, skip_known: bool = True
    ) -> int:
        """Returns the size of what had to be sent. Without `skip_known`, it does not ask first."""
        distinct = {file.sha256: file for file in files}
        needed = self._missing(list(distinct)) if skip_known else distinct
        to_send = [distinct[sha256] for sha256 in needed]
        total = sum(file.size for file in to_send)
        meter = _Meter(total, progress)
        small = (file for file in to_send if file.size <= wire.MAX_PACKED_FILE_BYTES)
        for pack in wire.packs(small, lambda file: file.size):
            self._send_pack(pack)
            meter.finish(sum(file.size for file in pack))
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

    def _send_pack(self, files: Sequence[LocalFile]) -> None:
        index = msgspec.json.encode([_offer(file) for file in files])
        prefix = len(index).to_bytes(wire.PACK_PREFIX_BYTES)
        body = b"".join([prefix, index, *map(_read_whole, files)])
        self._link.persist(
            lambda: _answer(self._link.request("POST", "pack", data=body), wire.Hashes)
        )

    def _send_large(self, file: LocalFile, meter: _Meter) -> None:
        state = wire.UploadState(received=0)

        def send_rest() -> None:
            nonlocal state
            state = _answer(self._link.post("uploads", _offer(file)), wire.UploadState)
            while state.sha256 is None:
                meter.reach(state.received)
                response = self._link.request(
                    "PATCH",
                    f"uploads/{state.id}",
                    data=_Slice(file, state.received, meter) or b"",
                    headers={"Upload-Offset": str(state.received)},
                )
                state = _answer(response, wire.UploadState)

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
                raise _corrupt(target)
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
        raise _corrupt(target)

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


def _read_whole(file: LocalFile) -> bytes:
    with using_file(file.path, "read"), open(file.path, "rb") as source:
        content = source.read(file.size + 1)
    if len(content) != file.size:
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
