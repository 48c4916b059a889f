"""What to answer to a request for a blob, given its Range and its conditions."""

import re
from collections.abc import Callable
from typing import NamedTuple

_RANGE = re.compile(r"bytes=\s*(\d{0,19})-(\d{0,19})\s*", re.ASCII | re.IGNORECASE)

# Whatever a browser makes of a user's bytes, they get no script and not the portal's origin.
INERT = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
OPAQUE = {"Content-Type": "application/octet-stream", "Content-Disposition": "attachment"}


class Part(NamedTuple):
    status: int
    start: int
    end: int
    headers: dict[str, str]


def select(sha256: str, size: int, header: Callable[[str], str | None]) -> Part:
    """A Range that is malformed or names several parts gets the whole blob, as HTTP allows."""
    tag = f'"{sha256}"'
    headers = {**INERT, **OPAQUE, "Accept-Ranges": "bytes", "ETag": tag}
    if tag in (header("if-none-match") or ""):
        return Part(304, 0, 0, headers)
    span = _span(header("range") or "", size) if header("if-range") in (None, tag) else None
    if span is None:
        return Part(200, 0, size, {**headers, "Content-Length": str(size)})
    start, end = span
    if start >= end:
        headers |= {"Content-Range": f"bytes */{size}", "Content-Length": "0"}
        return Part(416, 0, 0, headers)
    headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    return Part(206, start, end, {**headers, "Content-Length": str(end - start)})


def _span(text: str, size: int) -> tuple[int, int] | None:
    match = _RANGE.fullmatch(text)
    if match is None or match.groups() == ("", ""):
        return None
    first, last = match.groups()
    if not first:
        return (max(size - int(last), 0), size) if size else None
    if last and int(last) < int(first):
        return None
    return int(first), min(int(last) + 1, size) if last else size
