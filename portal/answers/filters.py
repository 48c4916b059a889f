"""A filter is conditions joined by "and": `loss < 0.5 and state = completed and name ~ cat`."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from portal.refusals import Refusal

from .cells import exported, number_in

MAX_CONDITIONS = 10
MAX_LENGTH = 2000
_QUOTED = r"""(?:"[^"]*+"|'[^']*+')"""
_JOIN = r"\s*+(?:&&|(?<=\s)and\s)"
_CONDITION = re.compile(
    rf"""\s*+({_QUOTED}|[^"'<>=!~]++)\s*+(<=|>=|==|!=|!~|=|<|>|~)\s*+"""
    rf"""({_QUOTED}|(?!["'<>=~]).+?)(?:{_JOIN}|\s*+\Z)""",
    re.IGNORECASE,
)
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}


class Condition(NamedTuple):
    name: str
    sign: str  # of _ORDERS, or "~"
    negated: bool
    text: str
    number: float | None

    def keep(
        self, procs: Sequence[int], is_numeric: bool, column: Callable[[str], Sequence[Any]]
    ) -> list[int]:
        """Those that pass. An empty cell equals only "", and is neither less nor more."""
        wanted, negated = self.text.casefold(), self.negated
        if self.sign != "~" and is_numeric and self.number is not None:
            compare, numbers, number = _ORDERS[self.sign], column("numbers"), self.number
            return [
                proc
                for proc in procs
                if ((cell := numbers[proc]) is not None and compare(cell, number)) != negated
            ]
        if is_numeric and self.sign not in "=~" and number_in(self.text) is None:
            raise _refusal(f'{self.name} holds numbers, and "{self.text}" is not one.')
        compare, texts = _ORDERS.get(self.sign, operator.contains), column("texts")
        passing = {text for text in set(texts) if text and compare(text.casefold(), wanted)}
        if self.sign == "=" and not wanted:
            passing |= {None, ""}
        return [proc for proc in procs if (texts[proc] in passing) != negated]


def parse(text: str) -> list[Condition]:
    if len(text) > MAX_LENGTH:
        raise _refusal(f"A filter has at most {MAX_LENGTH:,} characters.")
    text, position, conditions = text.strip(), 0, []
    while position < len(text):
        found = _CONDITION.match(text, position)
        if not found or (found[3][0] not in "\"'" and re.search(r"[<>=~]|\|\|", found[3])):
            raise _refusal(
                f'"{text[position:].strip()[:100]}" is not a condition. Write a column, one of '
                '= != < <= > >= ~ !~, and a value, as in "loss < 0.5 and state = completed".'
            )
        conditions.append(_condition(*found.groups()))
        position = found.end()
    if len(conditions) > MAX_CONDITIONS:
        raise _refusal(f"A filter has at most {MAX_CONDITIONS} conditions.")
    return conditions


def _condition(name: str, sign: str, value: str) -> Condition:
    number = number_in(value)
    plain = sign.removeprefix("!").replace("==", "=")
    if plain == "=" and isinstance(exported(value, number), str):
        number = None  # more digits than a float tells apart
    return Condition(_unquoted(name.strip()), plain, sign[0] == "!", _unquoted(value), number)


def _unquoted(text: str) -> str:
    return text[1:-1] if text[:1] in ("'", '"') else text


def _refusal(message: str) -> Refusal:
    return Refusal(message, code="bad_filter")
