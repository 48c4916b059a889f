"""Finds the attributes that an expression reads, without evaluating it."""

from typing import NamedTuple

from . import tree
from .scope import SCOPE_NAMES
from .tree import Node

# These read the clock only when they are given no argument.
_CLOCK_BY_DEFAULT = ("formattime", "abstime")
_VOLATILE = ("time", "random", "currenttime", "daytime", "timezoneoffset")


class References(NamedTuple):
    """Lower-cased names, by their prefix. They may be more than one evaluation reads."""

    my: frozenset[str]
    target: frozenset[str]
    bare: frozenset[str]
    all: frozenset[str]
    opaque: bool  # it may also read names that only evaluation reveals
    volatile: bool  # it reads the clock or a random number


def find_references(root: Node) -> References:
    my: set[str] = set()
    target: set[str] = set()
    bare: set[str] = set()
    prefixed = {"my": my, "target": target}
    opaque = volatile = False
    pending = [root]
    while pending:
        node = pending.pop()
        match node:
            case tree.Select(tree.Name(prefix), name) | tree.Subscript(
                tree.Name(prefix), tree.Constant(str(name))
            ) if prefix.lower() in prefixed:
                prefixed[prefix.lower()].add(name.lower())
                opaque |= name.lower() in SCOPE_NAMES
                continue
            case tree.Name(name, absolute):
                opaque |= name.lower() in SCOPE_NAMES
                if name.lower() not in prefixed:
                    (my if absolute else bare).add(name.lower())
            case tree.Select(_, name):
                # A record also sees the attributes of the ad that holds it.
                bare.add(name.lower())
                opaque |= name.lower() in SCOPE_NAMES
            case tree.Call(name, arguments):
                key = name.lower()
                opaque |= key == "eval"
                volatile |= key in _VOLATILE or (key in _CLOCK_BY_DEFAULT and not arguments)
        pending += tree.children(node)
    names = frozenset(my | target | bare)
    volatile |= "currenttime" in names
    return References(frozenset(my), frozenset(target), frozenset(bare), names, opaque, volatile)
