"""Large files, which arrive in chunks and resume from the last durable byte."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from django.conf import settings
from filelock import FileLock, Timeout

from portal import db
from portal.refusals import Refusal
from portal.space import quotas
from portal.storage import blobs, clock, intake, transit
from portal.storage.models import Upload
from portal.storage.store import (
    check_room,
    incoming,
    reporting_full_disk,
    store,
    sync_directory,
)
from roost.blob_protocol import MAX_FILE_BYTES, Offer, UploadState

KEEP_DAYS = 7  # an unfinished upload, and one that nothing has taken up
MAX_UNFINISHED = 1000  # for each holder
_MAX_RUNNING_HASHES = 4096


@dataclass
class _RunningHash:
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)
    length: int = 0


# Saves reading a file again for each chunk. After a restart the hash catches up from the disk.
_running: dict[str, _RunningHash] = {}
_running_lock = Lock()


def start(holder: str, offer: Offer) -> UploadState:
    """Begins an upload, or finds the one under way, or says that none is needed."""
    if offer.size > MAX_FILE_BYTES:
        raise Refusal(
            f'"{offer.name}" has {offer.size:,} bytes; a file may have {MAX_FILE_BYTES:,}.',
            code="too_large",
            status=413,
        )
    sha256 = offer.sha256 or intake.recall(holder, [offer.fingerprint or ""])[0]
    if sha256 and blobs.reserve(holder, [sha256]).get(sha256) == offer.size:
        return UploadState(received=offer.size, sha256=sha256)
    identity = {
        "holder": holder,
        "key": offer.sha256 or intake.fingerprint_key(offer.fingerprint or ""),
        "verified": offer.sha256 is not None,
        "size": offer.size,
    }
    upload = Upload.objects.filter(**identity).first()
    if upload is None:
        _check_unfinished(holder)
    if not settings.ROOST_S3:
        check_room(offer.size - (upload.received if upload else 0), f'"{offer.name}"')
    if upload is None:
        with reporting_full_disk(f'"{offer.name}"'), db.write():
            if not (sha256 and blobs.held_sizes(holder, [sha256]).get(sha256) == offer.size):
                quotas.check_upload(holder, offer.size, f'"{offer.name}"')  # mending takes no room
            details = {"name": offer.name.replace("\0", ""), "touched": clock.now()}
            upload, _ = Upload.objects.get_or_create(defaults=details, **identity)
    return UploadState(received=upload.received, id=upload.id)


def begun(holder: str) -> set[str]:
    return set(Upload.objects.filter(holder=holder).values_list("key", flat=True))


def _check_unfinished(holder: str) -> None:
    if Upload.objects.filter(holder=holder).count() >= MAX_UNFINISHED:
        raise Refusal(
            f"You have {MAX_UNFINISHED:,} unfinished uploads, the most allowed. Finish some, "
            f"or wait: each is dropped {KEEP_DAYS} days after its last chunk.",
            code="too_many_uploads",
            status=429,
        )


class Chunk:
    """The sole right to append to an upload on the disk, from its creation until `close`."""

    def __init__(self, holder: str, upload_id: str, offset: int, length: int) -> None:
        self._name = f'"{find(holder, upload_id).name}"'
        with reporting_full_disk(self._name), ExitStack() as stack:
            stack.enter_context(_locked(upload_id))
            self._upload = upload = find(holder, upload_id)
            self._path = _path(upload_id)
            self._path.touch()
            self._file = stack.enter_context(self._path.open("r+b"))
            if self._path.stat().st_size < upload.received:  # somebody has emptied incoming/
                self._note_received(0)
            check_place(upload, offset, length)
            check_room(length, self._name)
            self._file.truncate(offset)
            self._hash = self._caught_up_hash()
            self._resources = stack.pop_all()

    def _caught_up_hash(self) -> _RunningHash:
        with _running_lock:
            running = _running.pop(self._upload.id, None)
        if running is None or running.length > self._upload.received:
            running = _RunningHash()
        self._file.seek(running.length)
        while piece := self._file.read(blobs.READ_BYTES):
            running.digest.update(piece)
            running.length += len(piece)
        return running

    def write(self, data: bytes) -> None:
        with reporting_full_disk(self._name):
            self._file.write(data)
        self._hash.digest.update(data)
        self._hash.length += len(data)

    def commit(self) -> UploadState:
        """Makes what was written durable and, if that was the rest, stores the blob."""
        upload = self._upload
        with reporting_full_disk(self._name):
            self._file.flush()
            if self._hash.length == upload.size:
                return self._finish()
            os.fsync(self._file.fileno())
            if upload.received == 0:
                sync_directory(self._path.parent)
            self._note_received(self._hash.length)
        with _running_lock:
            _running[upload.id] = self._hash
            if len(_running) > _MAX_RUNNING_HASHES:
                del _running[next(iter(_running))]
        return UploadState(received=upload.received, id=upload.id)

    def _note_received(self, received: int) -> None:
        with db.write():
            Upload.objects.filter(id=self._upload.id).update(
                received=received, touched=clock.in_query()
            )
        self._upload.received = received

    def _finish(self) -> UploadState:
        upload, sha256 = self._upload, self._hash.digest.hexdigest()
        self._file.close()
        with dropped_if_wrong(upload):
            intake.check_hash(upload.name, upload.key if upload.verified else None, sha256)
        if upload.size <= blobs.MAX_ROW_BYTES:
            return finish_as_row(upload, self._path.read_bytes())
        arrival = transit.announce([sha256])
        store().adopt({sha256: self._path})
        with arrival.recording():
            return record(upload, sha256)

    def close(self) -> None:
        # On a full disk the last flush fails again; the next chunk cuts those bytes off.
        with suppress(OSError):
            self._resources.close()
        if not self._path.exists():
            _remove_lock(self._upload.id)


def check_place(upload: Upload, offset: int, length: int) -> None:
    if offset != upload.received:
        raise wrong_offset(upload, offset)
    if offset + length > upload.size:
        raise Refusal(
            f'"{upload.name}" is longer than the {upload.size:,} bytes announced.',
            code="too_large",
            status=413,
        )


def wrong_offset(upload: Upload, offset: int) -> Refusal:
    return Refusal(
        f'"{upload.name}" continues at byte {upload.received}, not {offset}.',
        code="wrong_offset",
        status=409,
        extra={"received": upload.received},
    )


@contextmanager
def dropped_if_wrong(upload: Upload) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if refusal.code == "wrong_hash":
            forget(upload.id)
        raise


def finish_as_row(upload: Upload, content: bytes) -> UploadState:
    with db.write():
        state = record(upload, *blobs.put_rows([content]))
    _path(upload.id).unlink(missing_ok=True)
    return state


def record(upload: Upload, sha256: str) -> UploadState:
    """The upload has become this blob. Runs in the caller's transaction."""
    blobs.record({}, {sha256: upload.size})
    blobs.mended([sha256])
    blobs.grant(upload.holder, [sha256])
    if not upload.verified:
        intake.remember(upload.holder, {upload.key: sha256})
    Upload.objects.filter(id=upload.id).delete()
    return UploadState(received=upload.size, sha256=sha256)


