"""What each operator makes of its evaluated operands."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from .values import (
    ERROR,
    MAX_INT,
    NUMBERS,
    SCALARS,
    TIMES,
    UNDEFINED,
    AbsTime,
    RelTime,
    Special,
    fold,
    truncate,
    wrap,
)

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
    if ERROR in (left, right):
        return ERROR
    return UNDEFINED if UNDEFINED in (left, right) else ERROR


def _comparison(test: Binary) -> Binary:
    def compare(left: Any, right: Any) -> Any:
        if type(left) is str and type(right) is str:
            return test(fold(left), fold(right))
        if type(left) in NUMBERS and type(right) in NUMBERS:
            if type(left) is type(right):
                return test(left, right)
            return test(float(left), float(right))
        if type(left) is type(right) and type(left) in TIMES:
            return test(left.seconds, right.seconds)
        return _mismatch(left, right)

    return compare


def identical(left: Any, right: Any) -> Any:
    if type(left) is not type(right):
        return False
    return left == right if type(left) in SCALARS or type(left) in TIMES else ERROR


def _not_identical(left: Any, right: Any) -> Any:
    same = identical(left, right)
    return same if same is ERROR else not same


def _on_times(operation: Binary | None, left: Any, right: Any) -> Any:
    """Instants move by spans, and spans add up and scale."""
    if type(left) is not AbsTime and operation in (operator.add, operator.mul):
        left, right = (right, left) if type(right) in TIMES else (left, right)
    additive = operation in (operator.add, operator.sub)
    match left, right:
        case AbsTime(), AbsTime() if operation is operator.sub:
            return RelTime(float(left.seconds - right.seconds))
        case AbsTime(), RelTime() if operation and additive:
            return AbsTime(wrap(operation(left.seconds, truncate(right.seconds))), left.offset)
        case RelTime(), RelTime() if operation and additive:
            return RelTime(operation(left.seconds, right.seconds))
        case RelTime(), _ if operation and not additive and type(right) in (int, float):
            by_zero = operation is operator.truediv and not right
            return ERROR if by_zero else RelTime(operation(left.seconds, right))
    return _mismatch(left, right)


def _arithmetic(on_integers: Binary, on_reals: Binary | None) -> Binary:
    def calculate(left: Any, right: Any) -> Any:
        if type(left) not in NUMBERS or type(right) not in NUMBERS:
            if type(left) in TIMES or type(right) in TIMES:
                return _on_times(on_reals, left, right)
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


def _shift_unsigned(bits: int, by: int) -> int:
    return bits >> (by & 63) if bits >= 0 else bits % 2**64 >> 1 >> (by - 1 & 63)


BINARY: dict[str, Binary] = {
    **{symbol: _comparison(test) for symbol, test in COMPARISONS.items()},
    "=?=": identical,
    "=!=": _not_identical,
    "+": _arithmetic(operator.add, operator.add),
    "-": _arithmetic(operator.sub, operator.sub),
    "*": _arithmetic(operator.mul, operator.mul),
    "/": _arithmetic(lambda left, right: min(_quotient(left, right), MAX_INT), operator.truediv),
    "%": _arithmetic(lambda left, right: left - right * _quotient(left, right), None),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda bits, by: bits << (by & 63)),
    ">>": _bitwise(lambda bits, by: bits >> (by & 63 if bits >= 0 else max(by, 0))),
    ">>>": _bitwise(_shift_unsigned),
}


def _negate(value: Any) -> Any:
    if type(value) is int:
        return wrap(-value)
    if type(value) is RelTime:
        return RelTime(-value.seconds)
    return -value if type(value) is float else _mismatch(value, None)


def _not(value: Any) -> Any:
    return not value if type(value) in NUMBERS else _mismatch(value, None)


UNARY: dict[str, Callable[[Any], Any]] = {
    "-": _negate,
    "+": lambda value: value if type(value) in (int, float, RelTime) else _mismatch(value, None),
    "!": _not,
    "~": lambda value: ~value if type(value) is int else _mismatch(value, None),
}
