"""Lets nginx send a blob's bytes, once the portal has checked who asks."""

from django.conf import settings

from portal.storage import blobs, ranges
from portal.storage.exchange import Exchange


def suits(exchange: Exchange, size: int, part: ranges.Part) -> bool:
    """nginx and S3 apply a plain Range, and know nothing of the portal's ETag."""
    plain = part.status == (206 if exchange.header("range") else 200)
    conditional = exchange.header("if-range") or exchange.scope["method"] != "GET"
    return settings.ROOST_NGINX_BLOBS and size > blobs.MAX_ROW_BYTES and plain and not conditional


def headers(sha256: str, part: ranges.Part) -> dict[str, str]:
    if not settings.ROOST_S3:
        place = {"X-Accel-Redirect": f"/_blobs/{sha256[:2]}/{sha256}"}
    else:
        from portal.storage import s3

        link = s3.connected(settings.ROOST_S3).link(sha256)
        place = {"X-Accel-Redirect": "/_s3/", "X-Roost-Blob-Url": link}
    kept = {name: value for name, value in part.headers.items() if name != "Content-Range"}
    return {**kept, **place, "Content-Length": "0"}
