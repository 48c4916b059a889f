"""Ads as scripts ask for them: -af, -format, -long, -json and -xml."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from roost.classad import Ad, Expr, ParseError, parse

from . import printf, spelling
from .console import Failure
from .flags import Arguments, Given

FLAGS = {
    "af,autof|ormat: EXPR...": "These values. Modifiers: j l h V r , t n g, as in -af:jh.",
    "f|ormat FORMAT EXPR": "A value, as printf would print it.",
    "l|ong:": "Whole ads. Also -long:json, -long:xml and -long:new.",
    "json": "Whole ads, as a JSON list.",
    "jsonl": "Whole ads, as one JSON object on each line.",
    "xml": "Whole ads, as XML.",
    "at|tributes A,B": "Only these attributes of whole ads.",
}
_ROWS_FOR_WIDTHS = 10_000
_WIDTH_OF_A_REAL = 21
_XML_HEAD = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'


class _Form(NamedTuple):
    write: Callable[[spelling.Attributes], str]
    opening: str = ""
    between: str = ""
    closing: str = ""


_FORMS = {
    "long": _Form(spelling.as_long),
    "json": _Form(spelling.as_json, "[\n", ",\n", "]\n"),
    "jsonl": _Form(partial(spelling.as_json, indent=None)),
    "new": _Form(spelling.as_new, "{\n", ",\n", "}\n"),
    "xml": _Form(spelling.as_xml, _XML_HEAD, "", "</classads>\n"),
}


class _Column(NamedTuple):
    heading: str
    text: Callable[[Ad], str]
    expression: Expr | None = None  # where its value, and not its text, gives its width

    def width(self, ad: Ad) -> int:
        if self.expression is None:
            return len(self.text(ad))
        value = self.expression.evaluate(ad)
        if type(value) in (int, str):
            return len(str(value))
        return _WIDTH_OF_A_REAL if isinstance(value, float) else 0


def expression(text: str, what: str = "") -> Expr:
    try:
        return parse(text)
    except ParseError as error:
        raise Failure(f'Error: {what}"{text}" is not an expression: {error}.') from None


def reads(*expressions: Expr) -> list[str] | None:
    """The attributes that they need; None if that could be any."""
    if any(each.references.opaque for each in expressions):
        return None
    return sorted({name for each in expressions for name in each.references.all})


def job_id(ad: Ad) -> str:
    return f"{ad.evaluate('clusterid')}.{ad.evaluate('procid')}"


def padded_job_id(ad: Ad) -> str:
    return f"{ad.evaluate('clusterid')!s:>4}.{ad.evaluate('procid')!s:<3}"


class Listing:
    """False if the command line asks for none of this."""

    def __init__(self, arguments: Arguments, of_jobs: bool = True) -> None:
        self._of_jobs = of_jobs
        self._columns: list[_Column] = []
        self._expressions: list[Expr] = []
        self._prefix = self._suffix = self._opening = self._closing = ""
        self._has_headings = False
        for flag in arguments.flags:
            if flag.name == "af":
                self._add_values(flag)
            elif flag.name == "format":
                self._expressions.append(parsed := expression(flag.values[1]))
                self._columns.append(_Column("", printf.Format(flag.values[0], parsed)))
        whole = arguments.last("long", "json", "jsonl", "xml")
        self.form = (whole.modifiers.lower() or whole.name) if whole else ""
        if self.form not in ("", *_FORMS):
            raise Failure(f"Error: unrecognized argument -long:{self.form}")
        self._names = " ".join(arguments.all("attributes")).replace(",", " ").split()
        if self.form and self._columns:
            self._names += [each.text for each in self._expressions]
            self._names += ["ClusterId", "ProcId"] if of_jobs else []

    def __bool__(self) -> bool:
        return bool(self.form or self._columns)

    @property
    def attributes(self) -> list[str]:
        """What to ask the portal for. Nothing stands for everything."""
        if self.form:
            return [name for name in self._names if name.isidentifier()]
        names = reads(*self._expressions)
        return [] if names is None else [*names, "clusterid" if self._of_jobs else "name"]

    def _add_values(self, flag: Given) -> None:
        if not flag.values:
            raise Failure("Error: -autoformat requires at least one attribute parameter")
        modifiers = flag.modifiers
        self._has_headings |= "h" in modifiers
        self._prefix, self._closing = " ", "\n"
        for letter in modifiers:
            self._suffix = {",": ",", "n": "\n"}.get(letter, self._suffix)
            self._prefix = {"t": "\t", "g": ""}.get(letter, self._prefix)
        self._opening = "\n" if "g" in modifiers else ""
        added = [_value_column(text, modifiers) for text in flag.values]
        self._expressions += map(expression, flag.values)
        if "j" in modifiers and self._of_jobs:
            added.insert(0, _Column(" ID", padded_job_id if "h" in modifiers else job_id))
        labelled = "l" in modifiers and "h" not in modifiers
        self._columns += map(_labelled, added) if labelled else added

    def pieces(self, ads: Iterable[Ad], always_enclosed: bool = False) -> Iterator[str]:
        if self.form:
            return self._whole(ads, always_enclosed or self.form == "xml")
        if self._has_headings:
            return self._table(iter(ads))
        return (self._line([column.text(ad) for column in self._columns]) for ad in ads)

    def _line(self, cells: Iterable[str]) -> str:
        return self._opening + (self._suffix + self._prefix).join(cells) + self._closing

    def _table(self, ads: Iterator[Ad]) -> Iterator[str]:
        first = list(islice(ads, _ROWS_FOR_WIDTHS))
        widths = [max([len(each.heading), *map(each.width, first)]) for each in self._columns]
        sized = list(zip(self._columns, widths, strict=True))
        yield self._line(column.heading.ljust(width) for column, width in sized)
        for ad in chain(first, ads):
            yield self._line(column.text(ad).ljust(width) for column, width in sized)

    def _whole(self, ads: Iterable[Ad], always_enclosed: bool) -> Iterator[str]:
        form, begun = _FORMS[self.form], False
        for attributes in filter(None, map(self._shown, ads)):
            yield (form.between if begun else form.opening) + form.write(attributes) + "\n"
            begun = True
        if begun or always_enclosed:
            yield ("" if begun else form.opening) + form.closing

    def _shown(self, ad: Ad) -> list[tuple[str, str]]:
        texts = {name.lower(): (name, text) for name, text in ad.to_text().items()}
        if self._names:
            asked = {name.lower(): name for name in self._names}
            texts = {key: (name, texts[key][1]) for key, name in asked.items() if key in texts}
        return [texts[key] for key in sorted(texts)]


def _value_column(text: str, modifiers: str) -> _Column:
    parsed = expression(text)
    if "r" in modifiers or "o" in modifiers:
        return _Column(text, partial(printf.raw, parsed))
    spell = spelling.quoted if "V" in modifiers else spelling.bare
    if text.isidentifier() and parsed.references.bare == {text.lower()} != {"currenttime"}:
        return _Column(text, lambda ad: spell(ad.evaluate(text)), parsed)
    return _Column(text, lambda ad: spell(parsed.evaluate(ad)), parsed)


def _labelled(column: _Column) -> _Column:
    return column._replace(text=lambda ad: f"{column.heading.strip()} = {column.text(ad)}")
