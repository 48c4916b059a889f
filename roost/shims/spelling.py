"""Expressions, values and whole ads as HTCondor writes them: long, new, JSON and XML."""

import json
import math
import re
from collections.abc import Iterable
from functools import lru_cache

from roost.classad import ERROR, UNDEFINED, Expr, ParseError, Value, parse, tree
from roost.classad.tree import Node
from roost.classad.unparser import SourceWriter
from roost.classad.values import Scalar

Attributes = Iterable[tuple[str, str]]  # names and expression texts
_PLAIN = re.compile(r'-?[0-9]+|"[^"\\\n]*"')
_XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


class _Writer(SourceWriter):
    fallback = " ?: "

    def constant(self, value: Scalar) -> str:
        if isinstance(value, str):
            return '"' + value.replace('"', '\\"').replace("\n", "\\n") + '"'
        if isinstance(value, float) and math.isfinite(value):
            text = f"{value:.16G}"
            return text if "." in text or "E" in text else f"{text}.0"
        return super().constant(value)


_WRITER = _Writer()


def quoted(value: Value) -> str:
    return _WRITER.write(tree.tree_of(value))


def bare(value: Value) -> str:
    """A string goes without its quotes."""
    return str(value) if type(value) in (str, int) else quoted(value)


def expression(parsed: Expr) -> str:
    return _WRITER.write(parsed.node)


@lru_cache(maxsize=4096)
def _node(text: str) -> Node:
    try:
        node = parse(text).node
    except ParseError:
        return tree.Constant(ERROR)
    match node:
        case tree.Unary("-", tree.Constant(int(number) | float(number))):
            return tree.Constant(-number)
    return node


def tidy(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else _WRITER.write(_node(text))


def as_long(attributes: Attributes) -> str:
    return "".join(f"{name} = {tidy(text)}\n" for name, text in attributes)


def as_new(attributes: Attributes) -> str:
    return f"[ {'; '.join(f'{name} = {tidy(text)}' for name, text in attributes)} ]"


def as_json(attributes: Attributes, indent: str | None = "") -> str:
    """On one line if `indent` is None."""
    return _json(tree.RecordOf([(name, _node(text)) for name, text in attributes]), indent)


def _json(node: Node, indent: str | None) -> str:
    inner = None if indent is None else indent + "  "
    match node:
        case tree.ListOf(members):
            return _enclosed("[]", [_json(each, inner) for each in members], indent)
        case tree.RecordOf(attributes):
            pairs = [f"{json.dumps(name)}: {_json(each, inner)}" for name, each in attributes]
            return _enclosed("{}", pairs, indent)
        case tree.Constant(str(text)):
            return json.dumps(text, ensure_ascii=False)
        case tree.Constant(value) if value is UNDEFINED:
            return "null"
        case tree.Constant(int(number) | float(number)) if math.isfinite(number):
            return _WRITER.constant(number)
    return f'"\\/Expr({json.dumps(_WRITER.write(node), ensure_ascii=False)[1:-1]})\\/"'


def _enclosed(brackets: str, parts: list[str], indent: str | None) -> str:
    if indent is None or not parts:
        return brackets[0] + ",".join(parts) + brackets[1]
    lines = ",\n".join(f"{indent}  {part}" for part in parts)
    return f"{brackets[0]}\n{lines}\n{indent}{brackets[1]}"


def as_xml(attributes: Attributes) -> str:
    return _xml(tree.RecordOf([(name, _node(text)) for name, text in attributes]), "")


def _xml(node: Node, indent: str) -> str:
    match node:
        case tree.ListOf(members):
            return f"<l>{''.join(_xml(each, indent) for each in members)}</l>"
        case tree.RecordOf(attributes):
            inner = indent + "    "
            lines = (f'{inner}<a n="{name}">{_xml(each, inner)}</a>\n' for name, each in attributes)
            return f"<c>\n{''.join(lines)}{indent}</c>"
        case tree.Constant(bool(truth)):
            return f'<b v="{"t" if truth else "f"}"/>'
        case tree.Constant(int(whole)):
            return f"<i>{whole}</i>"
        case tree.Constant(float(real)):
            return f"<r>{real:.15E}</r>"
        case tree.Constant(str(text)):
            return "<s>" + text.replace("\\", "\\\\").translate(_XML_ESCAPES) + "</s>"
        case tree.Constant(special):
            return "<un/>" if special is UNDEFINED else "<er/>"
    return f"<e>{_WRITER.write(node).translate(_XML_ESCAPES)}</e>"
