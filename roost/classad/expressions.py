"""Expressions, and the ads that give them names."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

from . import compiler, tree
from .lexer import ParseError
from .limits import LimitExceeded
from .operators import COMPARISONS, truth
from .parser import parse_tree
from .references import References, find_references
from .scope import Run, Scope, export
from .unparser import unparse
from .values import ERROR, MAX_INT, MIN_INT, SCALARS, UNDEFINED, Scalar, Value

_PLAIN_LITERAL = re.compile(r'(0|-?[1-9][0-9]{0,17})|"([^"\\]*)"')
_SHORT_TEXT = 2000


class Expr:
    """A parsed expression. It never changes, so threads may share it."""

    def __init__(self, node: tree.Node, text: str | None = None) -> None:
        self.node = node
        if text is not None:
            self.text = text

    def __repr__(self) -> str:
        return f"Expr({self.text!r})"

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    @cached_property
    def text(self) -> str:
        return unparse(self.node)

    @cached_property
    def program(self) -> "compiler.Program":
        return compiler.compile_tree(self.node)

    @cached_property
    def references(self) -> References:
        return find_references(self.node)

    def evaluate(self, my: "Ad | None" = None, target: "Ad | None" = None) -> Value:
        """The value as an attribute of `my`, while `my` is matched with `target`."""
        scope = Scope(my or _NO_AD, target or _NO_TARGET, None, Run())
        try:
            value = self.program.code(scope)
            return value if type(value) in SCALARS else export(value, scope.run)
        except (LimitExceeded, RecursionError):
            return ERROR

    def holds(self, my: "Ad | None" = None, target: "Ad | None" = None) -> bool:
        """Whether the value is true or a number other than zero."""
        value = self.evaluate(my, target)
        return value is True or (value is not False and truth(value) is True)

    def clauses(self) -> "list[Expr]":
        """The conditions that `&&` joins at the top level, also through parentheses."""
        found, pending = [], [(self.node, (0, len(self.text)))]
        while pending:
            node, span = pending.pop()
            inner = tree.ungrouped(node)
            if isinstance(inner, tree.Chain) and inner.operators[0] == "&&":
                pending += reversed(list(zip(inner.operands, inner.spans, strict=True)))
            else:
                found.append(self._part(span))
        return found

    def comparison(self) -> "tuple[Expr, str, Expr] | None":
        """The two sides and the operator, if this is one comparison."""
        match tree.ungrouped(self.node):
            case tree.Chain([symbol], _, [left, right]) if symbol in (*COMPARISONS, "=?=", "=!="):
                return self._part(left), symbol, self._part(right)
        return None

    def _part(self, span: tree.Span) -> "Expr":
        return parse(self.text[span[0] : span[1]].strip())


def parse(text: str) -> Expr:
    """The expression that `text` spells. Raises ParseError."""
    # Plain values are most of an ad, and would only push real expressions out of the cache.
    if plain := _PLAIN_LITERAL.fullmatch(text):
        return Expr(tree.Constant(int(text) if plain[1] else plain[2]), text)
    return parse_cached(text)


def parse_cached(text: str) -> Expr:
    return _parse_short(text) if len(text) <= _SHORT_TEXT else _parse_long(text)


def _parse(text: str) -> Expr:
    return Expr(parse_tree(text), text)


_parse_short = lru_cache(maxsize=2048)(_parse)
_parse_long = lru_cache(maxsize=32)(_parse)


class Ad:
    """Attributes by case-insensitive name. What it lacks is looked up in `parent`."""

    __slots__ = ("_names", "_texts", "entries", "parent")

    def __init__(
        self, values: Mapping[str, Value | Expr] | None = None, parent: "Ad | None" = None
    ) -> None:
        self.parent = parent
        # All three are keyed by the lower-cased name. Compiled code reads `entries` directly.
        self.entries: dict[str, Scalar | Expr] = {}
        self._names: dict[str, str] = {}
        self._texts: dict[str, str] = {}
        if values:
            for name, value in values.items():
                self[name] = value

    @classmethod
    def from_text(cls, texts: Mapping[str, str], parent: "Ad | None" = None) -> "Ad":
        """An ad of expression texts, each parsed when first read. Bad syntax is then `error`."""
        ad = cls(parent=parent)
        keys = list(map(str.lower, texts))
        ad._names = dict(zip(keys, texts, strict=True))
        ad._texts = dict(zip(keys, texts.values(), strict=True))
        return ad

    @classmethod
    def from_valid_text(cls, texts: Mapping[str, str]) -> "Ad":
        """An ad that must not be changed, of texts that are all parsed now. Raises ParseError."""
        ad = cls()
        # Ads share their names and most of their texts, so a new one costs little.
        keys, ad._names = _keys_and_spellings(tuple(texts))
        try:
            ad.entries = dict(zip(keys, map(_parsed_entry, texts.values()), strict=False))
        except ParseError as error:
            name = next(name for name, text in texts.items() if text == error.text)
            raise ParseError(f"in {name}: {error.reason}", error.text, error.position) from None
        return ad

    def __repr__(self) -> str:
        return f"Ad.from_text({self.to_text()!r})"

    def __setitem__(self, name: str, value: Value | Expr) -> None:
        key = name.lower()
        self.entries[key] = _entry(value)
        self._names[key] = name
        self._texts.pop(key, None)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._names or (self.parent is not None and name in self.parent)

    def find(self, key: str) -> Scalar | Expr | None:
        """What a lower-cased name stands for: a constant as its value, else the expression."""
        ad: Ad | None = self
        while ad is not None:
            if key in ad._names:
                entry = ad.entries.get(key)
                if entry is None:
                    entry = ad.entries.setdefault(key, _entry(_parse_or_error(ad._texts[key])))
                return entry
            ad = ad.parent
        return None

    def names(self) -> list[str]:
        return list(self._spellings().values())

    def _spellings(self) -> dict[str, str]:
        return self.parent._spellings() | self._names if self.parent else self._names

    def lookup(self, name: str) -> Expr | None:
        key = name.lower()
        if key in self._texts:
            return _parse_or_error(self._texts[key])
        if key not in self._names:
            return self.parent.lookup(key) if self.parent else None
        entry = self.entries[key]
        return entry if isinstance(entry, Expr) else Expr(tree.Constant(entry))

    def evaluate(self, name: str, target: "Ad | None" = None) -> Value:
        """The value of an attribute; undefined if the ad has none of that name."""
        key = name.lower()
        entry = self.find(key)
        if not isinstance(entry, Expr):
            return UNDEFINED if entry is None else entry
        scope = Scope(self, target or _NO_TARGET, None, Run())
        try:
            return export(scope.own(key), scope.run)
        except (LimitExceeded, RecursionError):
            return ERROR

    def to_text(self, keys: Iterable[str] | None = None) -> dict[str, str]:
        """All of it, or what it has of these lower-cased names."""
        if keys is None:
            return {name: self._text(key) for key, name in self._spellings().items()}
        return {name: self._text(key) for key in keys if (name := self._spelling(key))}

    def _spelling(self, key: str) -> str | None:
        return self._names.get(key) or (self.parent._spelling(key) if self.parent else None)

    def _text(self, key: str) -> str:
        if self.parent and key not in self._names:
            return self.parent._text(key)
        return self._texts[key] if key in self._texts else str(self.lookup(key))

    def closure(self, names: Iterable[str]) -> frozenset[str]:
        """These names and all that their expressions here lead to, with any prefix, lower-cased.

        An opaque expression may read any attribute, so it leads to all of this ad's.
        """
        reached = {name.lower() for name in names}
        pending, opaque = list(reached), False
        while pending:
            entry = self.find(pending.pop())
            if isinstance(entry, Expr):
                further = entry.references.all - reached
                if entry.references.opaque and not opaque:
                    opaque = True
                    further |= self._spellings().keys() - reached
                reached |= further
                pending += further
        return frozenset(reached)


_NO_AD = Ad()
_NO_TARGET = Ad()


def _entry(value: Any) -> Scalar | Expr:
    kind = type(value)
    if kind in SCALARS and (kind is not int or MIN_INT <= value <= MAX_INT):
        return value  # type: ignore[no-any-return]
    expression = value if kind is Expr else Expr(tree.tree_of(value))
    return expression.node.value if isinstance(expression.node, tree.Constant) else expression


@lru_cache(maxsize=256)
def _keys_and_spellings(names: tuple[str, ...]) -> tuple[list[str], dict[str, str]]:
    keys = list(map(str.lower, names))
    return keys, dict(zip(keys, names, strict=True))


@lru_cache(maxsize=8192)
def _parsed_entry(text: str) -> Scalar | Expr:
    return _entry(parse(text))


def _parse_or_error(text: str) -> Expr:
    try:
        return parse(text)
    except ParseError:
        return Expr(tree.Constant(ERROR), text)
