"""The cells of an xlsx workbook, as the text that was typed into them."""

import datetime
import io
import re
import warnings as python_warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from itertools import islice
from typing import Any
from xml.parsers import expat

import openpyxl

from . import limits
from .findings import Mistake, shown

_PADDED = re.compile(r"(0+)(?:\.(0+))?")
_HIDDEN = re.compile(rb"""hidden\s*=\s*["'](?:1|true)""")

Sheet = tuple[list[tuple[int, list[str]]], set[int]]  # numbered rows, and which are hidden


def sheet_rows(data: bytes, sheet: str, warnings: list[str]) -> Sheet:
    """Of the named sheet, or of the first that holds a table."""
    try:
        with python_warnings.catch_warnings(action="ignore"):  # about styles that it cannot keep
            _check_size(data)
            return _rows(data, sheet, warnings)
    except Mistake:
        raise
    except Exception:  # a damaged file fails anywhere in zipfile, the XML parser or openpyxl
        raise Mistake(
            "table",
            "It cannot be read as an xlsx workbook: it is damaged, has a password, or is an xls or "
            "ods file. Save it again, as xlsx or as CSV.",
        ) from None


def _check_size(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(each.file_size for each in archive.infolist()) > limits.ITEM_BYTES:
            most = limits.ITEM_BYTES // limits.MB
            raise limits.TooLarge(f"It unpacks to more than {most} MB. Save the sheet as CSV.")


def _open(data: bytes, *, values: bool) -> closing[Any]:
    return closing(
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values, keep_links=False)
    )


def _rows(data: bytes, name: str, warnings: list[str]) -> Sheet:
    with _open(data, values=True) as book:
        sheet = _choose(book.worksheets, name, warnings)
        rows, blanks = [], set[str]()
        for number, cells in _cells(sheet):
            rows.append((number, [_text(cell) for cell in cells]))
            # Cells that exist but have no value; a formula that gave "" has the type "str".
            unset = (cell for cell in cells if cell.value is None and cell.data_type == "n")
            blanks.update(cell.coordinate for cell in unset if hasattr(cell, "coordinate"))
        hidden = _hidden_rows(sheet)
    if blanks:
        _check_formulas(data, sheet.title, blanks)
    return rows, hidden


def _hidden_rows(sheet: Any) -> set[int]:
    """By hand or by a filter. openpyxl tells this only of a workbook that it has loaded whole."""
    with sheet._get_source() as source:
        xml = source.read()
    hidden, number = set[int](), 0

    def element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal number
        if tag.rpartition(":")[2] == "row":
            number = int(float(attributes.get("r", number + 1)))
            if attributes.get("hidden") in ("1", "true"):
                hidden.add(number)

    if _HIDDEN.search(xml):
        parser = expat.ParserCreate()
        parser.StartElementHandler = element
        parser.Parse(xml, True)
    return hidden


def _choose(sheets: list[Any], name: str, warnings: list[str]) -> Any:
    if name:
        for sheet in sheets:
            if sheet.title.strip().lower() == name.strip().lower():
                return sheet
        titles = shown(", ".join(sheet.title for sheet in sheets))
        raise Mistake("table", f"It has no sheet {shown(name)}, only {titles}.")
    visible = (sheet for sheet in sheets if sheet.sheet_state == "visible")
    widths = [(_width(sheet), sheet) for sheet in islice(visible, 20)]
    # A cover sheet has lines of text, but no columns.
    filled = [sheet for width, sheet in sorted(widths, key=lambda each: each[0] < 2) if width]
    if len(filled) > 1:
        other = f'"{filled[1].title}"' if re.search("[,()]", filled[1].title) else filled[1].title
        warnings.append(
            f"Its sheet {shown(filled[0].title)} is used. "
            f'For another, write "from table(sheet={other})".'
        )
    return (filled or sheets)[0]


def _width(sheet: Any) -> int:
    """The most values in one of a sheet's first rows."""
    rows = islice(_cells(sheet), 50)
    return max((sum(cell.value is not None for cell in cells) for _, cells in rows), default=0)


def _cells(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # the recorded size is often wrong
    count = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        count += len(cells) or 1
        if count > limits.CELLS:
            raise limits.TooLarge(f"A sheet may have at most {limits.CELLS:,} cells.")
        if cells:
            yield number, cells


def _check_formulas(data: bytes, title: str, blanks: set[str]) -> None:
    with _open(data, values=False) as book:
        for _, cells in _cells(book[title]):
            for cell in cells:
                if cell.data_type == "f" and cell.coordinate in blanks:
                    raise Mistake(
                        "table",
                        f"The formula in {cell.coordinate} has no stored result. "
                        f"Open the file in Excel or LibreOffice, and save it.",
                    )


def _text(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case bool(value):
            return "TRUE" if value else "FALSE"
        case int(value) | float(value):
            return _number(value, cell.number_format)
        case datetime.datetime() as value if value.time() == datetime.time():
            return str(value if "h" in cell.number_format.lower() else value.date())
        case datetime.timedelta() as value:
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case value:
            return str(value).replace("_x000D_", "")


def _number(value: int | float, layout: str) -> str:
    """With the 15 digits that a spreadsheet has. A format may add zeros, but never rounds."""
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    if 1e-9 <= abs(value) < 1e15:
        text = f"{Decimal(text):f}"
    if padded := _PADDED.fullmatch(layout[:40]):
        formatted = f"{Decimal(text):0{len(padded[0])}.{len(padded[2] or '')}f}"
        return formatted if Decimal(formatted) == Decimal(text) else text
    return text
