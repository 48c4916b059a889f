"""Writes trees and values as text."""

import math
import re
from collections.abc import Iterable

from . import tree
from .lexer import ESCAPES, KEYWORDS, WORD_OPERATORS
from .tree import Node, tree_of
from .values import Scalar, Value, encode

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_WORDS = {symbol: word for word, symbol in WORD_OPERATORS.items()}
_ESCAPED = {
    **{code: f"\\{code:03o}" for code in (*range(32), *range(127, 256))},
    **{ord(character): "\\" + letter for letter, character in ESCAPES.items()},
}


def literal(value: Value) -> str:
    """Expression text that evaluates to `value`, alone or inside a larger expression."""
    return unparse(tree_of(value))


def to_string(value: Value) -> str:
    """A value as `string()` shows it."""
    return value if isinstance(value, str) else DISPLAY.write(tree_of(value))


def unparse(node: Node) -> str:
    return _SOURCE.write(node)


class SourceWriter:
    """Writes text that `parse` reads back."""

    def write(self, node: Node) -> str:
        write = self.write
        match node:
            case tree.Constant(value):
                return self.constant(value)
            case tree.Name(name, absolute):
                return "." * absolute + _name(name)
            case tree.Group(inner):
                return f"({write(inner)})"
            case tree.Unary(operator, operand):
                return self.prefix(operator) + write(operand)
            case tree.Chain(operators, operands, _):
                rest = zip(map(self.infix, operators), map(write, operands[1:]), strict=True)
                return write(operands[0]) + "".join(f" {symbol} {text}" for symbol, text in rest)
            case tree.Conditional(branches, otherwise):
                arms = [
                    f"{write(test)} ? {write(then)} : " if then else write(test) + self.fallback
                    for test, then in branches
                ]
                return "".join(arms) + write(otherwise)
            case tree.Select(base, name):
                return f"{write(base)}.{_name(name)}"
            case tree.Subscript(base, position):
                return f"{write(base)}[{write(position)}]"
            case tree.Call(name, arguments):
                return f"{_name(name)}({','.join(map(write, arguments))})"
            case tree.ListOf(members):
                return self.list_of(map(write, members))
            case tree.RecordOf(attributes):
                return self.record([(name, write(member)) for name, member in attributes])

    fallback = " ? : "

    def prefix(self, operator: str) -> str:
        return operator

    def infix(self, operator: str) -> str:
        return operator

    def list_of(self, members: Iterable[str]) -> str:
        return f"{{ {','.join(members)} }}"

    def record(self, attributes: list[tuple[str, str]]) -> str:
        return f"[ {'; '.join(f'{_name(name)} = {text}' for name, text in attributes)} ]"

    def constant(self, value: Scalar) -> str:
        if isinstance(value, str):
            escaped = value.replace('"', '\\"')
            # A last backslash would swallow the closing quote.
            return f'substr("{escaped} ",0,-1)' if value.endswith("\\") else f'"{escaped}"'
        if isinstance(value, float) and not math.isfinite(value):
            return 'real("NaN")' if math.isnan(value) else f'real("{str(value).upper()}")'
        return str(value).lower()


class _Display(SourceWriter):
    """Writes as HTCondor's `string()` and `unparse()` do: text that `eval()` reads back."""

    fallback = " ?: "

    def prefix(self, operator: str) -> str:
        return " " + operator

    def infix(self, operator: str) -> str:
        return _WORDS.get(operator, operator)

    def record(self, attributes: list[tuple[str, str]]) -> str:
        last = {name.lower(): text for name, text in attributes}
        first = {name.lower(): name for name, _ in reversed(attributes)}
        keys = sorted(last, key=lambda key: (len(key), key))
        return super().record([(first[key], last[key]) for key in keys])

    def constant(self, value: Scalar) -> str:
        if isinstance(value, str):
            return '"' + encode(value).decode("latin-1").translate(_ESCAPED) + '"'
        if isinstance(value, float) and math.isfinite(value) and value:
            return f"{value:.15E}"
        return super().constant(value)


_SOURCE = SourceWriter()
DISPLAY = _Display()


def _name(name: str) -> str:
    key = name.lower()
    if _PLAIN_NAME.fullmatch(name) and key not in KEYWORDS and key not in WORD_OPERATORS:
        return name
    return "'" + name.replace("'", "\\'") + "'"
