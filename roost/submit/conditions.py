"""`if`, `elif`, `else` and `endif`."""

import operator
import re

from msgspec import Struct

from .findings import Mistake, shown
from .macros import Scope

# The release of HTCondor whose language this is, for `if version`.
VERSION = (25, 7, 2)

_KEYWORD = re.compile(r"(if|elif|else\s+if|else|endif)(?:\s+(.*))?", re.I)
_DEFINED = re.compile(r"defined(?:\s+(\S*))?", re.I)
_VERSION = re.compile(
    r"version(?:\s+|(?=\S+\s))([<>=!]=|[<>=])\s*(\d{1,6}(?:\.\d{1,6}){1,2})", re.I
)
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?")
_WORDS = dict.fromkeys(("true", "yes", "t"), True) | dict.fromkeys(("false", "no", "f"), False)
_COMPARISONS = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class _Branch(Struct):
    line: int
    active: bool
    settled: bool  # no later arm may run
    in_else: bool = False


class Conditionals:
    """The `if` statements that are open in one file."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._open: list[_Branch] = []

    @property
    def active(self) -> bool:
        return not self._open or self._open[-1].active

    @property
    def open_line(self) -> int | None:
        return self._open[-1].line if self._open else None

    def take(self, text: str, line: int) -> bool:
        """Whether the line is one of the four statements, which is then carried out."""
        match = _KEYWORD.fullmatch(text)
        if not match:
            return False
        keyword, condition = match[1].lower(), match[2] or ""
        if keyword == "if":
            self._open.append(_Branch(line, active=False, settled=not self.active))
        elif not self._open:
            raise Mistake("syntax", f'This "{keyword}" has no open "if".')
        branch = self._open[-1]
        if keyword == "endif":
            self._open.pop()
            return True
        if branch.in_else:
            raise Mistake("syntax", f'"{keyword}" cannot follow "else". Is an "endif" missing?')
        branch.in_else = keyword == "else"
        branch.active = not branch.settled and (branch.in_else or holds(condition, self._scope))
        branch.settled |= branch.active
        return True


def holds(condition: str, scope: Scope) -> bool:
    text = scope.expand(condition).strip()
    negated = text.startswith("!")
    text = text.removeprefix("!").strip()
    truth = False if not text and "$" in condition else _truth(text, scope)
    if truth is None:
        raise Mistake(
            "condition",
            f'{shown(text)} is not a condition. Write "defined NAME", "version >= 24.0", true, '
            f'false, a number or $(NAME). To compare, define "big = $(n) > 3" and write '
            f'"if $INT(big)".',
        )
    return truth != negated


def _truth(text: str, scope: Scope) -> bool | None:
    if match := _DEFINED.fullmatch(text):
        name = (match[1] or "").lower()
        return _constant(name) is not None or scope.defines(name)
    if match := _VERSION.fullmatch(text):
        wanted = tuple(map(int, match[2].split(".")))
        return bool(_COMPARISONS[match[1]](VERSION[: len(wanted)], wanted))
    constant = _constant(text.lower())
    return scope.condition(text) if constant is None else constant


def _constant(word: str) -> bool | None:
    return float(word) != 0 if _NUMBER.fullmatch(word) else _WORDS.get(word)
