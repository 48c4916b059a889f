"""Rounding, powers and random numbers."""

import math
from collections.abc import Callable
from typing import Any

from ..scope import Items, Run
from ..values import ERROR, truncate, wrap
from .conversions import real_of
from .registry import function

_NEARLY_ZERO = 1e-8


def _rounding(name: str, to_whole: Callable[[float], int]) -> None:
    @function(name)
    def rounded(run: Run, value: Any) -> Any:
        if type(value) is int:
            return value
        number = real_of(value)
        if number is None:
            return ERROR
        return truncate(to_whole(number) if math.isfinite(number) else number)


_rounding("floor", math.floor)
_rounding("ceiling", math.ceil)
_rounding("ceil", math.ceil)
_rounding("round", round)


@function("pow")
def power(run: Run, base: Any, exponent: Any) -> Any:
    x, y = real_of(base), real_of(exponent)
    if x is None or y is None:
        return ERROR
    try:
        result = math.pow(x, y)
    except (OverflowError, ValueError):
        odd = y % 2 == 1
        result = math.nan if x < 0 and y % 1 else math.copysign(math.inf, x if odd else 1)
    whole = type(base) is int and type(exponent) is int and exponent >= 0
    return truncate(result) if whole else result


@function("quantize")
def quantize(run: Run, value: Any, step: Any) -> Any:
    number = real_of(value)
    if number is None:
        return ERROR
    if type(step) is Items:
        sizes, step = step.values(run), 0
        for step in sizes:
            size = real_of(step)
            if size is None or size >= number:
                return ERROR if size is None else step
    unit = real_of(step)
    if unit is None:
        return ERROR
    if abs(unit) <= _NEARLY_ZERO:
        return value
    if type(value) is int and type(step) is int:
        return wrap(-(-value // step) * step)
    count = number / unit
    return math.copysign(math.ceil(count), count) * unit if math.isfinite(count) else count * unit


@function("random")
def random_number(run: Run, bound: Any = 1.0) -> Any:
    import random  # slow to import, and rarely needed

    if type(bound) not in (int, float) or not bound > 0:
        return ERROR
    run.unrepeatable += 1
    return random.randrange(bound) if type(bound) is int else random.random() * bound
