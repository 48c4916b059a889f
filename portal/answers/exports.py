"""The table as a file for a spreadsheet, in which text stays text."""

import csv
import io
import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from django.http import HttpResponseBase

from portal.refusals import Refusal
from portal.storage import blobs, ranges
from portal.storage.store import incoming, spool
from portal.storage.streaming import Download
from roost.answer_records import Progress, Value

from .cells import NO_NUMBERS, number_in
from .table import Field, Table

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_XLSX_ROWS = 2**20 - 1
_XLSX_CELLS = 4_000_000  # nothing is sent until all are written, which takes about a minute
_FORMULA_STARTS = tuple("=+-@\t\r\n＝＋－＠")

Rows = Iterator[Sequence[Value]]


def require_complete(progress: Progress) -> None:
    if not progress.is_complete:
        raise Refusal(
            f"The portal has read {progress.read:,} of {progress.jobs:,} jobs. Ask again shortly.",
            code="still_reading",
            status=409,
        )


def response(
    table: Table, procs: Sequence[int], fields: Sequence[Field], kind: str
) -> HttpResponseBase:
    """`kind` is "csv" or "xlsx". A last column says why cells are empty."""
    require_complete(table.progress)
    if kind == "xlsx" and len(procs) > min(_XLSX_ROWS, _XLSX_CELLS // len(fields)):
        raise Refusal(
            f"A workbook may have {_XLSX_ROWS:,} rows and {_XLSX_CELLS:,} cells. Filter the "
            "table, choose fewer columns, or export it as CSV.",
            code="too_large",
        )
    rows = _rows(table, procs, fields)
    headers = ranges.INERT | {
        "Content-Type": XLSX if kind == "xlsx" else "text/csv; charset=utf-8",
        "Content-Disposition": f'attachment; filename="batch-{table.batch.pk}.{kind}"',
    }
    return Download(_xlsx(rows) if kind == "xlsx" else _csv(rows), 200, headers)


def _rows(table: Table, procs: Sequence[int], fields: Sequence[Field]) -> Rows:
    names, notes = [field.name for field in fields], "notes"
    while notes in names:
        notes += "_"
    has_notes = any(field.source for field in fields)
    yield [*names, notes] if has_notes else names
    for row in table.records(procs, fields):
        told = (f"{name}: {gap}" if gap.startswith("It") else gap for name, gap in row.gaps.items())
        yield [*row.values, " ".join(dict.fromkeys(told)) or None] if has_notes else row.values


def _csv(rows: Rows) -> Iterator[bytes]:
    """With a BOM, without which Excel takes the file for its local code page."""
    text = io.StringIO()
    text.write("\ufeff")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        writer.writerow([_defused(value) if isinstance(value, str) else value for value in row])
        if text.tell() > blobs.READ_BYTES:
            yield text.getvalue().encode()
            text.seek(0)
            text.truncate()
    yield text.getvalue().encode()


def _defused(text: str) -> str:
    """A spreadsheet runs even a quoted cell that starts like a formula."""
    if not text.lstrip(" ").startswith(_FORMULA_STARTS):
        return text
    return text if number_in(text) is not None or text.lower() in NO_NUMBERS else f"'{text}"


def _xlsx(rows: Rows) -> Iterator[bytes]:
    from xlsxwriter import Workbook

    with spool() as file, tempfile.TemporaryDirectory(dir=incoming()) as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        with Workbook(file, options) as book:
            sheet, header = book.add_worksheet("Results"), next(rows)
            as_text, bold = book.add_format({"num_format": "@"}), book.add_format({"bold": True})
            for place, name in enumerate(header):
                sheet.set_column(place, place, min(max(len(str(name)) + 4, 12), 40))
            for number, row in enumerate(chain([header], rows)):
                for place, value in enumerate(row):
                    if isinstance(value, str):
                        _write_text(sheet, number, place, value, as_text if number else bold)
                    elif value is not None:
                        sheet.write_number(number, place, value)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, number, len(header) - 1)
        file.seek(0)
        yield from iter(lambda: file.read(blobs.READ_BYTES), b"")


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take it for its own markup, and copy it into the XML as it is.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)
