"""The syntax tree."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from .values import MAX_INT, MIN_INT, UNDEFINED, Scalar, Special

Span: TypeAlias = tuple[int, int]


class Constant(NamedTuple):
    value: Scalar


class Name(NamedTuple):
    name: str
    absolute: bool = False  # written `.name`


class Group(NamedTuple):
    """Parentheses."""

    inner: "Node"


class Unary(NamedTuple):
    operator: str
    operand: "Node"


class Chain(NamedTuple):
    """Operators of one precedence, kept flat so that a long `a || b || ...` needs no recursion."""

    operators: list[str]
    operands: list["Node"]
    spans: list[Span]


class Conditional(NamedTuple):
    """`a ? x : b ? y : z`, flat as well. A branch written `a ? : z` has no result."""

    branches: list[tuple["Node", "Node | None"]]
    otherwise: "Node"


class Select(NamedTuple):
    base: "Node"
    name: str


class Subscript(NamedTuple):
    base: "Node"
    position: "Node"


class Call(NamedTuple):
    name: str
    arguments: list["Node"]


class ListOf(NamedTuple):
    members: list["Node"]


class RecordOf(NamedTuple):
    attributes: list[tuple[str, "Node"]]


Node: TypeAlias = (
    Constant
    | Name
    | Group
    | Unary
    | Chain
    | Conditional
    | Select
    | Subscript
    | Call
    | ListOf
    | RecordOf
)


def children(node: Node) -> list[Node]:
    match node:
        case Constant() | Name():
            return []
        case Chain(_, nodes, _) | Call(_, nodes) | ListOf(nodes):
            return nodes
        case Group(only) | Unary(_, only) | Select(only, _):
            return [only]
        case Subscript(base, position):
            return [base, position]
        case Conditional(branches, otherwise):
            return [part for branch in branches for part in branch if part] + [otherwise]
        case RecordOf(attributes):
            return [member for _, member in attributes]


def levels(node: Node) -> Iterator[list[Node]]:
    """The nodes of a tree, one level at a time from the root, outside its lists and records."""
    level = [node]
    while level:
        yield level
        parents = [parent for parent in level if not isinstance(parent, ListOf | RecordOf)]
        level = [child for parent in parents for child in children(parent)]


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.inner
    return node


def tree_of(value: object) -> Node:
    """The tree that evaluates to a Python value. None stands for undefined."""
    match value:
        case None:
            return Constant(UNDEFINED)
        case bool() | Special():
            return Constant(value)
        case int() if MIN_INT <= value <= MAX_INT:
            return Constant(int(value))
        case int() | float():
            return Constant(float(value))
        case str():
            return Constant(str.__str__(value))
        case list() | tuple():
            return ListOf([tree_of(member) for member in value])
        case Mapping():
            return RecordOf([(name, tree_of(member)) for name, member in value.items()])
    raise TypeError(f"a {type(value).__name__} is not a ClassAd value")
