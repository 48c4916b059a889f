"""Evens out a job's reason, so that jobs which went wrong in one way have one cause."""

import re

from roost.reasons import Reason

MAX_LENGTH = 200  # of a line. A cause is indexed, and PostgreSQL's index takes 2,700 bytes
MAX_QUOTED_LINES = 5
MAX_QUOTED_LENGTH = 300
# Holds that say nothing about the job that is held.
NO_FAULTS = frozenset(
    (Reason.HELD_BY_USER, Reason.SUBMITTED_HELD, Reason.TRIAL_FAILED, Reason.MASS_FAILURE)
) | {Reason.PARENT_HELD}
# Lines that follow an error and say nothing of it: stack frames, and runtimes' last words.
_TRAILERS = (
    r"at\s.*[:(].*|\.\.\. \d+ (more|common frames omitted)|Node\.js v.*",  # Java, .NET, Node.js
    r"Execution halted|Calls: .*",  # R
    r"Stacktrace:|\[\d+\] \w.*\(.*|@ .*:\d+.*|in expression starting at .*",  # Julia
    r"BEGIN failed--.*|Compilation failed in require.*|from \S+:\d+:in .*",  # Perl, Ruby
    r"note: (run with|Some details).*|stack backtrace:|\d+: +(rust_\w+|0x.*|.*::.*)",  # Rust
    r"goroutine \d+ \[.*|(?=[\w/]*+\.)[\w./]++\(.*\)|\S+\.go:\d+.*|exit status \d+",  # Go
    r"\+ (CategoryInfo|FullyQualifiedErrorId) .*|At \S.* char:\d+",  # PowerShell
    r"#\d+ +0x.*|make(\[\d+\])?: \*\*\*.*|Aborted.*|[\s^~=*+{}\]-]*",
)
_TRAILER = re.compile(rf"\s*+({'|'.join(_TRAILERS)})")
_PROPERTY = re.compile(r"\s+\w+: .*")  # of an error that Node.js prints as an object
_ERROR = re.compile(
    r"(Error|Exception)(:|$)|\b(ERROR|FATAL|CRITICAL)\b|^Error in |\b(panic|[Ff]atal( error)?):"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_BAD_VALUE = (
    r"(string to float|with base \d+|For input string|strconv\.\w+: parsing|isoformat string)"
)
_VARIABLES = (
    (re.compile(rf"""{_BAD_VALUE}(:? )b?(['"]).*\3"""), r"\1\2VALUE"),
    (re.compile(r"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +(\d+ )?[A-Z][a-z]{2}\b"), "N"),
    (re.compile(r"""(['"])[^'"\s]*[/\\][^'"]*\1"""), r"\1PATH\1"),
    (re.compile(r"""(['"])[^'"\s][^'"]*\.[a-z][a-z0-9]{0,3}\1"""), r"\1PATH\1"),
    (re.compile(r"""(?!/+(\s|$))[^\s'"(),;\[\]<>=]*[/\\](?<!I/)[^\s'"(),;:\[\]<>]*"""), "PATH"),
    (re.compile(r"(?<![\w.-])[\w-]+(\.[\w-]+)*\.[a-z][a-z0-9]{0,3}\b(?![.(]\w)"), "PATH"),
    (re.compile(r"\b(0x[0-9a-fA-F]+|(?=[a-f]*\d)[0-9a-f]{8,}(-[0-9a-f]{4,})*)\b"), "N"),
    (re.compile(r"((?<![\w)])[-+])?\d+([.,]\d+)*([eE][-+]?\d+)?"), "N"),
    (re.compile(r"\bN\.? ?([KMGTP]?i?B|bytes)\b"), "N B"),
    (re.compile(r"N((, | +)N\b)+"), "N"),
    (re.compile(r"\s+"), " "),
)
_ON_MACHINE = re.compile(r"^On .*?: ")
_EXITS = (Reason.EXIT_CODE, Reason.SIGNAL)
# Their messages differ only by what was measured.
_ALIKE: dict[str, str] = {
    each: each.meaning.replace("`", "")
    for each in (
        *(Reason.OVER_MEMORY, Reason.OVER_DISK, Reason.RAN_TOO_LONG, Reason.JOB_TOO_LONG),
        *(Reason.DEFERRAL_MISSED, Reason.MAY_HAVE_RUN),
    )
}


def evened(code: str, reason: str) -> str:
    """An exit's code or signal stays as it is. Any lines after the first quote stderr.

    It is empty for a hold that is no fault.
    """
    if code in NO_FAULTS:
        return ""
    head, *quoted = reason.split("\n")
    if code in _EXITS:
        head = head.partition(". ")[0].rstrip(".") + "."
    else:
        head = _ALIKE.get(code) or _plain(_ON_MACHINE.sub("", head)) or code
    return "\n".join([head, *(_plain(quoted[index]) for index in _telling(quoted))])


def quote(stderr: str) -> list[str]:
    """The last lines, but always those that name the error, which a long stack may follow."""
    lines = [_COLOUR.sub("", line)[:MAX_QUOTED_LENGTH] for line in stderr.strip().splitlines()]
    telling = _telling(lines)
    end = telling[-1] + 1 if telling and telling[0] < len(lines) - MAX_QUOTED_LINES else len(lines)
    return lines[:end][-MAX_QUOTED_LINES:]


def _telling(lines: list[str]) -> list[int]:
    """The last line that says something and, if that names no error, one just before that does."""
    end = len(lines)
    if lines[-3:-1] == ["}", ""] and lines[-1].startswith("Node.js v"):
        end -= 3
        while end and _PROPERTY.fullmatch(lines[end - 1]):
            end -= 1
    last = next((at for at in reversed(range(end)) if not _TRAILER.fullmatch(lines[at])), None)
    if last is None:
        return [len(lines) - 1] if lines else []
    near = reversed(range(max(0, last + 1 - MAX_QUOTED_LINES), last + 1))
    return sorted({next((at for at in near if _ERROR.search(lines[at])), last), last})


def _plain(line: str) -> str:
    line = _COLOUR.sub("", line)[:MAX_QUOTED_LENGTH]
    for pattern, stand_in in _VARIABLES:
        line = pattern.sub(stand_in, line)
    return line.strip()[:MAX_LENGTH]
