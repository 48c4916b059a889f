"""Parameter tables: CSV, TSV and xlsx files whose header names the variables."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from .findings import Mistake, shown
from .lines import UNDECODABLE, decode
from .queues import check_size

Row = tuple[int, list[str]]  # its number in the file, and its cells

_SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|"}
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|\d{1,3}(?:[. \u00a0\u202f]\d{3})+),\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?:(?:[ '\u00a0\u202f]\d{3})+|(?:,\d{3})+\.\d+|(?:,\d{3}){2,})"
)
_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|average|mean):?", re.I)
# A CSV has them in the spreadsheet's language.
_FORMULA_ERROR = re.compile(
    r"#(?:N/A|NV|N/[BD]|NAME\?|NOME?\?|NAAM\?|¿NOMBRE\?|¡?(?:DIV/0|DEEL/0|NULL|NUL|NULO|NUM|"
    r"ZAHL|NOMBRE|GETAL|REF|BEZUG|RIF|VERW|VALUE|WERT|VALEUR|VALORE?|WAARDE|SPILL|CALC)!)|Err:\d{3}"
)
# What a spreadsheet shows, and so saves as CSV, of a number that is too long for its cell.
_CUT_NUMBER = re.compile(r"-?\d[.,]\d{4,5}E\+1[1-9]|#{4,}")
_OPTION = re.compile(r'(?:"[^"]*+"|[^,])++')
_INVISIBLE = re.compile(r"[\u200b\ufeff]")


class Options(NamedTuple):
    """What may stand in `from table(...)`."""

    sheet: str = ""
    separator: str = ""
    encoding: str = ""
    decimal: str = ""  # comma: write 0,5 as 0.5. point: leave every cell as it is
    prefix: str = ""


class Table(NamedTuple):
    names: list[str]
    columns: list[list[str]]
    warnings: list[str]
    hidden: dict[int, int]  # a hidden row's number in the sheet, by its place in the columns

    def column(self, name: str) -> list[str]:
        for each, column in zip(self.names, self.columns, strict=True):
            if each.lower() == name.lower():
                return column
        names = shown(", ".join(self.names))
        raise Mistake("table", f"The table has no column {shown(name)}. Its header is {names}.")


def parse_options(text: str) -> Options:
    given = {}
    for option in filter(str.strip, _OPTION.findall(text)):
        key, _, value = (each.strip() for each in option.partition("="))
        if key.lower() not in Options._fields or not value:
            known = ", ".join(f"{name}=" for name in Options._fields)
            hint = " Put a name with a comma in double quotes." if "sheet" in given else ""
            message = f"{shown(option.strip())} is not one of a table's {known}.{hint}"
            raise Mistake("table", message)
        given[key.lower()] = value.strip('"')
    options = Options(**given)
    if options.separator not in ("", *_SEPARATORS):
        raise Mistake("table", f"A table's separator is one of {', '.join(_SEPARATORS)}.")
    if options.decimal not in ("", "comma", "point"):
        raise Mistake("table", 'Write "decimal=comma" or "decimal=point".')
    return options


def variable_name(heading: str) -> str:
    """A heading as macros spell it: "Size (mm)" is Size_mm."""
    return re.sub(r"[^\w.]+", " ", heading).strip().replace(" ", "_")


def read_table(data: bytes, name: str, options: Options) -> Table:
    """`name` is for messages. Raises Mistake."""
    warnings: list[str] = []
    try:
        separator, hidden = "", set[int]()
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            from .workbooks import sheet_rows

            rows, hidden = sheet_rows(data, options.sheet, warnings)
            rows = _from_header(_filled(rows), warnings)
        else:
            text, separator = _text_and_separator(data, options)
            rows = _from_header(_filled(_text_rows(text, separator)), warnings)
            if len(rows[0][1]) == 1 and not options.separator and separator != ",":
                # With one column, what looked like the separator may be text in its cells.
                ragged = any(len(cells) > 1 for _, cells in rows)
                rows = _filled(_text_rows(text, ",")) if ragged else rows
        table = _columns(rows, warnings)
        numbers = [number for number, _ in rows[1:]]
        if hidden:
            table.hidden.update(each for each in enumerate(numbers) if each[1] in hidden)
        for heading, column in zip(table.names, table.columns, strict=True):
            _mend_decimals(heading, column, numbers, separator, options, warnings)
    except Mistake as mistake:
        raise Mistake(mistake.code, f"{name}: {mistake}") from None
    return table._replace(warnings=[f"{name}: {warning}" for warning in warnings])


def _text_and_separator(data: bytes, options: Options) -> tuple[str, str]:
    try:
        text = data.decode(options.encoding, "replace") if options.encoding else decode(data)
    except (LookupError, ValueError):
        raise Mistake("table", f"There is no encoding {shown(options.encoding)}.") from None
    if declared := re.match(r'"?sep=([;,|\t])"?[;,|\t]*(?=[\r\n])', text, re.I):
        return text[declared.end() :], declared[1]
    return text, _SEPARATORS.get(options.separator) or likely_separator(text[:50_000])


def likely_separator(start: str) -> str:
    """The one that splits the most lines evenly. A heading may hold any of the others."""
    lines = [line for line in re.sub(r'"[^"]*"', "x", start).splitlines() if line.strip()][:50]

    def fit(separator: str) -> tuple[int, bool]:
        counts = [line.count(separator) for line in lines]
        # The header comes first, unless a title or two stand above it.
        header = next(filter(None, counts[:5]), 0)
        return (counts.count(header) if header else 0), bool(counts and counts[0])

    best = max(_SEPARATORS.values(), key=fit)
    lone_heading = len(lines) > 1 and best not in lines[0] and best in lines[1]
    if lone_heading and all(_NUMBER.fullmatch(line.strip()) for line in lines[1:]):
        return ";"  # one column of numbers with decimal commas
    return best if fit(best)[0] and (fit(best)[1] or best == "," or fit(best)[0] > 1) else ","


def _text_rows(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text.rstrip("\x1a"), newline=None)
    if separator != "\t":
        # The csv module would refuse a typed space between a closing quote and the separator.
        padding = re.compile(rf'("(?:[^"]|"")*+"?)(?: ++(?=[{separator}\n]|\Z))?')
        lines = io.StringIO(padding.sub(r"\1", lines.read()) if '" ' in text else lines.read())
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise Mistake(
            "table",
            f"Row {number} cannot be read ({error}). A cell that starts with a double quote must "
            f'end with one, and one inside it is written twice: "".',
        ) from None


def _filled(rows: Iterable[Row]) -> list[Row]:
    """The rows that hold something, trimmed, without the empty cells at their ends."""
    kept, width = [], 0
    for number, cells in rows:
        whole = "".join(cells)
        if UNDECODABLE in whole or "\0" in whole:
            raise Mistake(
                "encoding",
                f'Row {number} is not UTF-8 text. Save the file as "CSV UTF-8" or as xlsx, or name '
                f'its encoding, as in "from table(encoding=cp1252)".',
            )
        if not whole.isascii():
            cells = [_INVISIBLE.sub("", cell) for cell in cells]
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if "#" in whole or "Err:" in whole:
            for cell in filter(_FORMULA_ERROR.fullmatch, cells):
                raise Mistake("table", f"Row {number} holds a formula's error, {cell}. Mend it.")
        if cells:
            kept.append((number, cells))
            width = max(width, len(cells))
            check_size(len(kept) - 1, width)
    return kept


def _from_header(rows: list[Row], warnings: list[str]) -> list[Row]:
    """Without the titles above the header: lone cells over a wider table."""
    if not rows:
        raise Mistake("table", "It is empty. It needs a header row, and then a row for each job.")
    start = next((n for n, (_, cells) in enumerate(rows[:10]) if sum(map(bool, cells)) > 1), 0)
    if not start:
        return rows
    below = rows[start + 1 :]
    wide = sum(len(cells) > 1 for _, cells in below)
    headings = filter(None, rows[start][1])
    if wide * 2 <= len(below) or any(map(_NUMBER.fullmatch, headings)):
        return rows
    warnings.append(f"Row {rows[start][0]} is taken as the header, and what is above as a title.")
    return rows[start:]


def _columns(rows: list[Row], warnings: list[str]) -> Table:
    (_, header), body = rows[0], rows[1:]
    for number, cells in body:
        if len(cells) > len(header):
            raise Mistake(
                "table",
                f"Row {number} has {len(cells)} cells, but the header has {len(header)}. Name each "
                f"column in one row, and put double quotes around a cell that holds the separator.",
            )
        if len(header) > 1 and cells == header:
            raise Mistake("table", f"Row {number} repeats the header. Remove it.")
    if all(map(_NUMBER.fullmatch, filter(None, header))):
        raise Mistake("table", "Its first row holds numbers. Add a header that names the columns.")
    table, seen = Table([], [], warnings, {}), set()
    for position, heading in enumerate(header):
        column = [cells[position] if position < len(cells) else "" for _, cells in body]
        name = variable_name(heading)
        if name.lower() in seen:
            raise Mistake("table", f"Two columns are named {shown(name)}. Rename one.")
        if name:
            seen.add(name.lower())
            table.names.append(name)
            table.columns.append(column)
        elif any(column):
            warnings.append(f"Column {position + 1} has no name, so it is left out.")
    if not seen:
        raise Mistake("table", "Its header names no column. Use letters and digits.")
    warnings += islice(_doubts(table, body), 3)
    return table


def _doubts(table: Table, body: list[Row]) -> Iterator[str]:
    for number, cells in body[1:][-1:]:
        if _TOTAL.fullmatch(cells[0]) and any(map(_NUMBER.fullmatch, cells)):
            yield f"Row {number} looks like a total, yet makes a job. Remove it if it is one."
    for name, column in zip(table.names, table.columns, strict=True):
        if "" in column and any(column):
            yield f"Row {body[column.index('')][0]} has no {name}, yet makes a job."
        for cell in islice(filter(_CUT_NUMBER.fullmatch, column), 1):
            yield (
                f"Row {body[column.index(cell)][0]} has {name} = {shown(cell)}, so the spreadsheet "
                f"may have dropped digits. If so, save the original as xlsx."
            )
        for cell in islice(filter(_GROUPED.fullmatch, column), 1):
            yield (
                f"Row {body[column.index(cell)][0]} has {name} = {shown(cell)}, and jobs get that "
                f"text. For a plain number, save the table without thousands separators."
            )


def _mend_decimals(
    name: str,
    column: list[str],
    numbers: list[int],
    separator: str,
    options: Options,
    warnings: list[str],
) -> None:
    """Where the decimal mark is a comma, a spreadsheet saves 0.5 as 0,5 between semicolons."""
    found = [n for n, cell in enumerate(column) if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
    if not found or options.decimal == "point" or not (separator or options.decimal):
        return
    if not options.decimal:
        cell = f"Row {numbers[found[0]]} has {name} = {column[found[0]]}."
        keep = 'To keep the text as it is, write "from table(decimal=point)".'
        convert = 'If the comma is a decimal mark, write "from table(decimal=comma)".'
        if not all(_NUMBER.fullmatch(c) or _DECIMAL_COMMA.fullmatch(c) for c in column if c):
            return
        if separator != ";":
            warnings.append(f"{cell} Jobs get it with its comma. {convert}")
            return
        if all(_THOUSANDS.fullmatch(column[n]) for n in found):
            raise Mistake("table", f"{cell} That may be thousands. {convert} {keep}")
        warnings.append(f"{cell} Jobs get such numbers with a decimal point. {keep}")
    for n in found:
        column[n] = re.sub(r"[.\s]", "", column[n]).replace(",", ".")
