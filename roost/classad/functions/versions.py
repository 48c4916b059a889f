"""Orders strings in which runs of digits count as numbers."""

import re
from typing import Any

from ..operators import COMPARISONS
from ..scope import Run
from ..values import ERROR, UNDEFINED, encode
from .conversions import as_strings
from .registry import function

_DIGITS = re.compile(rb"[0-9]*")


@function("versioncmp", as_strings)
def compare(run: Run, left_text: str, right_text: str) -> int:
    """The order is 000, 00, 01, 010, 09, 0, 1, 9, 10: leading zeros make a fraction."""
    if left_text == right_text:
        return 0
    left, right = encode(left_text) + b"\0", encode(right_text) + b"\0"
    shorter = min(len(left), len(right))
    run.spend(4 + shorter // 8)
    at = next((index for index in range(shorter) if left[index] != right[index]), shorter - 1)
    start = len(left[:at].rstrip(b"0123456789"))
    left_number, right_number = _digits(left, start), _digits(right, start)
    difference = _signed(left[at]) - _signed(right[at])
    if not left_number or not right_number:
        return difference
    left_zeros, right_zeros = _leading_zeros(left_number), _leading_zeros(right_number)
    if left_zeros or right_zeros:
        return right_zeros - left_zeros or difference
    return len(left_number) - len(right_number) or difference


def _leading_zeros(number: bytes) -> int:
    return len(number) - max(len(number.lstrip(b"0")), 1)


def _digits(text: bytes, start: int) -> bytes:
    found = _DIGITS.match(text, start)
    return found[0] if found else b""


def _signed(byte: int) -> int:
    return byte - 256 if byte > 127 else byte


def _relation(name: str, symbol: str) -> None:
    @function(name, as_strings)
    def relation(run: Run, left: str, right: str) -> Any:
        return COMPARISONS[symbol](compare(run, left, right), 0)


_relation("versionLT", "<")
_relation("versionLE", "<=")
_relation("versionEQ", "==")
_relation("versionGE", ">=")
_relation("versionGT", ">")


@function("version_in_range")
def in_range(run: Run, version: Any, lowest: Any, highest: Any) -> Any:
    if lowest is UNDEFINED or highest is UNDEFINED:
        return UNDEFINED
    texts = [lowest, version, highest]
    if as_strings(run, texts) is not None:
        return ERROR
    return compare(run, texts[0], texts[1]) <= 0 and compare(run, texts[1], texts[2]) <= 0
