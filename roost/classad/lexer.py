"""Cuts expression text into tokens."""

import re
from typing import NamedTuple

from .limits import MAX_LENGTH, MAX_TOKENS
from .values import ERROR, UNDEFINED, Scalar

KEYWORDS: dict[str, Scalar] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
WORD_OPERATORS = {"is": "=?=", "isnt": "=!="}

# A backslash escapes only a quote, and not the one that ends the text: "C:\dir\" is a string.
_TOKEN = re.compile(
    r"""
    (?: \s++ | //[^\n]*+ | /\*.*?\*/ )*+
    (?: (?P<name>     [A-Za-z_]\w*+ )
      | (?P<real>     (?: \d++\.\d++ | \.\d++ ) (?:[eE][-+]?\d++)? | \d++[eE][-+]?\d++ )
      | (?P<integer>  \d++ )
      | (?P<string>   " (?: [^"\\]++ | \\"(?!\s*+\Z) | \\ )*+ " )
      | (?P<quoted>   ' (?: [^'\\]++ | \\'(?!\s*+\Z) | \\ )*+ ' )
      | (?P<symbol>   =\?= | =!= | >>> | [=!<>]= | && | \|\| | << | >> | \?: | /(?!\*)
                    | [-+*%<>!~&|^?:.,;=(){}\[\]] )
      | (?P<end>      \Z )
      | (?P<stray>    . ) )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)

_STRAYS = {
    '"': "this string has no closing quote",
    "'": "this quoted name has no closing quote",
    "/": "this comment has no closing */",
    "#": 'a comment cannot start with "#" here; put it on a line of its own',
    "$": 'unexpected "$"; a macro cannot be used here',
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


def tokenize(text: str) -> list[Token]:
    """The tokens of `text`; the last is of the kind "end"."""
    if len(text) > MAX_LENGTH:
        raise ParseError(f"the expression is longer than {MAX_LENGTH:,} characters", text)
    tokens: list[Token] = []
    for found in _TOKEN.finditer(text):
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


def unquote(token: Token) -> str:
    quote = token.text[0]
    return token.text[1:-1].replace("\\" + quote, quote)
