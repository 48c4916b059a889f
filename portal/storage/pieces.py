"""Uploads to S3, where the web processes share no disk.

Each chunk becomes an object of its own: S3's parts cannot be small, nor read before the end. After
the last one, a thread joins them into the blob and checks its hash. That outlasts a request, so the
sender asks again with empty chunks, at any process. If the thread's process dies, another begins.
"""

import hashlib
import io
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import IO, TYPE_CHECKING, cast

from django.conf import settings

from portal import db
from portal.storage import blobs, clock, intake, locks, transit, uploads
from portal.storage.errands import Errands
from portal.storage.models import Piece, Upload, new_id
from portal.storage.store import check_room, reporting_full_disk, spool
from roost.blob_protocol import UploadState

if TYPE_CHECKING:
    from portal.storage.s3 import S3Store

_joins = Errands[UploadState](4)  # each has two connections, and a part on the disk


def _bucket() -> "S3Store":
    from portal.storage import s3

    return s3.connected(settings.ROOST_S3)


class Chunk:
    """Several may be under way for one upload. The first to commit counts."""

    def __init__(self, holder: str, upload_id: str, offset: int, length: int) -> None:
        self._upload = uploads.find(holder, upload_id)
        self._name = f'"{self._upload.name}"'
        uploads.check_place(self._upload, offset, length)
        check_room(2 * length, self._name)
        self._file = spool()

    def write(self, data: bytes) -> None:
        with reporting_full_disk(self._name):
            self._file.write(data)

    def commit(self) -> UploadState:
        """An answer with every byte received and no hash calls for `join`."""
        upload, length = self._upload, self._file.tell()
        with reporting_full_disk(self._name):
            self._file.seek(0)
            if length == upload.size:
                return _store_whole(upload, self._file)
            if length:
                self._keep(length)
        return UploadState(received=upload.received + length, id=upload.id)

    def _keep(self, length: int) -> None:
        upload = self._upload
        name = f"incoming/{upload.id}/{new_id()}"
        # Named first, so that the collector finds the object whatever happens next.
        piece = Piece.objects.create(upload_id=upload.id, name=name, since=clock.now())
        _bucket().put_object(name, self._file, length)
        with db.write():
            unmoved = Upload.objects.filter(id=upload.id, received=upload.received)
            if not unmoved.update(received=upload.received + length, touched=clock.in_query()):
                raise uploads.wrong_offset(uploads.find(upload.holder, upload.id), upload.received)
            Piece.objects.filter(pk=piece.pk).update(offset=upload.received, size=length)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


def _store_whole(upload: Upload, file: IO[bytes]) -> UploadState:
    sha256 = hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()
    with uploads.dropped_if_wrong(upload):
        intake.check_hash(upload.name, upload.key if upload.verified else None, sha256)
    file.seek(0)
    return _store(upload, sha256, file)


def _store(upload: Upload, sha256: str, source: IO[bytes]) -> UploadState:
    if upload.size <= blobs.MAX_ROW_BYTES:
        return uploads.finish_as_row(upload, source.read(upload.size))
    arrival = transit.announce([sha256])
    _bucket().put(sha256, source, upload.size)
    with arrival.recording():
        return uploads.record(upload, sha256)


def join(holder: str, upload_id: str) -> Future[UploadState]:
    return _joins.run(upload_id, lambda: _join_unless_another_does(holder, upload_id))


def _join_unless_another_does(holder: str, upload_id: str) -> UploadState:
    # On SQLite a lock is a file, so their names are few.
    with reporting_full_disk("this file"), locks.if_free(f"join-{upload_id[:2]}") as taken:
        upload = uploads.find(holder, upload_id)
        if not taken or upload.received < upload.size:
            return UploadState(received=upload.received, id=upload.id)
        Upload.objects.filter(id=upload.id).update(touched=clock.in_query())
        with uploads.dropped_if_wrong(upload):
            sha256 = upload.key if upload.verified else _hash(upload)
            with closing(_Joined(upload, sha256)) as source:
                return _store(upload, sha256, cast(IO[bytes], io.BufferedReader(source)))


def _hash(upload: Upload) -> str:
    digest = hashlib.sha256()
    for chunk in _contents(upload):
        digest.update(chunk)
    return digest.hexdigest()


def _contents(upload: Upload) -> Generator[bytes, None, None]:
    pieces = Piece.objects.filter(upload=upload.id).values_list("name", "size")
    position = 0
    while position < upload.size:
        try:
            name, size = pieces.get(offset=position)
            with _bucket().open_object(name) as file:
                yield from iter(lambda: file.read(blobs.READ_BYTES), b"")
        except (Piece.DoesNotExist, FileNotFoundError):  # as after a restore
            uploads.forget(upload.id)
            raise uploads.no_upload() from None
        position += size


class _Joined(io.RawIOBase):
    """The pieces, end to end. Its last bytes come only if the hash is right."""

    def __init__(self, upload: Upload, sha256: str) -> None:
        self._upload, self._sha256 = upload, sha256
        self._chunks, self._digest = _contents(upload), hashlib.sha256()
        self._left, self._rest = upload.size, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if not self._rest and self._left > 0:
            self._rest = next(self._chunks, b"")
            self._digest.update(self._rest)
            self._left -= len(self._rest)
            if self._left <= 0 or not self._rest:
                intake.check_hash(self._upload.name, self._sha256, self._digest.hexdigest())
        data, self._rest = self._rest[: len(buffer)], self._rest[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._chunks.close()
        super().close()


def delete_some(before: float, limit: int) -> bool:
    """Pieces whose upload has ended. One still being written gets until `before` to land."""
    ended = Piece.objects.exclude(upload__in=Upload.objects.values("id"))
    due = list(ended.exclude(offset=None, since__gte=before)[:limit])
    for piece in due:
        if settings.ROOST_S3:
            _bucket().delete_object(piece.name)
        piece.delete()
    return len(due) == limit
