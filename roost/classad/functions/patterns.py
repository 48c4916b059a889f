"""Matching and replacing with regular expressions."""

import re
from typing import Any

from ..limits import MAX_STRING, LimitExceeded
from ..pcre import compile_pattern, matches_in
from ..scope import Items, Run
from ..values import ERROR, UNDEFINED, decode, encode
from .registry import function, only_strings, strict_strings
from .string_lists import DELIMITERS, items_of

_GROUP_REFERENCE = re.compile(rb"\\([0-9])")


@function("regexp", strict_strings)
def matches(run: Run, pattern: str, text: str, options: str = "") -> Any:
    compiled = compile_pattern(run, pattern, options)
    return ERROR if compiled is None else any(matches_in(run, compiled, encode(text)))


@function("regexpMember")
def matches_member(run: Run, pattern: Any, items: Any, options: Any = "") -> Any:
    texts = [pattern, "" if type(items) is Items else items, options]
    if (early := strict_strings(run, texts)) is not None:
        return early
    if type(items) is not Items:
        return ERROR
    result: Any = False
    for member in items.values(run):
        if member is UNDEFINED:
            result = UNDEFINED
        elif type(member) is not str:
            return ERROR
        elif matches(run, pattern, member, options) is True:
            return True
    return result


@function("stringList_regexpMember", only_strings)
def matches_item(
    run: Run, pattern: str, text: str, delimiters: str = DELIMITERS, options: str = ""
) -> Any:
    compiled = compile_pattern(run, pattern, options)
    if compiled is None:
        return ERROR
    items = items_of(run, text, delimiters)
    if not items:
        return UNDEFINED
    return any(any(matches_in(run, compiled, encode(item))) for item in items)


@function("regexps", strict_strings)
def substitute(run: Run, pattern: str, text: str, template: str, options: str = "") -> Any:
    """The option f keeps the text around a match, and g goes on after the first."""
    compiled = compile_pattern(run, pattern, options)
    if compiled is None:
        return ERROR
    full, every = "f" in options.lower(), "g" in options.lower()
    run.spend(template.count("\\"))
    pieces = _GROUP_REFERENCE.split(encode(template))  # text, group, text, ...
    subject, result, position = encode(text), bytearray(), 0
    for found in matches_in(run, compiled, subject):
        run.spend(len(pieces) + compiled.groups // 4)
        last_set = max(group for group in range(compiled.groups + 1) if found.start(group) >= 0)
        if any(int(group) > last_set for group in pieces[1::2]):
            return ERROR
        if every and found.start() == len(subject):  # HTCondor steps past the end, and fails
            return ERROR
        if full:
            result += subject[position : found.start()]
        for index, piece in enumerate(pieces):
            result += found[int(piece)] or b"" if index % 2 else piece
            if len(result) > MAX_STRING:
                raise LimitExceeded
        position = found.end()
        if not every:
            break
    replaced = decode(bytes(result) + subject[position:] * full)
    run.spend_on(replaced)
    return replaced


@function("replace", strict_strings)
def replace(run: Run, pattern: str, text: str, template: str, options: str = "") -> Any:
    return substitute(run, pattern, text, template, options + "f")


@function("replaceAll", strict_strings)
def replace_all(run: Run, pattern: str, text: str, template: str, options: str = "") -> Any:
    return substitute(run, pattern, text, template, options + "fg")
