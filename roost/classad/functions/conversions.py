"""Tests of a value's type, and conversions between types."""

import re
from typing import Any

from ..scope import Code, Items, Run, Scope
from ..time_text import instant_text, span_text
from ..unparser import DISPLAY
from ..values import (
    ERROR,
    NUMBERS,
    SCALARS,
    TIMES,
    UNDEFINED,
    AbsTime,
    RelTime,
    Special,
    fold,
    truncate,
)
from .registry import Argument, form, function

# What C's strtod() takes from the start of a string.
_LEADING_NUMBER = re.compile(
    r"""\s*+ (?: (?P<hex> [-+]? 0x (?: [0-9a-f]++ \.? [0-9a-f]*+ | \.[0-9a-f]++ ) (?:p[-+]?\d++)? )
               | [-+]? (?: (?: \d++ \.? \d*+ | \.\d++ ) (?:e[-+]?\d++)? | inf | nan ) )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def _type_test(name: str, kind: type | Special) -> None:
    @form(name)
    def test(argument: Argument) -> Code:
        code = argument.code
        if isinstance(kind, Special):
            return lambda scope: code(scope) is kind
        return lambda scope: type(code(scope)) is kind


_type_test("isUndefined", UNDEFINED)
_type_test("isError", ERROR)
_type_test("isBoolean", bool)
_type_test("isInteger", int)
_type_test("isReal", float)
_type_test("isString", str)
_type_test("isList", Items)
_type_test("isClassAd", Scope)
_type_test("isAbsTime", AbsTime)
_type_test("isRelTime", RelTime)


def real_of(value: Any) -> float | None:
    """The number that a value stands for, if any."""
    if type(value) in NUMBERS:
        return float(value)
    if type(value) in TIMES:
        return float(truncate(value.seconds))
    if type(value) is not str or not (found := _LEADING_NUMBER.match(value)):
        return None
    try:
        return float.fromhex(found["hex"]) if found["hex"] else float(found[0])
    except OverflowError:
        return float("-inf" if found["hex"][0] == "-" else "inf")


@function("real")
def real(run: Run, value: Any) -> Any:
    number = real_of(value)
    if number is None:
        return UNDEFINED if value is UNDEFINED else ERROR
    return number


@function("int")
def integer(run: Run, value: Any) -> Any:
    if type(value) is int:
        return value
    number = real(run, value)
    return number if isinstance(number, Special) else truncate(number)


@function("bool")
def boolean(run: Run, value: Any) -> Any:
    if type(value) in NUMBERS:
        return bool(value)
    if type(value) is RelTime:
        return bool(value.seconds)
    if type(value) is str:
        return {"true": True, "false": False}.get(fold(value), UNDEFINED)
    return UNDEFINED if value is UNDEFINED else ERROR


@function("string")
def string(run: Run, value: Any) -> Any:
    if type(value) is str or type(value) is Special:
        return value
    return _time_text(value) if type(value) in TIMES else shown(run, value)


def as_strings(run: Run, values: list[Any]) -> Special | None:
    """Convert every argument as `string()` does. Undefined wins over error."""
    for index, value in enumerate(values):
        if type(value) is Special:
            return UNDEFINED if UNDEFINED in values else ERROR
        if type(value) is not str:
            values[index] = string(run, value)
    return None


def shown(run: Run, entry: Any) -> str:
    """A value or an expression as text. The members of lists and records stay unevaluated."""
    if type(entry) is Items:
        text = DISPLAY.list_of([shown(run, member) for member in entry.entries])
    elif type(entry) is Scope:
        ad = entry.ad
        text = DISPLAY.record([(name, shown(run, ad.find(name.lower()))) for name in ad.names()])
    elif type(entry) in TIMES:
        text = f'{"absTime" if type(entry) is AbsTime else "relTime"}("{_time_text(entry)}")'
    else:
        text = DISPLAY.constant(entry) if type(entry) in SCALARS else DISPLAY.write(entry.node)
    run.spend(2 + len(text))
    return text


def _time_text(value: AbsTime | RelTime) -> str:
    return instant_text(value) if isinstance(value, AbsTime) else span_text(value.seconds)
