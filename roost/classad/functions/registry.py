"""The table of functions, and what all calls share: counting, checking and paying for arguments."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ..limits import CHARACTERS_PER_STEP, MAX_STRING, LimitExceeded
from ..scope import Code, Run, Scope
from ..tree import Call, Node
from ..values import ERROR, UNDEFINED, Special

# Looks at the arguments, may convert them in place, and returns the call's result to end it early.
Check: TypeAlias = Callable[[Run, list[Any]], Special | None]
Body = TypeVar("Body", bound=Callable[..., Any])

_STEPS_PER_CALL = 4
_HAS_VARARGS = 0x04  # inspect.CO_VARARGS, without the cost of importing inspect


class Argument(NamedTuple):
    """An argument that has not been evaluated."""

    node: Node
    code: Code


class Function(NamedTuple):
    name: str
    counts: range  # of arguments
    build: Callable[[list[Argument]], Code]


FUNCTIONS: dict[str, Function] = {}


def compile_call(node: Call, codes: list[Code]) -> Code:
    known = FUNCTIONS.get(node.name.lower())
    if known is None or len(codes) not in known.counts:
        return lambda scope: ERROR
    return known.build(list(map(Argument, node.arguments, codes)))


def function(name: str, check: Check | None = None) -> Callable[[Body], Body]:
    """Register `body(run, *values)`. Its signature says how many arguments a call may have."""

    def register(body: Body) -> Body:
        FUNCTIONS[name.lower()] = Function(
            name, _counts(body, skipped=1), lambda arguments: _call(body, check, arguments)
        )
        return body

    return register


def form(name: str) -> Callable[[Body], Body]:
    """Register `body(*arguments) -> Code`, which decides for itself what to evaluate, and where."""

    def register(body: Body) -> Body:
        FUNCTIONS[name.lower()] = Function(
            name, _counts(body, skipped=0), lambda arguments: body(*arguments)
        )
        return body

    return register


def _counts(body: Callable[..., Any], skipped: int) -> range:
    named = body.__code__.co_argcount - skipped
    most = sys.maxsize if body.__code__.co_flags & _HAS_VARARGS else named + 1
    return range(named - len(body.__defaults__ or ()), most)


def _call(body: Callable[..., Any], check: Check | None, arguments: list[Argument]) -> Code:
    codes = [argument.code for argument in arguments]

    def call(scope: Scope) -> Any:
        run, values, characters = scope.run, [], 0
        for code in codes:
            value = code(scope)
            values.append(value)
            if type(value) is str:
                characters += len(value)
        run.spend(_STEPS_PER_CALL + characters // CHARACTERS_PER_STEP)
        if check and (early := check(run, values)) is not None:
            return early
        result = body(run, *values)
        if type(result) is str and len(result) > MAX_STRING:
            raise LimitExceeded
        return result

    return call


def only_strings(run: Run, values: list[Any]) -> Special | None:
    """Anything but a string is an error."""
    for value in values:
        if type(value) is not str:
            return ERROR
    return None


def strict_strings(run: Run, values: list[Any]) -> Special | None:
    """As for an operator: error wins over undefined, which wins over a wrong type."""
    if only_strings(run, values) is None:
        return None
    return UNDEFINED if UNDEFINED in values and ERROR not in values else ERROR
