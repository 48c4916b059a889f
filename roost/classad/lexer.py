"""Cuts expression text into tokens."""

import re
from typing import NamedTuple

from .limits import MAX_LENGTH, MAX_TOKENS
from .values import ERROR, UNDEFINED, Scalar, decode, encode

KEYWORDS: dict[str, Scalar] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
WORD_OPERATORS = {"is": "=?=", "isnt": "=!="}

ESCAPES = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True))

_TOKENS = r"""
    (?: \s++ | //[^\n]*+ | /\*.*?\*/ )*+
    (?: (?P<name>     [A-Za-z_]\w*+ )
      | (?P<real>     (?: \d++\.\d++ | \.\d++ ) (?:[eE][-+]?\d++)? | \d++[eE][-+]?\d++ )
      | (?P<integer>  \d++ (?!\.) )
      | (?P<string>   " (?: [^"\\]++ | BACKSLASH )*+ " )
      | (?P<quoted>   ' (?: [^'\\]++ | BACKSLASH )*+ ' )
      | (?P<symbol>   =\?= | =!= | >>> | [=!<>]= | && | \|\| | << | >> | \?: | /(?!\*)
                    | [-+*%<>!~&|^?:.,;=(){}\[\]] )
      | (?P<end>      \Z )
      | (?P<stray>    . ) )
"""
_FLAGS = re.VERBOSE | re.DOTALL | re.ASCII

# A backslash escapes only a quote, and not the one that ends the text: "C:\dir\" is a string.
_TOKEN = re.compile(_TOKENS.replace("BACKSLASH", r"""\\["'](?!\s*+\Z) | \\"""), _FLAGS)
_ESCAPE = re.compile(rb"\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)", re.DOTALL)

_STRAYS = {
    '"': "this string has no closing quote",
    "'": "this quoted name has no closing quote",
    "/": "this comment has no closing */",
    "#": 'a comment cannot start with "#" here; put it on a line of its own',
    "$": 'unexpected "$"; a macro cannot be used here',
    **dict.fromkeys("0123456789", 'a digit must follow the "." in a number'),
    **dict.fromkeys("“”„\u2018\u2019", 'a typographic quote; write strings in plain quotes (")'),
}


class ParseError(ValueError):
    """Text that is not an expression. `position` counts characters from 0."""

    def __init__(self, reason: str, text: str = "", position: int = 0) -> None:
        super().__init__(reason, text, position)
        self.reason = reason
        self.text = text
        self.position = position

    def __str__(self) -> str:
        start, end = max(0, self.position - 30), self.position + 30
        excerpt = "".join(c if c.isprintable() else " " for c in self.text[start:end]).strip()
        if not excerpt:
            return self.reason
        excerpt = "..." * (start > 0) + excerpt + "..." * (end < len(self.text))
        return f"{self.reason} (at character {self.position + 1} of: {excerpt})"


class Token(NamedTuple):
    kind: str  # a group of _TOKEN, "keyword", or the symbol itself
    text: str
    start: int
    end: int


def tokenize(text: str, escapes: bool) -> list[Token]:
    """The tokens of `text`; the last is of the kind "end"."""
    if len(text) > MAX_LENGTH:
        raise ParseError(f"the expression is longer than {MAX_LENGTH:,} characters", text)
    tokens: list[Token] = []
    pattern = re.compile(_TOKENS.replace("BACKSLASH", r"\\."), _FLAGS) if escapes else _TOKEN
    for found in pattern.finditer(text):
        kind = found.lastgroup or "end"
        word, (start, end) = found[kind], found.span(kind)
        if kind == "symbol":
            kind = word
        elif kind == "name":
            key = word.lower()
            kind = "keyword" if key in KEYWORDS else WORD_OPERATORS.get(key, kind)
        elif kind == "stray":
            raise ParseError(_STRAYS.get(word, f"unexpected character {word!r}"), text, start)
        if len(tokens) > MAX_TOKENS:
            reason = f"the expression has more than {MAX_TOKENS:,} names, values and operators"
            raise ParseError(reason, text, start)
        tokens.append(Token(kind, word, start, end))
        if kind == "end":
            break
    return tokens


def unquote(token: Token, escapes: bool) -> str:
    quote, inner = token.text[0], token.text[1:-1]
    if escapes:
        return decode(_ESCAPE.sub(_unescaped, encode(inner)))
    return inner.replace("\\" + quote, quote)


def _unescaped(found: re.Match[bytes]) -> bytes:
    code = found[1].decode("latin-1")
    if code[0] in "01234567":
        return bytes([int(code, 8)])
    return ESCAPES.get(code, code).encode("latin-1")
