"""A cell keeps its text as it was written, and the number that it stands for, if any."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from roost.answer_records import Value

Cell = tuple[str | None, float | None]
EMPTY: Cell = (None, None)

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_PADDED = re.compile(r"[-+]?0\d", re.ASCII)
_WHOLE_DIGITS = 15  # what a spreadsheet keeps
_FRACTION_DIGITS = 20  # enough for "%.18e", the longest usual way to print a double
NO_NUMBERS = frozenset(
    sign + word
    for sign in ("", "+", "-")
    for word in ("nan", "inf", "infinity", "\N{INFINITY}", "na", "n/a", "none", "null")
)


class Tally(NamedTuple):
    """What a column holds."""

    numbers: int = 0
    words: int = 0  # without NaN and its kin
    padded: int = 0  # with a leading zero

    def plus(self, other: Sequence[int]) -> "Tally":
        return Tally(self.numbers + other[0], self.words + other[1], self.padded + other[2])

    @property
    def is_numeric(self) -> bool:
        """Whether it sorts and plots by number."""
        return self.numbers >= max(self.words, 1)

    @property
    def exports_numbers(self) -> bool:
        """Beside "007", "120" is a label too."""
        return self.is_numeric and not self.padded


def number_in(text: str) -> float | None:
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return None


def typed(text: str) -> Cell:
    return (text, number_in(text)) if text else EMPTY


def tally(texts: Sequence[str | None], numbers: Sequence[float | None]) -> Tally:
    counted = words = padded = 0
    for text, number in zip(texts, numbers, strict=True):
        if text is None:
            continue
        if number is None:
            words += text.lower() not in NO_NUMBERS
        else:
            counted += 1
            padded += _PADDED.match(text) is not None
    return Tally(counted, words, padded)


def exported(text: str | None, number: float | None) -> Value:
    """The number, unless that would lose digits."""
    if text is None or number is None:
        return text
    digits = text.lstrip("+-")
    if _PADDED.match(text):
        return text
    if digits.isdigit():
        return int(text) if len(digits) <= _WHOLE_DIGITS else text
    significant = digits.lower().partition("e")[0].replace(".", "").strip("0")
    return text if len(significant) > _FRACTION_DIGITS or (significant and not number) else number
