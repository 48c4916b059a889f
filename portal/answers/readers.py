"""Finds named values in what a job wrote: JSON, a table, or `name=value` lines."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from portal.pages.templatetags.ui import size
from roost.submit import tables
from roost.submit.findings import Mistake
from roost.submit.lines import decode

from .cells import NO_NUMBERS, Cell, number_in, typed

MAX_BYTES = 2**20
MAX_VALUES = 100
MAX_NAME = 100
MAX_TEXT = 500
MAX_LIST = 10
_MAX_LINE = 20_000
_TABLES = (".csv", ".tsv")
_JSON_LINES = (".jsonl", ".ndjson")

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PAIR = re.compile(
    r"""(?<![^\s,;|(\[])([^\W\d][\w./@%-]*+)\s*+=(?!=)\ *+"""
    r"""("[^"]*+"|'[^']*+'|(?:[^\s,;|=]|,(?=\d))*+)(?!=)"""
)
_ONE_PAIR = re.compile(r"([^\W\d][\w./@%()\[\] -]*+)\s*([=:])\s*([^=]*)")
_LABELLED_NUMBER = re.compile(r"(?<![^\s,;|])([^\W\d][\w./@%-]*+): ++([^\s,;|]++)(?![^\s,;|]|,\d)")
_DECIMAL_COMMA = re.compile(r"[-+]?(?:0,\d+|\d+,(?:\d{1,2}|\d{4,}))(?:[eE][-+]?\d+)?")
_PYTHON = re.compile(
    r""""(?:[^"\\]|\\.)*+"?|'(?P<text>[^']*+)'|np\.\w+\((?P<number>[^()']++)\)|\w++|[()]"""
)
_JSON_WORDS = {"True": "true", "False": "false", "None": "null", "nan": "NaN", "inf": "Infinity"}
_JSON_WORDS |= {"(": "[", ")": "]"}
_NAME_HEADINGS = {"name", "key", "metric", "parameter", "variable", "quantity", "measure"}


class Unreadable(Exception):
    """Its text completes a sentence that begins with the file's name."""


class Gap(NamedTuple):
    reason: str


class _Number(str):
    """A JSON number as it was written, so that long digits survive."""


Found = dict[str, Cell | Gap]
_JSON = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=str, strict=False)


def is_read_from_its_end(name: str) -> bool:
    """In lines the last value wins, so the end of a long file tells the truth."""
    return not name.lower().endswith((".json", *_TABLES))


def is_binary(data: bytes, text: str) -> bool:
    """A few undecodable bytes are another code page's letters."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return ("\0" in text if is_wide else b"\0" in data) or text.count("\ufffd") > len(text) // 5 + 2


def too_large(byte_count: int) -> str:
    return f"is {size(byte_count)}, and at most {size(MAX_BYTES)} is read"


def read(name: str, data: bytes) -> Found:
    """Raises Unreadable."""
    text, name = decode(data), name.lower()
    if is_binary(data, text):
        raise Unreadable("is binary")
    if not (text := text.strip()):
        raise Unreadable("is empty")
    if name.endswith(_TABLES):
        found = _table(text)
    elif name.endswith((".json", *_JSON_LINES)):
        found = _json(text)
    else:
        found = _any_text(_COLOUR.sub("", text))
    if not found:
        raise Unreadable("holds no values")
    return {_tidy(key)[:MAX_NAME].strip() or "value": _short(each) for key, each in found.items()}


def _tidy(text: str) -> str:
    """Without what a database cannot store."""
    return text if text.isprintable() else text.replace("\0", " ").encode(errors="replace").decode()


def _short(found: Cell | Gap) -> Cell | Gap:
    if isinstance(found, Gap) or found[0] is None:
        return found
    if len(found[0]) > MAX_TEXT:
        return Gap(f"It has {len(found[0]):,} characters, and a cell holds {MAX_TEXT}.")
    return _tidy(found[0]), found[1]


def _keep(found: Found, name: str, value: Cell | Gap) -> None:
    if name in found or len(found) <= MAX_VALUES:  # one more, so that the excess shows
        found[name] = value


def _json(text: str) -> Found:
    """Of several documents, as in JSON Lines, later values win."""
    found: Found = {}
    try:
        position = 0
        while position < len(text):
            document, position = _JSON.raw_decode(text, position)
            _add_document(found, document)
            while text[position : position + 1].isspace():
                position += 1
    except json.JSONDecodeError as error:
        raise Unreadable(f"is not valid JSON at line {error.lineno} ({error.msg})") from None
    except RecursionError:
        raise Unreadable("is nested too deeply") from None
    return found


def _add_document(found: Found, document: Any) -> None:
    if isinstance(document, list) and document and isinstance(document[-1], dict):
        document = document[-1]  # a table's last row
    for name, value in _flattened("" if isinstance(document, dict) else "value", document):
        _keep(found, name, value)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Cell | Gap]]:
    if isinstance(value, list | tuple) and len(value) > MAX_LIST:
        yield name, Gap(f"It is a list of {len(value):,} values.")
    elif isinstance(value, dict | list | tuple):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name[:MAX_NAME]}.{key}" if name else str(key), member)
    elif value is None:
        yield name, Gap("It is null.")
    elif isinstance(value, bool):
        yield name, (str(value).lower(), None)
    elif isinstance(value, _Number | int | float):
        yield name, typed(str(value))
    else:
        yield name, (str(value), None)


def _table(text: str) -> Found:
    """Its last row; or every row, if they are pairs of a name and a value."""
    header, *rows = _without_comments(text.splitlines())
    # A program that appends to its file may write the header each time.
    text = "\n".join([header, *(row for row in rows if row != header)])
    options = tables.Options(decimal="comma" if ";" in text[:2000] else "")
    try:
        table = tables.read_table(text.replace("\ufffd", "?").encode(), "", options)
    except Mistake as mistake:
        cause = re.split(r"(?<=\.) ", str(mistake).removeprefix(": "))[0].rstrip(".")
        raise Unreadable(f"is not a table with a header ({cause})") from None
    if not table.columns[0]:
        raise Unreadable("has a header and no rows")
    pairs = [(name, each[-1]) for name, each in zip(table.names, table.columns, strict=True)]
    if len(table.names) == 2 and table.names[0].lower() in _NAME_HEADINGS:
        if table.names[1].lower() in ("value", "result"):
            pairs = list(zip(*table.columns, strict=True))
    elif len(table.names) == 2 and number_in(heading := _second_heading(text)) is not None:
        pairs = [(table.names[0], heading), *zip(*table.columns, strict=True)]
    found: Found = {}
    for name, cell in pairs:
        _keep(found, name, typed(cell) if cell else Gap("Its cell is empty."))
    return found


def _without_comments(lines: list[str]) -> list[str]:
    """NumPy's header starts with "#" too: it stays if numbers alone follow."""
    lines = [line for line in lines if not line.startswith("```")] or lines
    start = next((n for n, line in enumerate(lines) if not line.startswith("#")), 0)
    if start and number_in(re.split(r"[,;\t]", lines[start])[0].strip()) is not None:
        start -= 1
    return lines[start:]


