"""What was begun and never finished, and rows that have outlived their use."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.utils import timezone

from portal.accounts.models import SignInLink, User
from portal.db import write
from portal.notices.models import Delivery
from portal.refusals import Refusal
from portal.storage import blobs, bulk, clock, locks, pieces, uploads
from portal.storage.models import Folder, Holding, Upload
from portal.storage.store import incoming

from . import references

SCRATCH_SECONDS = 6 * clock.HOUR
OLD_ROWS = timedelta(days=90)  # by the wall clock, and so well beyond a likely jump
_REQUEST_SECONDS = 20

# When this process first saw each file with that time of change. A restart only delays.
_seen: dict[tuple[str, int], float] = {}


def uploads_and_pieces() -> Iterator[None]:
    before = clock.now() - references.GRACE_SECONDS
    abandoned = Upload.objects.filter(touched__lt=before).values_list("holder", "pk")
    for holder, key in list(abandoned[: references.CHUNK]):
        with suppress(Refusal):  # it has just come back to life, or gone
            uploads.cancel(holder, key, untouched_since=before)
        yield
    while pieces.delete_some(clock.now() - clock.HOUR, 20):
        yield


def scratch_files() -> Iterator[None]:
    """What a crash left in incoming/. A file's time says only whether it still changes."""
    now, earlier, present = clock.now(), dict(_seen), {}
    for path in incoming().iterdir():
        with suppress(FileNotFoundError):
            state = path.name, path.lstat().st_mtime_ns
            present[state] = since = earlier.get(state, now)
            if now - since > SCRATCH_SECONDS and not Upload.objects.filter(id=path.stem).exists():
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
    _seen.clear()
    _seen.update(present)
    yield


def old_rows() -> Iterator[None]:
    before = timezone.now() - OLD_ROWS
    tables: list[QuerySet[Any]] = [
        Session.objects.filter(expire_date__lt=before),
        SignInLink.objects.filter(expires__lt=before),
        Delivery.objects.filter(due=None, notice__created__lt=before),
    ]
    for rows in tables:
        while some := list(rows.values_list("pk", flat=True)[: references.CHUNK]):
            with write():
                rows.filter(pk__in=some).delete()
            yield


def drop_unused(user: User) -> None:
    """Gives up, at once, what the user has uploaded for no batch or template."""
    holder, deadline = blobs.user_holder(user.pk), time.monotonic() + _REQUEST_SECONDS
    for key in list(Upload.objects.filter(holder=holder).values_list("pk", flat=True)):
        with suppress(Refusal):  # a chunk is arriving
            uploads.cancel(holder, key)
    folders = references.unnamed(Folder.objects.filter(owner=user))
    keys = list(folders.values_list("pk", flat=True))
    for some in bulk.slices(keys, references.CHUNK):
        Folder.objects.filter(pk__in=some).update(wanted=None)
    loose = Holding.objects.filter(holder=holder, wanted__isnull=False)
    sha256s = list(loose.values_list("blob", flat=True))
    for some in bulk.slices(sha256s, references.CHUNK):
        with write():
            locks.referring(holder)
            loose.filter(blob__in=some).update(wanted=None)
    with suppress(locks.GaveWay):  # the collector does whatever is left
        for _ in _drop(user.pk, keys, sha256s):
            if time.monotonic() > deadline:
                return


def _drop(user: int, folders: list[str], sha256s: list[str]) -> Iterator[None]:
    for some in bulk.slices(folders, references.CHUNK):
        for _, freed in references.drop_folders(some):
            references.drop_holdings(user, freed)
            yield
    for some in bulk.slices(sha256s, references.CHUNK):
        references.drop_holdings(user, some)
        yield
