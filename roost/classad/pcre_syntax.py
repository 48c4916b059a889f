"""Rewrites a PCRE pattern in the dialect of the `regex` package, and measures it."""

import re

from .limits import MAX_PATTERN

_MOST_REPEATS = 65_535

# `regex` prepares a literal in cubic time that no timeout covers, so long ones are broken up.
_LONGEST_LITERAL = 48
_BREAK = rb"(?![^\x00-\xff])"

_ESCAPE = rb"""\\Q.*?(?:\\E|\Z) | \\[xpPgk]\{[-\w^&]*+\} | \\[gk]<\w++> | \\g?\d++
    | \\x[0-9a-fA-F]{0,2} | \\[cpP]. | \\.?"""
_ELEMENT = rb"""
      (?P<escape>  ESCAPE )
    | (?P<set>     \[ \^?+ \]?+ (?: \[:\^?[a-z]++:\] | ESCAPE | [^]] )*+ (?:\]|\Z) )
    | (?P<remark>  \(\?\# [^)]*+ \) )
    | (?P<flags>   \(\? (?P<on>[imsx]*+) (?:-(?P<off>[imsx]*+))? [:)] )
    | (?P<call>    \(\? (?: R | [-+]?\d++ | (?:&|P[=>])\w++ ) \) | \(\*[A-Z]++\) )
    | (?P<open>    \( (?: \? (?: P?<\w++> | <?[=!] | [>|] | \(\w++\) | (?=\(\?) ) )? )
    | (?P<close>   \) )
    | (?P<repeat>  (?: [*+?] | \{ (?P<least>\d++) (?:,(?P<most>\d*+))? \} ) [+?]? )
    | (?P<single>  . )""".replace(b"ESCAPE", _ESCAPE)
_FLAGS = re.VERBOSE | re.DOTALL

# These match no character, so they cannot be repeated.
_POSITIONS = frozenset(rb"| ^ $ \A \b \B \G \K \z \Z".split())

# Where the two dialects spell one thing differently.
_IN_SETS = {rb"\h": rb" \t\xa0", rb"\v": rb"\n-\r\x85", rb"\e": rb"\x1b", rb"\E": b""}
_OUTSIDE_SETS = {
    rb"\h": rb"[ \t\xa0]",
    rb"\H": rb"[^ \t\xa0]",
    rb"\v": rb"[\n-\r\x85]",
    rb"\V": rb"[^\n-\r\x85]",
    rb"\N": rb"[^\n]",
    rb"\e": rb"\x1b",
    rb"\z": rb"\Z",
    rb"\Z": rb"(?=\n?\Z)",
}


class BadPattern(ValueError):
    pass


def translate(pattern: bytes, extended: bool) -> tuple[bytes, int]:
    """The new pattern, and its size once repeats are written out, as `regex` does to compile them.

    Past MAX_PATTERN, only the size counts. `extended` is the option x, which is applied here.
    """
    translator, position = _Translator(extended), 0
    elements = re.compile(_ELEMENT, _FLAGS)
    while translator.size <= MAX_PATTERN and (found := elements.match(pattern, position)):
        position = found.end()
        if not translator.groups[-1].extended:
            translator.add(found)
        elif found[0] == b"#":
            position = pattern.find(b"\n", position) + 1 or len(pattern)
        elif not found[0].isspace():
            translator.add(found)
    return b"".join(translator.parts), translator.size


class _Group:
    def __init__(self, start: int, extended: bool) -> None:
        self.start = start  # the size of the pattern before it
        self.extended = extended


class _Translator:
    def __init__(self, extended: bool) -> None:
        self.parts: list[bytes] = []
        self.groups = [_Group(0, extended)]
        self.size = 0
        self.atoms = 0
        self.repeatable = 0  # the size of what a repeat would apply to; 0 if there is nothing

    def add(self, found: re.Match[bytes]) -> None:
        element = found[0]
        match found.lastgroup:
            case "remark":
                pass
            case "repeat":
                self.repeat(found)
            case "flags":
                self.set_flags(found[0].endswith(b":"), found["on"], found["off"] or b"")
            case "open":
                self.open(element)
            case "close":
                if len(self.groups) == 1:
                    raise BadPattern
                self.write(element, repeatable=self.size + 1 - self.groups.pop().start)
            case "set":
                self.atom(_set(element), len(element))
            case _ if element in _POSITIONS:
                self.write(_OUTSIDE_SETS.get(element, element), repeatable=0)
            case "escape" if element.startswith((rb"\Q", rb"\E")):
                for byte in element[2:].removesuffix(rb"\E"):
                    self.atom(rb"\x%02x" % byte)
            case "escape":
                self.atom(_escape(element, _OUTSIDE_SETS))
            case _:
                self.atom(rb"\{" if element == b"{" else element)

    def write(self, text: bytes, repeatable: int, size: int = 1) -> None:
        self.parts.append(text)
        self.size += size
        self.repeatable = repeatable

    def atom(self, text: bytes, size: int = 1) -> None:
        self.atoms += 1
        self.write(text if self.atoms % _LONGEST_LITERAL else _BREAK + text, size, size)

    def open(self, text: bytes) -> None:
        self.groups.append(_Group(self.size, self.groups[-1].extended))
        self.write(text, repeatable=0)

    def repeat(self, found: re.Match[bytes]) -> None:
        least, most = int(found["least"] or found[0].startswith(b"+")), int(found["most"] or 0)
        if not self.repeatable or max(least, most) > _MOST_REPEATS:
            raise BadPattern
        self.write(found[0], repeatable=0, size=1 + least * self.repeatable)

    def set_flags(self, opens: bool, on: bytes, off: bytes) -> None:
        flags = (on + b"-" + off).replace(b"x", b"").removesuffix(b"-")
        if opens:
            self.open(b"(?%s:" % flags)
        else:
            self.write(flags and b"(?%s)" % flags, repeatable=0)
        group = self.groups[-1]
        group.extended = (group.extended or b"x" in on) and b"x" not in off


def _set(text: bytes) -> bytes:
    """Every bracket inside is escaped, so that both dialects see the set end in one place."""
    if re.fullmatch(rb"\[:\^?[a-z]+:\]", text) or not text.endswith(b"]"):
        raise BadPattern

    def member(found: re.Match[bytes]) -> bytes:
        if found["escape"]:
            return _escape(found[0], _IN_SETS)
        return re.escape(found[0]) if len(found[0]) == 1 else found[0]

    members = rb"(?P<escape>%s) | \[:\^?[a-z]++:\] | [][]" % _ESCAPE
    inner = re.sub(members, member, text[1:-1], flags=_FLAGS)
    if inner in (b"", b"^"):
        raise BadPattern
    return b"[%s]" % inner


def _escape(text: bytes, spellings: dict[bytes, bytes]) -> bytes:
    letter, rest = text[1:2], text[2:]
    if letter == b"Q":
        return re.escape(rest.removesuffix(rb"\E"))
    if letter == b"x":
        return rb"\x%02x" % bytes([int(rest.strip(b"{}") or b"0", 16)])[0]
    if letter == b"c" and rest:
        return rb"\x%02x" % (rest.upper()[0] ^ 0x40)
    if letter in (b"g", b"k") and rest:
        return rb"\g<%s>" % rest.strip(b"{<>}")
    if letter in b"gkmMLuU":  # no letter at all, or one that only `regex` knows
        raise BadPattern
    return spellings.get(text, text)
