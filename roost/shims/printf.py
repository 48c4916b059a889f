"""One `-format FORMAT EXPR`."""

import math
import re

from roost.classad import Ad, Expr, Value, tree

from . import spelling
from .console import date, duration

_CONVERSION = re.compile(r"%%|%([-+ #0]*)(\d{0,4})(\.\d{0,4})?[hlLqjzt]*([diuxXocfFeEgGsvVrRTY])")
_ESCAPE = re.compile(r"\\([abfnrtv\\\"'?])")
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


def raw(expression: Expr, ad: Ad) -> str:
    """An attribute's own expression, unevaluated."""
    if not isinstance(expression.node, tree.Name):
        return spelling.expression(expression)
    found = ad.lookup(expression.node.name)
    return spelling.expression(found) if found else "undefined"


class Format:
    def __init__(self, text: str, expression: Expr) -> None:
        self.expression = expression
        text = _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), text)
        found = next((each for each in _CONVERSION.finditer(text) if each[4]), None)
        start, end = found.span() if found else (len(text), len(text))
        self._before, self._after = text[:start].replace("%%", "%"), text[end:].replace("%%", "%")
        self._flags, self._width, self._precision, self._kind = (
            found.groups("") if found else ("",) * 4
        )
        if self._kind in ("T", "Y"):  # HTCondor prints nothing after a time
            self._after = ""

    def __call__(self, ad: Ad) -> str:
        """A value that does not suit the conversion leaves only the field's width in spaces."""
        if not self._kind:
            return self._before
        kind, value = self._converted(ad)
        if value is None:
            return " " * int(self._width or 0)
        return (
            self._before
            + f"%{self._flags}{self._width}{self._precision}{kind}" % value
            + self._after
        )

    def _converted(self, ad: Ad) -> tuple[str, str | float | None]:
        kind = self._kind
        if kind in "rR":
            return "s", raw(self.expression, ad)
        value = self.expression.evaluate(ad)
        if kind in "vV":
            return "s", spelling.bare(value) if kind == "v" else spelling.quoted(value)
        if kind == "s":
            return kind, self._string(value, ad)
        if not isinstance(value, int | float):
            return kind, None
        if kind in "fFeEgG":
            return kind, float(value)
        if not math.isfinite(value):
            return kind, None
        if kind in "TY":
            return "s", f"{duration(value):>12}" if kind == "T" else date(value % 2**35)
        return kind, int(value) if kind in "di" else int(value) % (256 if kind == "c" else 2**64)

    def _string(self, value: Value, ad: Ad) -> str | None:
        if isinstance(value, str):
            return value
        node = self.expression.node
        return raw(self.expression, ad) if isinstance(node, tree.Name) and node.name in ad else None
