"""Joining, cutting and comparing strings."""

from itertools import dropwhile
from typing import Any

from ..limits import CHARACTERS_PER_STEP, MAX_STRING, LimitExceeded
from ..scope import Items, Run
from ..values import ERROR, UNDEFINED, Special, decode, encode, fold
from .conversions import as_strings, string
from .registry import function, only_strings

BLANKS = " \t\n\r\v\f"


def joined(run: Run, separator: str, parts: list[str]) -> str:
    """`separator.join(parts)`, refused before it is built if it would be too long."""
    length = sum(map(len, parts)) + len(separator) * (len(parts) - 1)
    if length > MAX_STRING:
        raise LimitExceeded
    run.spend(max(length, 0) // CHARACTERS_PER_STEP)
    return separator.join(parts)


def cut(run: Run, text: str, delimiters: str) -> list[str]:
    """The pieces between any of the delimiters, empty ones included."""
    if not delimiters:
        return [text]
    run.spend(len(delimiters))
    first = delimiters[0]
    for other in set(delimiters[1:]):
        run.spend_on(text)
        text = text.replace(other, first)
    run.spend(text.count(first))
    return text.split(first)


@function("strcat")
def concatenate(run: Run, *values: Any) -> Any:
    parts = []
    for value in values:
        if type(value) is Special:
            return value
        parts.append(string(run, value))
    return joined(run, "", parts)


@function("join")
def join(run: Run, separator: Any = "", *values: Any) -> Any:
    if not values:
        if type(separator) is not Items:
            return separator if type(separator) is Special else ""
        separator, values = "", (separator,)
    members = values[0].values(run) if len(values) == 1 and type(values[0]) is Items else values
    if separator is ERROR or ERROR in members:
        return ERROR
    parts = [string(run, value) for value in members if value is not UNDEFINED]
    if not parts and (members or separator is UNDEFINED):
        return UNDEFINED
    # HTCondor writes no separator until there is something before it.
    parts = list(dropwhile(lambda part: not part, parts))
    return joined(run, "" if separator is UNDEFINED else string(run, separator), parts)


@function("substr")
def substring(run: Run, text: Any, offset: Any, length: Any = None) -> Any:
    if text is UNDEFINED or offset is UNDEFINED or length is UNDEFINED:
        return UNDEFINED
    if type(text) is not str or type(offset) is not int or type(length) not in (int, type(None)):
        return ERROR
    return decode(encode(text)[offset:][:length])


@function("toLower", as_strings)
def lower(run: Run, text: str) -> str:
    return fold(text)


@function("toUpper", as_strings)
def upper(run: Run, text: str) -> str:
    return decode(encode(text).upper())


@function("strcmp", as_strings)
def compare(run: Run, left: str, right: str) -> int:
    return (left > right) - (left < right)


@function("stricmp", as_strings)
def compare_folded(run: Run, left: str, right: str) -> int:
    return compare(run, fold(left), fold(right))


@function("split", only_strings)
def split(run: Run, text: str, delimiters: str = ", \t") -> Items:
    """A run of delimiters is one break, but one that repeats, and is not blank, makes a field."""
    fields, position, previous = [], 0, ""
    pieces = cut(run, text, delimiters)
    run.spend(len(pieces))
    for piece in pieces:
        position += len(piece) + 1
        delimiter = text[position - 1 : position]
        if piece:
            fields.append(piece)
        if delimiter not in BLANKS:
            if not piece and delimiter == previous:
                fields.append("")
            previous = delimiter
    return Items(fields)


@function("splitUserName", only_strings)
def split_user_name(run: Run, name: str) -> Items:
    user, _, domain = name.partition("@")
    return Items([user, domain])


@function("splitSlotName", only_strings)
def split_slot_name(run: Run, name: str) -> Items:
    return Items(name.split("@", 1) if "@" in name else ["", name])
