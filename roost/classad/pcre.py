"""Users' regular expressions: written as for PCRE, and run by `regex` within a time limit."""

import re
import time
from functools import lru_cache
from typing import TYPE_CHECKING

from .limits import MAX_PATTERN, MAX_SUBJECT, LimitExceeded
from .scope import Run
from .values import encode

if TYPE_CHECKING:
    from regex import Match, Pattern

_STEPS_PER_ELEMENT = 15
_MOST_REPEATS = 65_535
_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}

_ESCAPE = rb"\\Q.*?(?:\\E|\Z) | \\[xpPgk]\{[-\w^&]*+\} | \\[gk]<\w++> | \\x[0-9a-fA-F]{0,2} | \\.?"
_ELEMENT = rb"""
      (?P<escape> ESCAPE )
    | (?P<set> \[ \^?+ \]?+ (?: \[:\^?[a-z]++:\] | ESCAPE | [^]] )*+ (?:\]|\Z) )
    | (?P<comment> \(\?\# [^)]*+ \)? )
    | (?P<repeat> \{ (?P<least>\d++) (?:,(?P<most>\d*+))? \} )
    | .""".replace(b"ESCAPE", _ESCAPE)

# Where the two dialects spell one thing differently.
_IN_SETS = {
    rb"\h": rb" \t\xa0",
    rb"\v": rb"\n-\r\x85",
    rb"\e": rb"\x1b",
    rb"\E": b"",
}
_OUTSIDE_SETS = {
    rb"\h": rb"[ \t\xa0]",
    rb"\H": rb"[^ \t\xa0]",
    rb"\v": rb"[\n-\r\x85]",
    rb"\V": rb"[^\n-\r\x85]",
    rb"\N": rb"[^\n]",
    rb"\e": rb"\x1b",
    rb"\E": b"",
    rb"\z": rb"\Z",
    rb"\Z": rb"(?=\n?\Z)",
}


class BadPattern(ValueError):
    pass


def compile_pattern(run: Run, pattern: str, options: str) -> "Pattern[bytes] | None":
    """None if the pattern is not valid."""
    if len(pattern) > MAX_PATTERN:
        raise LimitExceeded
    letters = "".join(letter for letter in _FLAGS if letter in options or letter.upper() in options)
    compiled, size = _compiled(pattern, letters)
    if size > MAX_PATTERN:
        raise LimitExceeded
    # Paid whether it was cached or not, so that a result never depends on the cache.
    if (key := f"{letters}/{pattern}") not in run.patterns:
        run.spend(_STEPS_PER_ELEMENT * (size + 20))
        run.patterns |= {key}
    return compiled


def search(
    run: Run, pattern: "Pattern[bytes]", subject: bytes, start: int = 0
) -> "Match[bytes] | None":
    if len(subject) > MAX_SUBJECT or run.pattern_seconds <= 0:
        raise LimitExceeded
    run.spend(4)
    # The timeout counts the CPU time of all threads, so the search must not hand over the GIL.
    began = time.thread_time()
    try:
        return pattern.search(subject, start, concurrent=False, timeout=run.pattern_seconds)
    except (TimeoutError, MemoryError):
        raise LimitExceeded from None
    finally:
        run.pattern_seconds -= time.thread_time() - began


@lru_cache(maxsize=256)
def _compiled(pattern: str, letters: str) -> "tuple[Pattern[bytes] | None, int]":
    import regex  # slow to import, and most commands never need it

    try:
        translated, size = _translate(encode(pattern))
        if size > MAX_PATTERN:
            return None, size
        flags = sum(getattr(regex, letter.upper()) for letter in letters)
        return regex.compile(translated, flags | regex.V0, cache_pattern=False), size
    except (regex.error, ValueError, KeyError, OverflowError):
        return None, len(pattern)


def _translate(pattern: bytes) -> tuple[bytes, int]:
    """The pattern in the dialect of `regex`, and its size once counted repeats are written out."""
    parts = []
    sizes = [0]  # of the groups that are open
    last = 0  # the size of what a repeat would apply to
    for found in re.finditer(_ELEMENT, pattern, re.VERBOSE | re.DOTALL):
        element = found[0]
        if found["comment"]:
            continue
        if found["repeat"]:
            least, most = int(found["least"]), int(found["most"] or 0)
            if max(least, most) > _MOST_REPEATS:
                raise BadPattern
            sizes[-1] += last * least
            last *= least + 1
        elif element == b"(":
            sizes.append(1)
        elif element == b")" and len(sizes) > 1:
            last = sizes.pop() + 1
            sizes[-1] += last
        elif element.isspace():  # the option x lets a repeat stand apart from its group
            sizes[-1] += 1
            last = max(last, 1)
        else:
            last = len(element)
            sizes[-1] += last
        if sizes[-1] > MAX_PATTERN:
            break
        parts.append(_translated_element(found))
    return b"".join(parts), sum(sizes)


def _translated_element(found: re.Match[bytes]) -> bytes:
    element = found[0]
    if found["escape"]:
        return _translated_escape(element, _OUTSIDE_SETS)
    if found["set"]:
        if re.fullmatch(rb"\[:\^?[a-z]+:\]", element):
            raise BadPattern
        return re.sub(
            _ESCAPE, lambda escape: _translated_escape(escape[0], _IN_SETS), element, flags=re.X
        )
    return rb"\{" if element == b"{" else element  # never a repeat or a fuzzy match


def _translated_escape(escape: bytes, spellings: dict[bytes, bytes]) -> bytes:
    letter, rest = escape[1:2], escape[2:]
    if letter == b"Q":
        return re.escape(rest.removesuffix(rb"\E"))
    if letter == b"x":
        return rb"\x%02x" % bytes([int(rest.strip(b"{}") or b"0", 16)])[0]
    if letter in (b"g", b"k") and rest:
        return rb"\g<%s>" % rest[1:-1]
    if letter in (b"m", b"M", b"L", b"u", b"U"):
        raise BadPattern
    return spellings.get(escape, escape)
