"""The values of the language, as Python holds them."""

import enum
import math
from typing import Any, Final, NamedTuple, TypeAlias


class Special(enum.Enum):
    UNDEFINED = "undefined"
    ERROR = "error"

    def __repr__(self) -> str:
        return self.name

    def __str__(self) -> str:
        return self.value

    def __bool__(self) -> bool:
        # `if evaluate(...)` must not take "unknown" for "yes".
        return False


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR


class AbsTime(NamedTuple):
    seconds: int  # since 1970, in UTC
    offset: int  # seconds east of Greenwich


class RelTime(NamedTuple):
    seconds: float


Scalar: TypeAlias = bool | int | float | str | Special
Value: TypeAlias = Scalar | list[Any] | dict[str, Any]

SCALARS: Final = frozenset({bool, int, float, str, Special})
NUMBERS: Final = frozenset({bool, int, float})
TIMES: Final = frozenset({AbsTime, RelTime})
MIN_INT: Final = -(2**63)
MAX_INT: Final = 2**63 - 1


def wrap(number: int) -> int:
    """Overflow as a 64-bit integer does."""
    return number if MIN_INT <= number <= MAX_INT else (number - MIN_INT) % 2**64 + MIN_INT


def truncate(number: float) -> int:
    """Drop the fraction. What 64 bits cannot hold becomes the least integer, as in HTCondor."""
    return int(number) if MIN_INT <= number <= MAX_INT else MIN_INT


def encode(text: str) -> bytes:
    """Sizes, offsets and order are those of UTF-8."""
    return text.encode("utf-8", "replace")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "replace")


def fold(text: str) -> str:
    """Lower the case of ASCII letters, and of no others."""
    return text.lower() if text.isascii() else decode(encode(text).lower())


def to_json(value: Value) -> Any:
    """Plain JSON data. What JSON cannot hold (undefined, error, infinity) is None."""
    if isinstance(value, list):
        return [to_json(member) for member in value]
    if isinstance(value, dict):
        return {name: to_json(member) for name, member in value.items()}
    if isinstance(value, Special) or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value
