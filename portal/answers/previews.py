"""The start of a file, as text for a page to escape. Only a raster image is shown as it is."""

import csv
import io
from itertools import islice

from portal.storage import blobs
from roost.answer_records import Preview
from roost.submit.lines import decode
from roost.submit.tables import likely_separator

from .readers import is_binary

MAX_BYTES = 128 * 2**10
MAX_ROWS, MAX_COLUMNS, MAX_CELL = 200, 30, 200
MAX_IMAGE_BYTES = 30 * 2**20
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
_SIGNATURES = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"BM")


def is_image(name: str, size: int) -> bool:
    return name.lower().endswith(_IMAGES) and 0 < size <= MAX_IMAGE_BYTES


def of(name: str, sha256: str, size: int) -> Preview:
    data = blobs.read(sha256, MAX_BYTES)
    if is_image(name, size) and data.startswith(_SIGNATURES):
        return Preview(kind="image", size=size)
    text, cut = decode(data), size > len(data)
    if is_binary(data, text):
        return Preview(kind="binary", size=size)
    rows = _rows(text, cut) if name.lower().endswith((".csv", ".tsv")) else []
    if not rows:
        return Preview(kind="text", size=size, text=text, cut=cut)
    cut = cut or len(rows) > MAX_ROWS or any(len(row) > MAX_COLUMNS for row in rows)
    width = min(max(map(len, rows)), MAX_COLUMNS)
    shown = [[cell[:MAX_CELL] for cell in (row + [""] * width)[:width]] for row in rows[:MAX_ROWS]]
    return Preview(kind="table", size=size, text=text, rows=shown, cut=cut)


def _rows(text: str, cut: bool) -> list[list[str]]:
    lines = io.StringIO(text.rpartition("\n")[0] if cut else text, newline=None)
    reader = csv.reader(lines, delimiter=likely_separator(text[:10_000]))
    try:
        return list(islice(filter(None, reader), MAX_ROWS + 1))
    except csv.Error:
        return []
