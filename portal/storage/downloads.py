"""Answers that hold users' files, for Django's views."""

import posixpath
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.http import content_disposition_header
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from portal.storage import blobs, ranges, zips
from portal.storage.models import Damage
from portal.storage.streaming import Download
from portal.storage.zips import ZipEntry

__all__ = ["DownloadView", "ZipEntry", "blob_response", "zip_response"]

MAX_CHECKED_FOR_A_RANGE = 64 * 2**20
_ENTRIES_PER_QUERY = 500
_RASTER_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".bmp": "image/bmp",
}


class DownloadView(APIView):
    """For views that answer with a file: DRF would refuse "Accept: application/zip"."""

    def perform_content_negotiation(
        self, request: Request, force: bool = False
    ) -> tuple[BaseRenderer, str]:
        return super().perform_content_negotiation(request, force=True)


def blob_response(
    request: HttpRequest | Request, sha256: str, size: int, name: str, inline: bool = False
) -> HttpResponseBase:
    """A download or, `inline`, a raster image or plain text. Never a page."""
    part = ranges.select(sha256, size, request.headers.get)
    headers = part.headers | {"Content-Disposition": _disposition(name, inline)}
    if inline:
        suffix = posixpath.splitext(name)[1].lower()
        headers["Content-Type"] = _RASTER_TYPES.get(suffix, "text/plain; charset=utf-8")
    if request.method == "HEAD":
        return HttpResponse(status=part.status, headers=headers)
    try:
        if part.start < part.end and part.status == 206 and size <= MAX_CHECKED_FOR_A_RANGE:
            deque(blobs.chunks(sha256), maxlen=0)  # a part has no hash of its own
        chunks = blobs.chunks(sha256, part.start, part.end)
        if part.end - part.start <= blobs.READ_BYTES:
            return HttpResponse(b"".join(chunks), status=part.status, headers=headers)
        blobs.check_present(sha256)
    except blobs.Damaged as damaged:
        raise blobs.Damaged(sha256, damaged.problem, name) from None
    return Download(chunks, part.status, headers)


def zip_response(name: str, entries: Callable[[], Iterable[ZipEntry]]) -> HttpResponseBase:
    """The entries are read while the zip is sent, on one thread, and may query the database."""
    if Damage.objects.exists():  # or else the listing is not worth a second pass
        _refuse_damaged(entries())
    name = name if name.endswith(".zip") else f"{name}.zip"
    headers = {"Content-Type": "application/zip", "Content-Disposition": _disposition(name)}
    return Download(zips.stream(entries()), 200, ranges.INERT | headers)


def _refuse_damaged(entries: Iterable[ZipEntry]) -> None:
    """Once a download has begun, it can only break off."""
    remaining = iter(entries)
    while some := list(islice(remaining, _ENTRIES_PER_QUERY)):
        named = {entry.sha256: entry for entry in some if entry.sha256}
        for sha256 in blobs.damage_of(named):
            try:
                blobs.check_present(sha256)
            except blobs.Damaged as damaged:
                name = named[sha256].path
                raise blobs.Damaged(sha256, damaged.problem, name, named[sha256].job) from None


def _disposition(name: str, inline: bool = False) -> str:
    name = "".join(char if char.isprintable() else "_" for char in posixpath.basename(name))
    return content_disposition_header(not inline, name) or "inline"
