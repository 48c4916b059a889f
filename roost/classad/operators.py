"""What each operator makes of its evaluated operands."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from .values import ERROR, NUMBERS, SCALARS, UNDEFINED, Special, fold, wrap

Binary: TypeAlias = Callable[[Any, Any], Any]

COMPARISONS: dict[str, Binary] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def truth(value: Any) -> bool | Special:
    """A value read as a condition."""
    if type(value) in NUMBERS:
        return bool(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def _mismatch(left: Any, right: Any) -> Special:
    """The result for operands that an operator cannot work on."""
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _comparison(test: Binary) -> Binary:
    def compare(left: Any, right: Any) -> Any:
        if type(left) is str and type(right) is str:
            return test(fold(left), fold(right))
        if type(left) in NUMBERS and type(right) in NUMBERS:
            if type(left) is type(right):
                return test(left, right)
            return test(float(left), float(right))
        return _mismatch(left, right)

    return compare


def identical(left: Any, right: Any) -> Any:
    if type(left) in SCALARS or type(right) in SCALARS:
        return type(left) is type(right) and left == right
    return ERROR if isinstance(left, list) == isinstance(right, list) else False


def _not_identical(left: Any, right: Any) -> Any:
    same = identical(left, right)
    return same if same is ERROR else not same


def _arithmetic(on_integers: Binary, on_reals: Binary | None) -> Binary:
    def calculate(left: Any, right: Any) -> Any:
        if type(left) not in NUMBERS or type(right) not in NUMBERS:
            return _mismatch(left, right)
        try:
            if type(left) is not float and type(right) is not float:
                return wrap(on_integers(left, right))
            result = on_reals(left, right) if on_reals else math.inf
        except ZeroDivisionError:
            return ERROR
        return ERROR if result == math.inf else result

    return calculate


def _quotient(left: int, right: int) -> int:
    """Rounded towards zero, as in C."""
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def _bitwise(combine: Binary) -> Binary:
    def calculate(left: Any, right: Any) -> Any:
        if type(left) is int and type(right) is int:
            return wrap(combine(left, right))
        return _mismatch(left, right)

    return calculate


BINARY: dict[str, Binary] = {
    **{symbol: _comparison(test) for symbol, test in COMPARISONS.items()},
    "=?=": identical,
    "=!=": _not_identical,
    "+": _arithmetic(operator.add, operator.add),
    "-": _arithmetic(operator.sub, operator.sub),
    "*": _arithmetic(operator.mul, operator.mul),
    "/": _arithmetic(_quotient, operator.truediv),
    "%": _arithmetic(lambda left, right: left - right * _quotient(left, right), None),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda bits, by: bits << (by & 63)),
    ">>": _bitwise(lambda bits, by: bits >> (by & 63)),
    ">>>": _bitwise(lambda bits, by: bits % 2**64 >> (by & 63)),
}


def _negate(value: Any) -> Any:
    if type(value) is int:
        return wrap(-value)
    return -value if type(value) is float else _mismatch(value, None)


def _not(value: Any) -> Any:
    return not value if type(value) in NUMBERS else _mismatch(value, None)


UNARY: dict[str, Callable[[Any], Any]] = {
    "-": _negate,
    "+": lambda value: value,
    "!": _not,
    "~": lambda value: ~value if type(value) is int else _mismatch(value, None),
}
