"""A job's arguments, environment and user, as text. Nothing here looks at this machine."""

import re
from typing import Any

from ..scope import Items, Run
from ..values import ERROR, UNDEFINED
from .registry import function, strict_strings

_WORD = re.compile(r"(?:[^ \t\r\n']++|'(?:[^']++|'')*+')++")
_QUOTED = re.compile(r"'((?:[^']++|'')*+)'")
_NEEDS_QUOTES = re.compile(r"[ \t\r\n']+")
_BLANKS = re.compile(r"[ \t\r\n]+")


def _words(run: Run, text: str) -> list[str] | None:
    """The words of the new syntax, where single quotes group. None if one is left open."""
    run.spend(len(text))
    if text.count("'") % 2:
        return None
    return [
        _QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word)
        for word in _WORD.findall(text)
    ]


def _quoted(run: Run, words: list[str]) -> str:
    run.spend(sum(map(len, words)))
    return " ".join(
        _NEEDS_QUOTES.sub(lambda found: "'" + found[0].replace("'", "''") + "'", word) or "''"
        for word in words
    )


def _environment(run: Run, settings: list[str]) -> Any:
    variables = {}
    for setting in settings:
        name, equals, _ = setting.partition("=")
        if not name or not (equals or "$$" in name):
            return ERROR
        variables[name] = setting
    return _quoted(run, [variables[name] for name in sorted(variables)])


@function("envV1ToV2", strict_strings)
def new_environment(run: Run, text: str) -> Any:
    run.spend(len(text))
    settings = [setting.lstrip(" \t\r") for setting in re.split("[;\n]", text)]
    return _environment(run, list(filter(None, settings)))


@function("mergeEnvironment")
def merge_environments(run: Run, *texts: Any) -> Any:
    settings = []
    for text in texts:
        if text is not UNDEFINED:
            if type(text) is not str or (words := _words(run, text)) is None:
                return ERROR
            settings += words
    return _environment(run, settings)


@function("argsToList")
def arguments_to_list(run: Run, text: Any, syntax: Any = 2) -> Any:
    if type(text) is not str or type(syntax) is not int or syntax not in (1, 2):
        return ERROR
    if syntax == 1:
        run.spend(len(text))
        return Items(list(filter(None, _BLANKS.split(text))))
    words = _words(run, text)
    return ERROR if words is None else Items(words)


@function("listToArgs")
def list_to_arguments(run: Run, items: Any, syntax: Any = 2) -> Any:
    if type(items) is not Items or type(syntax) is not int or syntax not in (1, 2):
        return ERROR
    words = items.values(run)
    if any(type(word) is not str for word in words):
        return ERROR
    if syntax == 2:
        return _quoted(run, words)
    run.spend(sum(map(len, words)))
    return ERROR if any(map(_BLANKS.search, words)) else " ".join(words).lstrip(" ")


@function("userHome")
def user_home(run: Run, user: Any, default: Any = "") -> Any:
    """No user is known, as in an HTCondor that has this look-up turned off."""
    if type(default) is str and default:
        return default
    return UNDEFINED if type(user) is str or user is UNDEFINED else ERROR


@function("userMap")
def user_map(
    run: Run, map_name: Any, user: Any, preferred: Any = UNDEFINED, default: Any = UNDEFINED
) -> Any:
    """There are no maps, so nobody is found."""
    return ERROR if map_name is ERROR or user is ERROR else default
