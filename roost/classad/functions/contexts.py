"""Functions that take expressions: they choose whether and where an argument is evaluated."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from .. import expressions, tree
from ..lexer import ParseError
from ..operators import truth
from ..parser import parse_tree
from ..scope import SCOPE_NAMES, Code, Items, Scope
from ..values import ERROR, SCALARS, UNDEFINED
from .conversions import shown, string
from .patterns import matches
from .registry import Argument, form

_STEPS_PER_PARSED_CHARACTER = 10


@form("ifThenElse")
def if_then_else(condition: Argument, when_true: Argument, when_false: Argument) -> Code:
    test, then, otherwise = condition.code, when_true.code, when_false.code

    def choose(scope: Scope) -> Any:
        decision = truth(test(scope))
        if decision is True:
            return then(scope)
        return otherwise(scope) if decision is False else decision

    return choose


@form("debug")
def debug(argument: Argument) -> Code:
    return argument.code


@form("eval")
def evaluate_text(argument: Argument) -> Code:
    def evaluate(scope: Scope) -> Any:
        text = string(scope.run, argument.code(scope))
        if type(text) is not str:
            return ERROR
        scope.run.spend(_STEPS_PER_PARSED_CHARACTER * (len(text) + 4))
        expression = _parsed(text)
        return ERROR if expression is None else scope.enter(expression)

    return evaluate


@lru_cache(maxsize=64)
def _parsed(text: str) -> "expressions.Expr | None":
    try:
        return expressions.Expr(parse_tree(text, escapes=True))
    except ParseError:
        return None


@form("unparse")
def unparse(argument: Argument) -> Code:
    def show(scope: Scope) -> Any:
        if not isinstance(argument.node, tree.Name | tree.Select):
            return ERROR
        plain = isinstance(argument.node, tree.Name)
        entry = scope.ad.find(argument.node.name.lower()) if plain else None
        return "" if entry is None else shown(scope.run, entry)

    return show


@form("unresolved")
def unresolved(argument: Argument, pattern: Argument | None = None) -> Code:
    def find(scope: Scope) -> Any:
        if not isinstance(argument.node, tree.Name | tree.Select):
            return ERROR
        key = argument.node.name.lower() if isinstance(argument.node, tree.Name) else ""
        for holder in (*_outwards(scope), scope.opposite()):
            if (entry := holder.ad.find(key)) is not None:
                break
        else:
            return UNDEFINED
        names = _unresolved_names(entry.node, holder) if isinstance(entry, expressions.Expr) else []
        if pattern is None:
            return ",".join(names)
        wanted = pattern.code(scope)
        if type(wanted) is not str or matches(scope.run, wanted, "") is ERROR:
            return ERROR
        return any(matches(scope.run, wanted, name, "i") for name in names)

    return find


def _unresolved_names(root: tree.Node, scope: Scope) -> list[str]:
    """The names that the expression, and all that it leads to, leave to the other ad."""
    found: dict[str, str] = {}
    followed: set[str] = set()
    pending: list[tuple[tree.Node, frozenset[str]]] = [(root, frozenset())]
    while pending:
        node, local = pending.pop()
        scope.run.spend(4)
        match node:
            case tree.Select(tree.Name(prefix), name) if prefix.lower() == "target":
                found.setdefault(name.lower(), name)
                continue
            case tree.Select(tree.Name(prefix), name) if prefix.lower() in SCOPE_NAMES:
                local = frozenset()
            case tree.Select(tree.Name(prefix), name) if not _is_defined(prefix, local, scope):
                name = f"{prefix}.{name}"
            case tree.Name(name):
                pass
            case _:
                if isinstance(node, tree.RecordOf):
                    scope.run.spend(len(local))
                    local |= {name.lower() for name, _ in node.attributes}
                pending += [(child, local) for child in reversed(tree.children(node))]
                continue
        key = name.lower()
        scope.run.spend_on(key)
        if not _is_defined(key, local, scope):
            found.setdefault(key, name)
        elif key not in local and key not in followed:
            followed.add(key)
            entry = _enclosing_entry(key, scope)
            if isinstance(entry, expressions.Expr):
                pending.append((entry.node, frozenset()))
    return [found[key] for key in sorted(found)]


def _is_defined(name: str, local: frozenset[str], scope: Scope) -> bool:
    key = name.lower()
    return key in local or key in SCOPE_NAMES or _enclosing_entry(key, scope) is not None


def _outwards(scope: Scope | None) -> Iterator[Scope]:
    while scope:
        scope.run.spend(1)
        yield scope
        scope = scope.outer


def _enclosing_entry(key: str, scope: Scope) -> Any:
    entries = (holder.ad.find(key) for holder in _outwards(scope))
    return next((entry for entry in entries if entry is not None), None)


@form("evalInEachContext")
def in_each_context(expression: Argument, contexts: Argument) -> Code:
    each = _EachContext(expression)

    def evaluate(scope: Scope) -> Any:
        records = contexts.code(scope)
        if type(records) is not Items:
            return UNDEFINED if records is UNDEFINED else ERROR
        return Items(list(each.results(scope, records)))

    return evaluate


@form("countMatches")
def count_matches(expression: Argument, contexts: Argument) -> Code:
    each = _EachContext(expression)

    def count(scope: Scope) -> Any:
        records = contexts.code(scope)
        if type(records) is not Items:
            return 0 if records is UNDEFINED else ERROR
        return sum(truth(result) is True for result in each.results(scope, records))

    return count


def _inside(record: Scope, expression: "expressions.Expr") -> Any:
    run, outer = record.run, record.outer
    if outer is None or outer.outer:
        return record.enter(expression)
    run.spend(4)
    context = expressions.Ad(parent=record.ad)
    previous, run.context = run.context, context
    value = Scope(context, record.target, outer, run).enter(expression)
    run.context = previous
    return value


class _EachContext:
    """Evaluates an expression inside each record of a list."""

    def __init__(self, argument: Argument) -> None:
        self.node = argument.node
        self.written = expressions.Expr(argument.node)
        self.holder = expressions.Expr(self.node.base) if type(self.node) is tree.Select else None

    def results(self, scope: Scope, records: Items) -> Iterator[Any]:
        entry = self._entry(scope)
        for record in records.values(scope.run):
            if type(record) is not Scope:
                yield UNDEFINED if record is UNDEFINED else ERROR
            else:
                yield entry if type(entry) in SCALARS else _inside(record, entry)

    def _entry(self, scope: Scope) -> Any:
        """An attribute's name stands for its expression, as in `countMatches(MY.Need, GPUs)`."""
        entry = None
        match self.node:
            case tree.Name(name, False):
                entry = _enclosing_entry(name.lower(), scope)
                if entry is None:
                    entry = scope.target.find(name.lower())
            case tree.Name(name, True):
                entry = scope.root().ad.find(name.lower())
            case tree.Select(_, name) if self.holder:
                holder = scope.enter(self.holder)
                if type(holder) is Scope:
                    entry = _enclosing_entry(name.lower(), holder)
        return self.written if entry is None else entry
