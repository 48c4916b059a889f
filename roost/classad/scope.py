"""The state of one evaluation: where names are looked up, and what it may still spend."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from .limits import CHARACTERS_PER_STEP, MAX_DEPTH, MAX_STEPS, PATTERN_SECONDS, LimitExceeded
from .values import SCALARS, TIMES, UNDEFINED, Value

if TYPE_CHECKING:
    from .expressions import Ad, Expr

# Compiled code returns a scalar, a time, Items for a list, or a Scope for a record.
Code: TypeAlias = Callable[["Scope"], Any]

# The Python frames between one expression and the next that it refers to.
_FRAMES_PER_REFERENCE = 3


class Run:
    """What the scopes of one evaluation share."""

    # Class-level defaults make a new Run nearly free.
    steps = 0
    depth = 0
    pattern_seconds = PATTERN_SECONDS
    patterns: frozenset[str] = frozenset()  # those already paid for
    # Counts the circular references and random numbers met: results that cannot be reused.
    unrepeatable = 0
    context: "Ad | None" = None  # the record that evalInEachContext or countMatches is at
    known: "dict[tuple[Ad, str], Any] | None" = None

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise LimitExceeded

    def spend_on(self, text: str) -> None:
        """Pay for one pass over a string."""
        self.spend(len(text) // CHARACTERS_PER_STEP)


class Scope:
    """An ad in its place: inside `outer` if it is a record, and matched with `target`.

    A scope is also the value of a record, whose attributes are evaluated when they are read.
    """

    __slots__ = ("ad", "outer", "run", "target")

    def __init__(self, ad: "Ad", target: "Ad", outer: "Scope | None", run: Run) -> None:
        self.ad = ad
        self.target = target
        self.outer = outer
        self.run = run

    def opposite(self) -> "Scope":
        return Scope(self.target, self.root().ad, None, self.run)

    def root(self) -> "Scope":
        scope = self
        while scope.outer:
            self.run.spend(1)
            scope = scope.outer
        return scope

    def own(self, key: str) -> Any:
        """The value of one of this ad's attributes, or None if it has none of that name."""
        entry: Any = self.ad.find(key)
        if entry is None or type(entry) in SCALARS:
            return entry
        run, place = self.run, (self.ad, key)
        if run.known is None:
            run.known = {}
        if place in run.known:
            value = run.known[place]
            if value is None:  # still being evaluated: a circular reference
                run.unrepeatable += 1
                return UNDEFINED
            return value
        run.known[place] = None
        unrepeatable = run.unrepeatable
        value = run.known[place] = self.enter(entry)
        if run.unrepeatable != unrepeatable:
            del run.known[place]
        return value

    def enter(self, expression: "Expr") -> Any:
        program, run = expression.program, self.run
        frames = program.height + _FRAMES_PER_REFERENCE
        run.spend(program.size + _FRAMES_PER_REFERENCE)
        run.depth += frames
        if run.depth > MAX_DEPTH:
            raise LimitExceeded
        value = program.code(self)
        run.depth -= frames
        return value

    def enclosed(self, key: str) -> Any:
        """Like `own`, but a record also sees the attributes of what encloses it."""
        scope = self
        while (value := scope.own(key)) is None:
            if scope.outer is None:
                return None
            self.run.spend(1)
            scope = scope.outer
        return value

    def member(self, key: str) -> Any:
        """The value of `record.name`."""
        value = self.enclosed(key)
        return self.built_in(key) if value is None else value

    def bare(self, key: str) -> Any:
        """The value of a name with no prefix: from this ad, or else from the other.

        A record does not look into the other ad, unless it is the context of `countMatches`.
        """
        value = self.enclosed(key)
        if value is None and (self.outer is None or self.ad is self.run.context):
            value = self.opposite().own(key)
        return self.built_in(key) if value is None else value

    def built_in(self, key: str) -> Any:
        if key == "currenttime":
            return int(time.time())
        return SCOPE_NAMES[key](self) if key in SCOPE_NAMES else UNDEFINED


SCOPE_NAMES: dict[str, Code] = {
    "my": lambda scope: scope,
    "self": lambda scope: scope,
    "target": Scope.opposite,
    "other": Scope.opposite,
    "parent": lambda scope: scope.outer or UNDEFINED,
    "root": Scope.root,
    "toplevel": Scope.root,
}


class Items:
    """The value of a list. With a scope, its entries may be expressions, evaluated when read."""

    __slots__ = ("_all", "_cost", "_known", "entries", "scope")

    def __init__(self, entries: list[Any], scope: Scope | None = None) -> None:
        self.entries = entries
        self.scope = scope
        self._known: dict[int, Any] = {}
        self._all: list[Any] | None = None
        self._cost = 0

    def at(self, index: int) -> Any:
        entry = self.entries[index]
        if self.scope is None or type(entry) in SCALARS:
            return entry
        if index not in self._known:
            self._known[index] = UNDEFINED  # what a member that refers to itself reads
            self._known[index] = self.scope.enter(entry)
        return self._known[index]

    def values(self, run: Run) -> list[Any]:
        """Every member's value, with one pass over them paid for."""
        if self._all is None:
            values = [self.at(index) for index in range(len(self.entries))]
            characters = sum(len(value) for value in values if type(value) is str)
            self._cost = 2 * len(values) + characters // CHARACTERS_PER_STEP
            self._all = values
        run.spend(self._cost)
        return self._all


def export(value: Any, run: Run, within: tuple[object, ...] = ()) -> Value:
    """A result as plain Python data, with every member evaluated and times as seconds."""
    if type(value) in SCALARS:
        return value  # type: ignore[no-any-return]
    if type(value) in TIMES:
        return value.seconds  # type: ignore[no-any-return]
    identity = value if type(value) is Items else value.ad
    if identity in within:
        return UNDEFINED
    within = (*within, identity)
    run.spend(len(within))
    if type(value) is Items:
        return [export(member, run, within) for member in value.values(run)]
    record = {}
    for name in value.ad.names():
        member = value.own(name.lower())
        run.spend(4 + (len(name) + (type(member) is str and len(member))) // CHARACTERS_PER_STEP)
        record[name] = export(member, run, within)
    return record
