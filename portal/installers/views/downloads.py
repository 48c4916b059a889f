"""Installers on their way out."""

from collections.abc import Iterator
from pathlib import Path

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from portal.installers.shelf import Installer, Shelf
from portal.storage.streaming import Download

_CHUNK_BYTES = 2**18


@login_not_required
@require_safe
def plain(request: HttpRequest, name: str) -> HttpResponseBase:
    """Open to anyone, like any release of a free program: these hold no address and no token."""
    shelf = Shelf.of_portal()
    for installer in shelf.installers().values():
        if installer.file == name:
            return attachment(installer, _read(shelf.path / name), installer.size)
    message = "The portal has no such installer. Copy the command from its page again.\n"
    return HttpResponse(message, "text/plain", status=404)


def attachment(installer: Installer, chunks: Iterator[bytes], size: int) -> Download:
    headers = {
        "Content-Type": "application/octet-stream",
        "Content-Length": str(size),
        "Content-Disposition": content_disposition_header(True, installer.file) or "",
    }
    return Download(chunks, 200, headers)


def _read(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
