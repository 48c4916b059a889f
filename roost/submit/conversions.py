"""Turns a command's value into a number, a boolean or the text of an attribute."""

import re
from collections.abc import Callable

from roost import classad

from .findings import Mistake, shown
from .macro_functions import number

KB, MB = 1024, 1024**2

_SIZE = re.compile(r"\+?(?=\.?\d)(\d{0,15})(?:\.(\d*))?\s*(?:([KMGT])(?:i?B)?)?", re.I | re.A)
_CLOCK_OR_DATE = re.compile(r"\d+[-:][-:\d TZ]+")
_LIMIT = re.compile(r"[a-z_]\w*(?:\.\w+)?(?::\d+(?:\.\d+)?)?", re.A)
# Numbers as Linux has them, whatever system reads the description.
_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
    "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_SIGNAL_NAMES = {str(n): f"SIG{name}" for n, name in enumerate(_SIGNALS.split(), 1)}
_HINTS = (
    (r"^=", 'Write one "=" after the name.'),
    (r"\s#", "A comment needs a line of its own."),
    (r"[\u201c\u201d\u2018\u2019]", 'Use straight quotes, ", in place of curly ones.'),
    (r"\$\$\(", "Write TARGET.Name in place of $$(Name), or put it inside a string."),
    (r"\d\s*[KMGTkmgt]i?[Bb]?\b", "An expression takes no units: Memory is in MB, Disk in KB."),
    (r"\d\s*(?:[smhd]|sec|min|hours?|days?)\b", "Give a time in seconds, as in 2 * 3600."),
    (r"(?<![=!<>?])=(?![=?!])", 'To compare, write "==".'),
    (r"(?i)\s(?:and|or)\s", 'Write "&&" for and, "||" for or.'),
    (r"(?:&&|\|\|)$", "To go on in the next line, end this one with a backslash."),
    (r"^[\w .,:/-]+$", "Put text in double quotes."),
)


def _bad(text: str, what: str) -> Mistake:
    comment = " A comment needs a line of its own." if " #" in text else ""
    return Mistake("bad-value", f"{shown(text)} is not {what}.{comment}")


def string(text: str) -> str:
    plain = '"' not in text and "\\" not in text and text.isprintable()
    return f'"{text}"' if plain else classad.literal(text)


def expression(text: str) -> str:
    try:
        parsed = classad.parse(text)
    except classad.ParseError as error:
        hint = next((hint for pattern, hint in _HINTS if re.search(pattern, text[:500])), "")
        # The parser's own advice follows a semicolon, and would say the same again.
        reason = error.reason.partition("; ")[0] if hint else error.reason
        message = f"{shown(text)} is not an expression: {reason.rstrip('.')}. {hint}"
        raise Mistake("bad-expression", message.strip()) from None
    # The text is later joined to others, where a comment would swallow them.
    return classad.Expr(parsed.node).text if "//" in text or "\n" in text else text


def whole_number(text: str) -> int:
    value = number(text)
    if value is None or abs(value) >= 2**63:
        raise _bad(text, "a whole number")
    return int(value)


def integer(text: str) -> str:
    return str(whole_number(text))


def positive_integer(text: str) -> str:
    if whole_number(text) < 1:
        raise _bad(text, "a whole number of at least 1")
    return integer(text)


def rate(text: str) -> str:
    value = number(text)
    if value is None or value <= 0:
        raise _bad(text, "a number above 0")
    return classad.literal(value)


def truth(text: str) -> bool:
    word = text.lower()
    value = word == "true" if word in ("true", "false") else number(text)
    if value is None:
        raise _bad(text, "true or false")
    return bool(value)


def boolean(text: str) -> str:
    return "true" if truth(text) else "false"


def one_of(*words: str) -> Callable[[str], str]:
    def convert(text: str) -> str:
        for word in words:
            if word.lower() == text.lower():
                return word
        raise _bad(text, f"one of {', '.join(words)}")

    return convert


def notification(text: str) -> str:
    return string(one_of("Never", "Always", "Complete", "Error", "Start")(text))


def size_in(text: str, unit: int) -> int | None:
    """A size such as 1.5GB in whole units, rounded up. None for anything else."""
    match = _SIZE.fullmatch(text)
    if not match:
        return None
    # HTCondor reads three decimals.
    thousandths = int((match[1] or "0") + (match[2] or "").ljust(3, "0")[:3])
    scale: int = 1024 ** ("KMGT".index(match[3].upper()) + 1) if match[3] else unit
    return -(-thousandths * scale // (1000 * unit))


def _size(text: str, unit: int) -> str:
    size = size_in(text, unit)
    if size is not None and size < 2**63:
        return str(size)
    try:
        return expression(text)
    except Mistake:
        what = "a size. Write it like 512MB or 1.5GB, or as an expression with no units"
        raise _bad(text, what) from None


def megabytes(text: str) -> str:
    return _size(text, MB)


def kilobytes(text: str) -> str:
    return _size(text, KB)


def seconds(text: str) -> str:
    """A time or a duration; it may be an expression that is evaluated later."""
    try:
        value = classad.parse(expression(text)).evaluate()
    except Mistake:
        if not _CLOCK_OR_DATE.fullmatch(text):
            raise
        what = "a number of seconds. Write it like 2 * 3600, or a moment like $(SUBMIT_TIME) + 60"
        raise _bad(text, what) from None
    if isinstance(value, str) or (isinstance(value, int | float) and value < 0):
        raise _bad(text, "a number of seconds")
    return expression(text)


def signal(text: str) -> str:
    name = _SIGNAL_NAMES.get(text, text.upper())
    if name not in _SIGNAL_NAMES.values():
        raise _bad(text, "a signal. Write a name such as SIGINT, or its number")
    return string(name)


def exit_condition(text: str) -> str:
    """An exit code, or a condition."""
    parsed = classad.parse(expression(text))
    value = None if parsed.references.all else parsed.evaluate()
    return f"ExitCode =?= {value}" if type(value) is int else expression(text)


def group_name(text: str) -> str:
    if len(text.split()) > 1:
        raise _bad(text, "a group's name, which has no spaces")
    return string(text.strip('"'))


def limit_names(text: str) -> str:
    names = sorted(text.lower().replace(",", " ").split())
    for name in names:
        if not _LIMIT.fullmatch(name):
            raise _bad(name, "a limit. Write letters, digits and _, as in licence or licence:2")
    return string(",".join(names))


def rerun(text: str) -> str:
    return string(one_of("never", "allowed")(text))


def cuda_version(text: str) -> str:
    """11.2 as NVIDIA codes it: 11020."""
    match = re.fullmatch(r"([0-9]{1,6})(?:\.([0-9]{1,2}))?", text)
    if not match:
        raise _bad(text, "a version such as 12.1")
    major, minor = int(match[1]), int(match[2] or 0)
    return str(major if major >= 1000 else major * 1000 + minor * 10)
