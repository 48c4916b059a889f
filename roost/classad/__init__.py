"""HTCondor's ClassAd expression language.

`evaluate`, `UNDEFINED`, `ERROR` and `ParseError` are public. The other names are internal.
"""

from .evaluation import evaluate
from .expressions import Ad, Expr, parse
from .lexer import ParseError
from .references import References
from .unparser import literal, to_string
from .values import ERROR, UNDEFINED, Value, to_json

__all__ = [
    "ERROR",
    "UNDEFINED",
    "Ad",
    "Expr",
    "ParseError",
    "References",
    "Value",
    "evaluate",
    "literal",
    "parse",
    "to_json",
    "to_string",
]
