"""Turns a syntax tree into closures."""

from typing import Any, NamedTuple

from . import expressions, tree
from .functions import compile_call
from .limits import CHARACTERS_PER_STEP
from .operators import BINARY, COMPARISONS, UNARY, truth
from .scope import SCOPE_NAMES, Code, Items, Scope
from .tree import Node
from .values import ERROR, SCALARS, UNDEFINED, fold

_SHORT_STRING = 256


class Program(NamedTuple):
    code: Code
    size: int  # in nodes
    height: int  # in Python frames, at most


def compile_tree(root: Node) -> Program:
    levels = list(tree.levels(root))
    calls = sum(any(isinstance(node, tree.Call) for node in level) for level in levels)
    return Program(_compile(root), sum(map(len, levels)), len(levels) + calls)


def _compile(node: Node) -> Code:
    match node:
        case tree.Constant(value):
            return lambda scope: value
        case tree.Name(name, absolute):
            return _absolute_name(name.lower()) if absolute else _bare_name(name.lower())
        case tree.Group(inner):
            return _compile(inner)
        case tree.Unary(symbol, operand):
            apply, code = UNARY[symbol], _compile(operand)
            return lambda scope: apply(code(scope))
        case tree.Chain():
            return _chain(node, list(map(_compile, node.operands)))
        case tree.Conditional(branches, otherwise):
            arms = [(_compile(test), then and _compile(then)) for test, then in branches]
            return _conditional(arms, _compile(otherwise))
        case tree.Select(tree.Name(prefix, False), name) if prefix.lower() == "target":
            return _target_attribute(name.lower())
        case tree.Select(base, name):
            key, code = name.lower(), _compile(base)
            return lambda scope: _select(code(scope), key, scope)
        case tree.Subscript(base, position):
            code, index = _compile(base), _compile(position)
            return lambda scope: _subscript(code(scope), index(scope))
        case tree.Call(_, arguments):
            return compile_call(node, list(map(_compile, arguments)))
        case tree.ListOf(members):
            return _list(members)
        case tree.RecordOf(attributes):
            return _record(attributes)


def _bare_name(key: str) -> Code:
    if key in SCOPE_NAMES:
        return _scope_name(key)

    def read(scope: Scope) -> Any:
        value = scope.ad.entries.get(key)
        if type(value) in SCALARS:
            return value
        if value is None and scope.outer is None and scope.ad.find(key) is None:
            value = scope.target.find(key)
            if type(value) in SCALARS:
                return value
        return scope.bare(key)

    return read


def _scope_name(key: str) -> Code:
    """Only a record can give MY and TARGET another meaning."""

    def my(scope: Scope) -> Any:
        value = scope.own(key) if scope.outer else None
        return scope if value is None else value

    if key == "target":
        return lambda scope: scope.member(key) if scope.outer else scope.opposite()
    return my if key == "my" else lambda scope: scope.member(key)


def _absolute_name(key: str) -> Code:
    return lambda scope: scope.root().member(key)


def _target_attribute(key: str) -> Code:
    def read(scope: Scope) -> Any:
        if scope.outer:
            return _select(scope.member("target"), key, scope)
        value = scope.target.entries.get(key)
        if value is None:
            value = scope.target.find(key)
        return value if type(value) in SCALARS else scope.opposite().member(key)

    return read


def _select(base: Any, key: str, scope: Scope) -> Any:
    if type(base) is Scope:
        return base.member(key)
    if type(base) is Items:
        return Items([_select(member, key, scope) for member in base.values(scope.run)])
    return UNDEFINED if base is UNDEFINED else ERROR


def _subscript(base: Any, index: Any) -> Any:
    if type(base) is Items and type(index) is int:
        return base.at(index) if 0 <= index < len(base.entries) else ERROR
    if type(base) is Scope and type(index) is str:
        base.run.spend_on(index)
        value = base.own(index.lower())
        return UNDEFINED if value is None else value
    if base is ERROR or index is ERROR:
        return ERROR
    return UNDEFINED if base is UNDEFINED or index is UNDEFINED else ERROR


def _list(members: list[Node]) -> Code:
    entries = [
        node.value if isinstance(node, tree.Constant) else expressions.Expr(node)
        for node in members
    ]
    if all(type(entry) in SCALARS for entry in entries):
        constant = Items(entries)
        return lambda scope: constant
    return lambda scope: Items(entries, scope)


def _record(attributes: list[tuple[str, Node]]) -> Code:
    template = expressions.Ad({name: expressions.Expr(node) for name, node in attributes})
    # Each evaluation gets an Ad of its own, because results are remembered by Ad.
    return lambda scope: Scope(expressions.Ad(parent=template), scope.target, scope, scope.run)


def _chain(node: tree.Chain, codes: list[Code]) -> Code:
    symbol = node.operators[0]
    if symbol in ("&&", "||"):
        return _logical(codes, decisive=symbol == "||")
    if symbol == "?:":
        return _conditional([(codes[0], None)], codes[1])
    if symbol in COMPARISONS and len(codes) == 2:
        match node.operands[1]:
            case tree.Constant(str(text)) if symbol in ("==", "!="):
                return _equals_text(codes[0], symbol, text)
        return _comparison(codes[0], symbol, codes[1])
    first, *others = codes
    steps = [(BINARY[symbol], code) for symbol, code in zip(node.operators, others, strict=True)]

    def calculate(scope: Scope) -> Any:
        value = first(scope)
        for apply, code in steps:
            if type(value) is str:
                value = _on_strings(apply, value, code(scope), scope)
            else:
                value = apply(value, code(scope))
        return value

    return calculate


def _on_strings(apply: Any, left: Any, right: Any, scope: Scope) -> Any:
    if type(right) is str and len(left) + len(right) > _SHORT_STRING:
        scope.run.spend((len(left) + len(right)) // CHARACTERS_PER_STEP)
    return apply(left, right)


def _comparison(left_code: Code, symbol: str, right_code: Code) -> Code:
    on_integers, general = COMPARISONS[symbol], BINARY[symbol]

    def compare(scope: Scope) -> Any:
        left, right = left_code(scope), right_code(scope)
        if type(left) is int and type(right) is int:
            return on_integers(left, right)
        if type(left) is str:
            return _on_strings(general, left, right, scope)
        return general(left, right)

    return compare


def _equals_text(code: Code, symbol: str, text: str) -> Code:
    folded, length, when_equal, general = fold(text), len(text), symbol == "==", BINARY[symbol]

    def compare(scope: Scope) -> Any:
        value = code(scope)
        if type(value) is not str:
            return general(value, text)
        if length > _SHORT_STRING:
            scope.run.spend_on(text)
        return (value == text or (len(value) == length and fold(value) == folded)) is when_equal

    return compare


def _logical(codes: list[Code], decisive: bool) -> Code:
    """`&&` stops at the first false, and `||` at the first true; both stop at an error."""
    neutral = not decisive

    def combine(scope: Scope) -> Any:
        result: Any = neutral
        for code in codes:
            value = code(scope)
            if value is neutral:
                continue
            if value is decisive:
                return decisive
            value = truth(value)
            if value is UNDEFINED:
                result = UNDEFINED
            elif value is not neutral:
                return value
        return result

    return combine


def _conditional(arms: list[tuple[Code, Code | None]], otherwise: Code) -> Code:
    def choose(scope: Scope) -> Any:
        for test, then in arms:
            value = test(scope)
            if then is None:
                if value is not UNDEFINED:
                    return value
            elif (decision := truth(value)) is not False:
                return then(scope) if decision is True else decision
        return otherwise(scope)

    return choose
