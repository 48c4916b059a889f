"""Writes trees and values as text."""

import math
import re
from collections.abc import Iterable

from . import tree
from .lexer import KEYWORDS, WORD_OPERATORS
from .tree import Node, tree_of
from .values import Scalar, Value

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def literal(value: Value) -> str:
    """Expression text that evaluates to `value`, alone or inside a larger expression."""
    return unparse(tree_of(value))


def to_string(value: Value) -> str:
    """A value as `string()` shows it."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:.15E}" if value else str(value)
    return literal(value)


def unparse(node: Node) -> str:
    match node:
        case tree.Constant(value):
            return _constant(value)
        case tree.Name(name, absolute):
            return "." * absolute + _name(name)
        case tree.Group(inner):
            return f"({unparse(inner)})"
        case tree.Unary(operator, operand):
            return operator + unparse(operand)
        case tree.Chain(operators, operands, _):
            rest = zip(operators, map(unparse, operands[1:]), strict=True)
            return unparse(operands[0]) + "".join(f" {symbol} {text}" for symbol, text in rest)
        case tree.Conditional(branches, otherwise):
            arms = [
                f"{unparse(test)} ? {unparse(then) if then else ''} : " for test, then in branches
            ]
            return "".join(arms) + unparse(otherwise)
        case tree.Select(base, name):
            return f"{unparse(base)}.{_name(name)}"
        case tree.Subscript(base, position):
            return f"{unparse(base)}[{unparse(position)}]"
        case tree.Call(name, arguments):
            return f"{_name(name)}({','.join(map(unparse, arguments))})"
        case tree.ListOf(members):
            return list_text(map(unparse, members))
        case tree.RecordOf(attributes):
            return record_text((name, unparse(member)) for name, member in attributes)


def list_text(members: Iterable[str]) -> str:
    return f"{{ {','.join(members)} }}"


def record_text(attributes: Iterable[tuple[str, str]]) -> str:
    return f"[ {'; '.join(f'{_name(name)} = {text}' for name, text in attributes)} ]"


def _name(name: str) -> str:
    key = name.lower()
    if _PLAIN_NAME.fullmatch(name) and key not in KEYWORDS and key not in WORD_OPERATORS:
        return name
    return "'" + name.replace("'", "\\'") + "'"


def _constant(value: Scalar) -> str:
    if isinstance(value, str):
        escaped = value.replace('"', '\\"')
        # A last backslash would swallow the closing quote.
        return f'substr("{escaped} ",0,-1)' if value.endswith("\\") else f'"{escaped}"'
    if isinstance(value, float) and not math.isfinite(value):
        return 'real("NaN")' if math.isnan(value) else f'real("{str(value).upper()}")'
    return str(value).lower()
