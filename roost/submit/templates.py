"""Splits text into plain pieces, macro references and calls of macro functions."""

import re
from functools import lru_cache
from typing import NamedTuple

from .limits import MACRO_DEPTH, TooLarge

NAME = re.compile(r"[\w./]*")
FUNCTIONS = (
    *("ARG", "BASENAME", "CHOICE", "DIRNAME", "ENV", "EVAL", "INT"),
    *("RANDOM_CHOICE", "RANDOM_INTEGER", "REAL", "STRING", "SUBSTR"),
)
# "$$" is matched so that `$$(Memory)` is passed over: it is filled in on a match.
_OPENING = re.compile(rf"\$\$|\$({'|'.join(FUNCTIONS)}|F[fpduwnxbqa]*|)\(")
_PARENTHESIS = re.compile(r"[()]")
_SEPARATORS = re.compile(r"[(),:]")


class Reference(NamedTuple):
    name: str  # in lower case
    default: str | None


class Indirect(NamedTuple):
    """A reference whose name holds macros: `$(input$(Step))`."""

    name: str
    default: str | None


class Call(NamedTuple):
    function: str
    arguments: str


Part = str | Reference | Indirect | Call


def parse(text: str) -> tuple[Part, ...]:
    return _parse_short(text) if len(text) <= 2000 else _parse_long(text)


def _parse(text: str) -> tuple[Part, ...]:
    parts: list[Part] = []
    closing = _closing_parentheses(text)
    done = position = 0
    while opening := _OPENING.search(text, position):
        position = opening.end()
        end = closing.get(position - 1)
        if opening[1] is None or end is None:
            continue
        body = text[position:end]
        if part := Call(opening[1], body) if opening[1] else _reference(body):
            parts += [text[done : opening.start()], part]
            done = position = end + 1
    return tuple(part for part in (*parts, text[done:]) if part)


_parse_short = lru_cache(maxsize=4096)(_parse)
_parse_long = lru_cache(maxsize=8)(_parse)


def _closing_parentheses(text: str) -> dict[int, int]:
    closing, opened, depths = {}, [], [0]
    for match in _PARENTHESIS.finditer(text):
        if match[0] == "(":
            opened.append(match.start())
            depths.append(0)
        elif opened:
            start = opened.pop()
            closing[start] = match.start()
            depth = depths.pop() + (text[start - 1 : start] == "$")
            depths[-1] = max(depths[-1], depth)
            if depth > MACRO_DEPTH:
                raise TooLarge(f"Macros are nested more than {MACRO_DEPTH} deep.")
    return closing


def _reference(body: str) -> Reference | Indirect | None:
    """None for what only looks like a macro, such as a shell's `$(date +%s)`."""
    name, *rest = split_outside_parentheses(body, ":", 1)
    default = rest[0] if rest else None
    if "$" in name:
        return Indirect(name, default)
    return Reference(name.lower(), default) if NAME.fullmatch(name) else None


def split_outside_parentheses(text: str, separator: str, most: int = -1) -> list[str]:
    pieces: list[str] = []
    depth = start = 0
    for match in _SEPARATORS.finditer(text):
        depth += (match[0] == "(") - (match[0] == ")")
        if match[0] == separator and depth == 0:
            pieces.append(text[start : match.start()])
            start = match.end()
            if len(pieces) == most:
                break
    return [*pieces, text[start:]]
