"""Users' regular expressions: written as for PCRE, and run by `regex` within a time limit."""

import time
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from .limits import MAX_PATTERN, MAX_SUBJECT, LimitExceeded
from .pcre_syntax import translate
from .scope import Run
from .values import encode

if TYPE_CHECKING:
    from regex import Match, Pattern

_STEPS_PER_ELEMENT = 15
_STEPS_PER_SEARCH = 8


def compile_pattern(run: Run, pattern: str, options: str) -> "Pattern[bytes] | None":
    """None if the pattern is not valid."""
    if len(pattern) > MAX_PATTERN:
        raise LimitExceeded
    letters = "".join(letter for letter in "imsx" if letter in options or letter.upper() in options)
    compiled, size = _compiled(pattern, letters)
    if size > MAX_PATTERN:
        raise LimitExceeded
    # Paid whether it was cached or not, so that a result never depends on the cache.
    if (key := f"{letters}/{pattern}") not in run.patterns:
        run.spend(_STEPS_PER_ELEMENT * (size + 20))
        run.patterns |= {key}
    return compiled


def matches_in(run: Run, pattern: "Pattern[bytes]", subject: bytes) -> "Iterator[Match[bytes]]":
    if len(subject) > MAX_SUBJECT:
        raise LimitExceeded
    # The timeout counts the CPU time of all threads, so a search must not hand over the GIL.
    matches = pattern.finditer(subject, concurrent=False, timeout=run.pattern_seconds)
    while run.pattern_seconds > 0:
        run.spend(_STEPS_PER_SEARCH)
        began = time.thread_time()
        try:
            found = next(matches, None)
        except (TimeoutError, MemoryError):
            raise LimitExceeded from None
        run.pattern_seconds -= time.thread_time() - began
        if found is None:
            return
        yield found
    raise LimitExceeded


@lru_cache(maxsize=256)
def _compiled(pattern: str, letters: str) -> "tuple[Pattern[bytes] | None, int]":
    import regex  # slow to import, and most commands never need it

    try:
        translated, size = translate(encode(pattern), extended="x" in letters)
        if size > MAX_PATTERN:
            return None, size
        flags = sum(getattr(regex, letter.upper()) for letter in letters if letter != "x")
        return regex.compile(translated, flags | regex.V0, cache_pattern=False), size
    except (regex.error, ValueError, KeyError, OverflowError):
        return None, len(pattern)
