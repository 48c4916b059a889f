"""The two syntaxes of `arguments` and of `environment`, and lists of files."""

import re
from collections.abc import Iterable

from .findings import Mistake, shown

_DOUBLE_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_WORD = re.compile(r"(?:[^ \t\r\n']|'[^']*+')++|'")
_SINGLE_QUOTED = re.compile(r"'((?:[^']|'')*+)'")
_PLAIN_WORD = re.compile(r"[^ \t\r\n]+")
_NEEDS_QUOTES = re.compile(r"[\s']")
_REMAP = re.compile(r"(?:\\[;=]|[^;])++")
_REMAP_SIGN = re.compile(r"(?<!\\)=")


def split_arguments(text: str) -> list[str]:
    if text.startswith('"'):
        return _split_new(text)
    if '"' in text:
        if '"' in text.replace('\\"', ""):
            raise Mistake(
                "quotes",
                f"{shown(text)} holds a bare double quote. To keep words together, put double "
                f"quotes around the whole value and single ones around the words: "
                f"\"-m 'two words'\".",
            )
        text = text.replace('\\"', '"')
    return _PLAIN_WORD.findall(text)


def _split_new(text: str) -> list[str]:
    match = _DOUBLE_QUOTED.match(text)
    if not match:
        raise Mistake("quotes", f"The double quote that opens {shown(text)} is never closed.")
    if match.end() < len(text):
        raise Mistake(
            "quotes",
            f"{shown(text[match.end() :])} follows the closing double quote. "
            f'Write a double quote inside the value twice: "".',
        )
    words = _WORD.findall(match[1].replace('""', '"'))
    if "'" in words:
        raise Mistake(
            "quotes",
            f"A single quote in {shown(match[1])} is never closed. Write an apostrophe twice, "
            f"inside single quotes: 'it''s'. For a macro's value, write '$ARG(name)'.",
        )
    return [_SINGLE_QUOTED.sub(_unquoted, word) if "'" in word else word for word in words]


def _unquoted(match: re.Match[str]) -> str:
    return match[1].replace("''", "'")


def join_arguments(words: Iterable[str]) -> str:
    """The new syntax without its outer double quotes, as the Arguments attribute holds it."""
    return " ".join(
        [
            word if word and not _NEEDS_QUOTES.search(word) else "'" + word.replace("'", "''") + "'"
            for word in words
        ]
    )


def split_environment(text: str) -> dict[str, str]:
    if text.startswith('"'):
        entries = _split_new(text)
    else:
        separator = text[0] if text.startswith(("|", "^")) else ";"
        entries = [each.lstrip() for each in text.replace("\n", separator).split(separator)]
    variables = {}
    for entry in filter(None, entries):
        name, sign, value = entry.partition("=")
        if not (name and sign):
            raise Mistake("environment", f"{shown(entry)} is not of the form NAME=value.")
        variables[name] = value
    return variables


def unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def split_files(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, unquote(text).replace("\n", ",").split(","))))


def split_remaps(text: str) -> tuple[dict[str, str], list[str]]:
    """The remaps, and the entries that are none. As in HTCondor, a name's first remap counts."""
    remaps: dict[str, str] = {}
    others = []
    for entry in filter(str.strip, _REMAP.findall(unquote(text))):
        sides = [
            side.strip().replace("\\;", ";").replace("\\=", "=")
            for side in _REMAP_SIGN.split(entry, 1)
        ]
        is_pair = len(sides) == 2 and all(sides)
        if not is_pair or remaps.setdefault(sides[0], sides[1]) != sides[1]:
            others.append(entry.strip())
    return remaps, others