def cancel(holder: str, upload_id: str, untouched_since: float | None = None) -> None:
    find(holder, upload_id)
    with _locked(upload_id):
        if untouched_since is not None and find(holder, upload_id).touched >= untouched_since:
            return
        forget(upload_id)
    _remove_lock(upload_id)


def find(holder: str, upload_id: str) -> Upload:
    upload = Upload.objects.filter(holder=holder, id=upload_id).first()
    if upload is None:
        raise no_upload()
    return upload


def no_upload() -> Refusal:
    return Refusal(
        "This upload has finished or was dropped. Offer the file again.",
        code="no_upload",
        status=404,
    )


def _path(upload_id: str) -> Path:
    return incoming() / f"{upload_id}.part"


def _locked(upload_id: str) -> ExitStack:
    lock = FileLock(_path(upload_id).with_suffix(".lock"), blocking=False, thread_local=False)
    stack = ExitStack()
    try:
        stack.enter_context(lock)
    except Timeout:
        raise Refusal(
            "Another request is sending this file. Try again in a moment.", code="busy", status=423
        ) from None
    return stack


def _remove_lock(upload_id: str) -> None:
    # Safe only because the upload's row is gone: whoever locks next finds no upload.
    _path(upload_id).with_suffix(".lock").unlink(missing_ok=True)


def forget(upload_id: str) -> None:
    _path(upload_id).unlink(missing_ok=True)
    with db.write():
        Upload.objects.filter(id=upload_id).delete()
