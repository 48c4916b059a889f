"""Lists that are written as one string, such as "a, b, c"."""

from collections.abc import Callable
from typing import Any

from ..scope import Run
from ..values import ERROR, UNDEFINED, Special, fold, truncate
from .conversions import real_of
from .registry import function, only_strings, strict_strings
from .strings import BLANKS, cut

DELIMITERS = ", "
_ANY_BLANK_OR_COMMA = ", \t\r\n"  # the default in tests of membership


def items_of(run: Run, text: str, delimiters: str) -> list[str]:
    return [item for piece in cut(run, text, delimiters) if (item := piece.strip(BLANKS))]


def _undefined_is_empty(run: Run, values: list[Any]) -> Special | None:
    if only_strings(run, values) is None:
        return None
    if any(type(value) is not str and value is not UNDEFINED for value in values):
        return ERROR
    if values[:2] == [UNDEFINED, UNDEFINED]:
        return UNDEFINED
    values[:] = [values[0] or "", values[1] or "", *(v for v in values[2:] if v is not UNDEFINED)]
    return None


@function("stringListSize", only_strings)
def size(run: Run, text: str, delimiters: str = DELIMITERS) -> int:
    return len(items_of(run, text, delimiters))


@function("stringListMember", _undefined_is_empty)
def member(run: Run, item: str, text: str, delimiters: str = _ANY_BLANK_OR_COMMA) -> bool:
    return item in items_of(run, text, delimiters)


@function("stringListIMember", _undefined_is_empty)
def member_folded(run: Run, item: str, text: str, delimiters: str = _ANY_BLANK_OR_COMMA) -> bool:
    return fold(item) in map(fold, items_of(run, text, delimiters))


def _subset_test(name: str, key: Callable[[str], str]) -> None:
    @function(name, _undefined_is_empty)
    def subset(run: Run, part: str, whole: str, delimiters: str = _ANY_BLANK_OR_COMMA) -> bool:
        wanted = set(map(key, items_of(run, part, delimiters)))
        if not wanted:
            return not part
        return wanted.issubset(map(key, items_of(run, whole, delimiters)))


_subset_test("stringListSubsetMatch", str)
_subset_test("stringListISubsetMatch", fold)


@function("stringListsIntersect", strict_strings)
def intersect(run: Run, left: str, right: str, delimiters: str = DELIMITERS) -> bool:
    # Unlike the other functions, this one keeps the blanks around an item.
    delimiters = delimiters or DELIMITERS
    return any(set(cut(run, left, delimiters)).intersection(cut(run, right, delimiters)))


def _summary(name: str, summarize: Callable[[list[Any]], float], empty: Any) -> None:
    @function(name, only_strings)
    def summary(run: Run, text: str, delimiters: str = DELIMITERS) -> Any:
        items = items_of(run, text, delimiters)
        run.spend(3 * len(items))
        numbers = list(map(real_of, items))
        if None in numbers:
            return ERROR
        if not numbers:
            return empty
        whole = not any(item.strip("+-0123456789") for item in items)
        return truncate(summarize(numbers)) if whole else summarize(numbers)


_summary("stringListSum", sum, empty=0.0)
_summary("stringListAvg", lambda numbers: sum(numbers) / len(numbers), empty=0.0)
_summary("stringListMin", min, empty=UNDEFINED)
_summary("stringListMax", max, empty=UNDEFINED)
