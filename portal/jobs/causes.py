"""Evens out a job's reason, so that jobs which went wrong in one way have one cause."""

import re

from roost.reasons import Reason

MAX_LENGTH = 300
# Lines that follow an error and say nothing of it: stack frames, and runtimes' last words.
_TRAILER = re.compile(
    r"\s*(at\s.*[:(].*|\.\.\. \d+ more|Execution halted|Calls: .*|Node\.js v.*|exit status \d+"
    r"|note: run with .*|make(\[\d+\])?: \*\*\*.*|Aborted.*|[\s^~=*-]*)"
)
_VARIABLES = (
    (re.compile(r"\x1b\[[0-9;]*[A-Za-z]"), ""),
    (re.compile(r"""[^\s'"(),;\[\]<>=]*[/\\](?<!I/)[^\s'"(),;:\[\]<>]*"""), "PATH"),
    (re.compile(r"(?<![\w.-])[\w-]+(\.[\w-]+)*\.[a-z][a-z0-9]{0,3}\b(?![.(]\w)"), "PATH"),
    (re.compile(r"\b(0x[0-9a-fA-F]+|(?=[a-f]*\d)[0-9a-f]{8,}(-[0-9a-f]{4,})*)\b"), "N"),
    (re.compile(r"((?<![\w)])[-+])?\d+([.,]\d+)*([eE][-+]?\d+)?"), "N"),
    (re.compile(r"\bN [KMGT]?i?B\b"), "N B"),
    (re.compile(r"N((, | )N\b)+"), "N"),
    (re.compile(r"\s+"), " "),
)
_ON_MACHINE = re.compile(r"^On .*?: ")
_EXITS = (Reason.EXIT_CODE, Reason.SIGNAL)


def evened(code: str, reason: str) -> str:
    """An exit's code or signal stays as it is. Any lines after the first quote stderr."""
    head, *quoted = reason.split("\n")
    if code in _EXITS:
        head = head.partition(". ")[0].rstrip(".") + "."
    else:
        head = _plain(_ON_MACHINE.sub("", head))
    telling = [line for line in quoted if not _TRAILER.fullmatch(line)] or quoted
    return "\n".join([head, *map(_plain, telling[-1:])])


def _plain(line: str) -> str:
    line = line[:MAX_LENGTH]
    for pattern, stand_in in _VARIABLES:
        line = pattern.sub(stand_in, line)
    return line.strip()
