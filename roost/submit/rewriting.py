"""Changes a description's settings in its text, and lists those that a person may want to."""

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from . import commands
from .findings import Mistake, shown
from .source import Source
from .values import PREDEFINED

REQUESTS = ("request_cpus", "request_memory", "request_disk")
_NAME = r"\+?[A-Za-z_][A-Za-z0-9_.]*"
_ASSIGNMENT = re.compile(rf"^([ \t]*)({_NAME})[ \t]*=((?:.*\\\r?\n)*[^\r\n]*)", re.M)
_QUEUE = re.compile(r"^[ \t]*queue\b", re.I | re.M)
_INCLUDE = re.compile(r"^[ \t]*@?include\b", re.I | re.M)
_COUNT = re.compile(r"^[ \t]*queue[ \t]+(\d+)(?=[ \t]*\r?$)", re.I | re.M)
_OPTION = re.compile(r"""(?<![^\s"])--([A-Za-z][\w-]*)[ =](-?[\w.][\w.+/:-]*)(?![^\s"])""", re.A)


def key_of(name: str) -> str:
    """One name for all the spellings of a command or a macro."""
    key = re.sub(r"^\+", "my.", name.strip().lower())
    return commands.SPELLINGS[key].name if key in commands.SPELLINGS else key


def is_name(name: str) -> bool:
    """Whether a line of a description can set it."""
    return bool(re.fullmatch(_NAME, name)) and name.lower() != "queue"


def with_settings(source: Source, settings: Mapping[str, str]) -> Source:
    """Unlike an override, each wins over the description's own line. Raises Mistake."""
    source = source if source.is_workflow else lifted(source, settings)
    fields = {key_of(name): name for name in source.fields}
    for name, value in settings.items():
        if not is_name(name):
            raise Mistake("bad-value", f"{shown(name)} is not the name of a macro or a command.")
        if not value.isprintable():
            raise Mistake("bad-value", f"The value of {name} must be one line of text.")
        key = key_of(name)
        if key in fields:
            source = replace(source, fields=source.fields | {fields[key]: value})
        else:
            kept = [each for each in source.overrides if key_of(each.partition("=")[0]) != key]
            if source.is_workflow:  # there, an override does win
                source = replace(source, overrides=[*kept, f"{name}={value}"])
            else:
                source = replace(source, text=_set(source.text, name, value), overrides=kept)
    return source


def insisting(source: Source, settings: Mapping[str, str]) -> Source:
    """As `with_settings`, but no line is added, so that findings keep their line numbers."""
    present = assigned(source)
    further = [f"{name}={value}" for name, value in settings.items() if name not in present]
    source = with_settings(source, {name: settings[name] for name in settings.keys() & present})
    return replace(source, overrides=[*source.overrides, *further])


def assigned(source: Source) -> set[str]:
    return {key_of(found[2]) for found in _ASSIGNMENT.finditer(source.text)}


def may_read(source: Source, name: str) -> bool:
    """Whether the macro is used, as far as the text shows."""
    text = "\n".join([*source.overrides, source.text])
    use = re.compile(rf"[(,]\s*{re.escape(name)}\s*[),:]|defined\s+{re.escape(name)}\b", re.I)
    return bool(use.search(text) or _INCLUDE.search(text))


def _constants(source: Source) -> dict[str, tuple[int, int]]:
    """Where the text has an option's value or a count of jobs, by the name of a macro for it."""
    text, found = source.text, dict[str, list[tuple[int, int]]]()
    for name, span in _constant_places(text):
        found.setdefault(name, []).append(span)
    taken = assigned(source)
    taken.update(re.findall(r"[(,]\s*([\w.]+)", text.lower()))
    return {
        name: spans[0] for name, spans in found.items() if len(spans) == 1 and name not in taken
    }


def _constant_places(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    for line in _ASSIGNMENT.finditer(text):
        if key_of(line[2]) in ("arguments", "shell"):
            for option in _OPTION.finditer(text, *line.span(3)):
                name = option[1].lower().replace("-", "_")
                is_reserved = commands.is_command(name) or name in PREDEFINED
                if not re.fullmatch(r"-[A-Za-z].*", option[2]):
                    yield "arg_" * is_reserved + name, option.span(2)
    yield from (("jobs", count.span(1)) for count in _COUNT.finditer(text))


def lifted(source: Source, names: Iterable[str]) -> Source:
    """With `--alpha 0.5` as `--alpha $(alpha)`, and `queue 10` as `queue $(jobs)`, if named."""
    wanted, text, lines = set(map(str.lower, names)), source.text, ""
    places = sorted(_constants(source).items(), key=lambda each: each[1], reverse=True)
    for name, (start, end) in places:
        if name in wanted:
            lines = f"{name} = {text[start:end]}\n{lines}"
            text = f"{text[:start]}$({name}){text[end:]}"
    return replace(source, text=lines + text)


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
    at = queue.start() if queue and _INCLUDE.search(text) else 0
    return f"{text[:at]}{name} = {value}\n{text[at:]}"


def plain_settings(source: Source) -> dict[str, str]:
    """Its macros, options and requests, where they have one value with no macro in it."""
    pairs = [each.partition("=")[::2] for each in source.overrides]
    pairs += [(name, source.text[slice(*span)]) for name, span in _constants(source).items()]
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
