"""Changes a description's settings in its text, and lists those that a person may want to."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from . import commands
from .findings import Mistake, shown
from .source import Source

REQUESTS = ("request_cpus", "request_memory", "request_disk")
_NAME = r"\+?[A-Za-z_][A-Za-z0-9_.]*"
_ASSIGNMENT = re.compile(rf"^([ \t]*)({_NAME})[ \t]*=((?:.*\\\r?\n)*[^\r\n]*)", re.M)
_QUEUE = re.compile(r"^[ \t]*queue\b", re.I | re.M)


def key_of(name: str) -> str:
    """One name for all the spellings of a command or a macro."""
    key = re.sub(r"^\+", "my.", name.strip().lower())
    return commands.SPELLINGS[key].name if key in commands.SPELLINGS else key


def with_settings(source: Source, settings: Mapping[str, str]) -> Source:
    """Unlike an override, each wins over the description's own line. Raises Mistake."""
    fields = {key_of(name): name for name in source.fields}
    for name, value in settings.items():
        if not re.fullmatch(_NAME, name) or name.lower() == "queue":
            raise Mistake("bad-value", f"{shown(name)} is not the name of a macro or a command.")
        if not value.isprintable():
            raise Mistake("bad-value", f"The value of {name} must be one line of text.")
        key = key_of(name)
        if key in fields:
            source = replace(source, fields=source.fields | {fields[key]: value})
        else:
            kept = [each for each in source.overrides if key_of(each.partition("=")[0]) != key]
            source = replace(source, text=_set(source.text, name, value), overrides=kept)
    return source


def _set(text: str, name: str, value: str) -> str:
    key, value = key_of(name), value + "$()" * value.endswith("\\")
    if any(key_of(found[2]) == key for found in _ASSIGNMENT.finditer(text)):
        return _ASSIGNMENT.sub(
            lambda found: (
                f"{found[1]}{found[2]} = {value}" if key_of(found[2]) == key else found[0]
            ),
            text,
        )
    # An included file may set it, and an `if` above may read it.
    queue = _QUEUE.search(text)
    at = queue.start() if queue and re.search(r"^\s*include\b", text, re.I | re.M) else 0
    return f"{text[:at]}{name} = {value}\n{text[at:]}"


def plain_settings(source: Source) -> dict[str, str]:
    """Its own macros and its requests, where they have one value with no macro in it."""
    pairs = [each.partition("=")[::2] for each in source.overrides]
    pairs += [(found[2], found[3]) for found in _ASSIGNMENT.finditer(source.text)]
    values: dict[str, dict[str, str]] = {}
    for name, value in pairs:
        key = key_of(name)
        if key in REQUESTS or not commands.is_command(key):
            values.setdefault(key, {})[value.strip()] = key if key in REQUESTS else name.strip()
    fixed = {key_of(name) for name in source.fields}
    return source.fields | {
        name: value
        for key, named in values.items()
        if len(named) == 1 and key not in fixed
        for value, name in named.items()
        if "$" not in value and value.isprintable()
    }