def _second_heading(text: str) -> str:
    heading = re.split(r"[,;\t]", text.partition("\n")[0], maxsplit=1)[-1].strip('" ')
    return heading.replace(",", ".")


def _any_text(text: str) -> Found:
    if text[0] in "{[":
        try:
            return _json(text)
        except Unreadable:
            pass  # such as a log whose lines start with "[INFO]"
    lines = [line.strip() for line in text.splitlines() if len(line) <= _MAX_LINE]
    found: Found = {}
    for line in lines:
        if line.startswith("{") and line.endswith("}"):
            _add_printed(found, line)
        elif ("=" in line or ": " in line) and not line.startswith("#"):
            for name, value in _pairs(line):
                _keep(found, name, value)
    return found or _unnamed(text, lines)


def _add_printed(found: Found, line: str) -> None:
    """One line of JSON, or a dict as Python prints it."""
    with suppress(ValueError, RecursionError):
        _add_document(found, _JSON.decode(_PYTHON.sub(_as_json, line)))


def _as_json(found: re.Match[str]) -> str:
    if found["number"]:
        return _JSON_WORDS.get(found["number"], found["number"])
    if found["text"] is not None:
        return json.dumps(found["text"].replace("\\\\", "\\"))
    return _JSON_WORDS.get(found[0], found[0])


def _pairs(line: str) -> list[tuple[str, Cell | Gap]]:
    whole = _ONE_PAIR.fullmatch(line)
    if whole and whole[2] == "=":
        pairs = [(whole[1], whole[3])]
    elif "=" in line:
        pairs = _PAIR.findall(line)
    else:  # prose has colons too, so these count only before a number
        pairs = [(whole[1], whole[3])] if whole and _is_measure(whole[3]) else []
        pairs = pairs or [each for each in _LABELLED_NUMBER.findall(line) if _is_measure(each[1])]
    return [(name.strip(), _written(value.strip())) for name, value in pairs]


def _is_measure(text: str) -> bool:
    return number_in(text) is not None or text.lower() in NO_NUMBERS


def _written(text: str) -> Cell | Gap:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1], None
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    return typed(text) if text else Gap("Nothing follows its name.")


def _unnamed(text: str, lines: list[str]) -> Found:
    """Bare numbers on one line, or a table that was printed."""
    if len(lines) == 1 and all(map(_is_measure, words := lines[0].split())):
        names = [f"value.{n}" for n in range(len(words))] if len(words) > 1 else ["value"]
        return dict(zip(names[:MAX_LIST], map(typed, words), strict=False))
    for separator in ",;\t":
        widths = {line.count(separator) for line in lines if line}
        if len(lines) > 1 and len(widths) == 1 and widths != {0}:
            found = _table(text)
            return (
                found
                if any(len(each) > 1 and each[1] is not None for each in found.values())
                else {}
            )
    return {}
