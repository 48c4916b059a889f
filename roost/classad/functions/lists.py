"""Searching and summing lists."""

from typing import Any

from ..limits import CHARACTERS_PER_STEP
from ..operators import BINARY, COMPARISONS, Binary, identical
from ..scope import Items, Run, Scope
from ..values import ERROR, NUMBERS, UNDEFINED, encode, fold
from .registry import function

_TESTS = {
    **{symbol: BINARY[symbol] for symbol in COMPARISONS},
    "is": BINARY["=?="],
    "isnt": BINARY["=!="],
}


@function("size")
def size(run: Run, value: Any) -> Any:
    if type(value) is str:
        return len(encode(value))
    if type(value) is Items:
        return len(value.entries)
    if type(value) is Scope:
        count = len(value.ad.names())
        run.spend(count // 8)
        return count
    return UNDEFINED if value is UNDEFINED else ERROR


def _compared(run: Run, items: Items, value: Any) -> list[Any]:
    """The members, with comparing each of them to `value` paid for."""
    members = items.values(run)
    if type(value) is str:
        run.spend(len(members) * (len(value) // CHARACTERS_PER_STEP))
    return members


@function("member")
def member(run: Run, value: Any, items: Any) -> Any:
    if value is UNDEFINED or items is UNDEFINED:
        return UNDEFINED
    if type(items) is not Items or value is ERROR or type(value) in (Items, Scope):
        return ERROR
    if type(value) is str:
        return fold(value) in [fold(each) for each in items.values(run) if type(each) is str]
    equal = BINARY["=="]
    return any(equal(each, value) is True for each in items.values(run))


@function("identicalMember")
def identical_member(run: Run, value: Any, items: Any) -> Any:
    if items is UNDEFINED:
        return UNDEFINED
    if type(items) is not Items or type(value) in (Items, Scope):
        return ERROR
    return any(identical(each, value) is True for each in items.values(run))


def _quantifier(name: str, decisive: bool) -> None:
    @function(name)
    def compare(run: Run, symbol: Any, items: Any, value: Any) -> Any:
        if symbol is UNDEFINED:
            return UNDEFINED
        if type(symbol) is not str or symbol not in _TESTS:
            return ERROR
        if type(items) is not Items:
            return UNDEFINED if items is UNDEFINED else ERROR
        for each in _compared(run, items, value):
            outcome = _TESTS[symbol](each, value)
            if type(outcome) is not bool:
                return ERROR if outcome is ERROR else False
            if outcome is decisive:
                return decisive
        return not decisive


_quantifier("anyCompare", decisive=True)
_quantifier("allCompare", decisive=False)


def _aggregate(name: str, combine: Binary, empty: Any, mean: bool = False) -> None:
    @function(name)
    def aggregate(run: Run, items: Any) -> Any:
        if type(items) is not Items:
            return UNDEFINED if items is UNDEFINED else ERROR
        numbers = [each for each in items.values(run) if each is not UNDEFINED]
        if not NUMBERS.issuperset(map(type, numbers)):
            return ERROR
        if not numbers:
            return empty
        result = numbers[0]
        for number in numbers[1:]:
            result = combine(result, number)
        return BINARY["/"](result, float(len(numbers))) if mean else result


def _extreme(pick: Binary) -> Binary:
    def combine(left: Any, right: Any) -> Any:
        kind = float if float in (type(left), type(right)) else int
        return pick(kind(left), kind(right))

    return combine


_aggregate("sum", BINARY["+"], empty=0)
_aggregate("avg", BINARY["+"], empty=0, mean=True)
_aggregate("min", _extreme(min), empty=UNDEFINED)
_aggregate("max", _extreme(max), empty=UNDEFINED)
