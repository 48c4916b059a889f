"""`$$(...)`: the parts of a description that only the matched machine can fill in."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from roost.classad import ERROR, UNDEFINED, Ad, ParseError, Value, literal, parse

MARK = "$$("

_PLACEHOLDER = re.compile(
    r"\$\$\((?:\[(?P<expression>(?:(?!\$\$\().)*?)\]|(?P<name>[^():\[]+)(?::(?P<default>[^()]*))?)\)",
    re.DOTALL,
)
# Stands between arguments while they are one text. No argument can hold it.
_GAP = "\0"


class Unfilled(ValueError):
    pass


class Placeholder(NamedTuple):
    text: str
    expression: str | None  # `$$([expression])`
    name: str | None  # `$$(name)` or `$$(name:default)`
    default: str | None

    def value(self, job: Ad, machine: Ad) -> str:
        """Raises Unfilled."""
        if self.name is None:
            return self._evaluate(job, machine)
        if self.name.lower() == "dollardollar":
            return "$$"
        value = machine.evaluate(self.name, job)
        if value is not UNDEFINED and value is not ERROR:
            return _as_text(value)
        if self.default is not None:
            return self.default
        hint = f"give it a default, as in $$({self.name}:none)"
        if self.name in job:
            hint = f"write $$([{self.name}]) for the job's own attribute"
        raise Unfilled(
            f"{self.text} cannot be filled in: the machine has no attribute {self.name}. "
            f"Ask for it in requirements, or {hint}."
        )

    def _evaluate(self, job: Ad, machine: Ad) -> str:
        try:
            value = parse(self.expression or "").evaluate(job, machine)
        except ParseError as error:
            raise Unfilled(f"{self.text} is not an expression: {error}") from None
        if value is UNDEFINED or value is ERROR:
            raise Unfilled(
                f"{self.text} cannot be filled in: its value is {literal(value)}. "
                "Check the names in it, or ask for them in requirements."
            )
        return _as_text(value)


def _as_text(value: Value) -> str:
    return value if isinstance(value, str) else literal(value)


def _placeholder(match: re.Match[str]) -> Placeholder:
    name = match["name"] and match["name"].strip()
    return Placeholder(match[0], match["expression"], name, match["default"])


def find(text: str) -> list[Placeholder]:
    return [_placeholder(match) for match in _PLACEHOLDER.finditer(text)]


def fill(text: str, value: Callable[[Placeholder], str]) -> str:
    if MARK not in text:
        return text
    return _PLACEHOLDER.sub(lambda match: value(_placeholder(match)), text)


def rejoin(parts: Iterable[str], separator: str) -> list[str]:
    """Undo the splitting of a list where it cut through a placeholder."""
    text = _GAP.join(parts)
    whole = fill(text, lambda placeholder: placeholder.text.replace(_GAP, separator))
    return whole.split(_GAP)


def fill_arguments(
    arguments: tuple[str, ...], value: Callable[[Placeholder], str]
) -> tuple[str, ...]:
    """HTCondor fills in first and splits afterwards, so one value may be several arguments."""
    if not any(MARK in argument for argument in arguments):
        return arguments
    quoted = {argument for argument in arguments if re.search(r"[\s']", argument)}
    filled: list[str] = []
    for argument in rejoin(arguments, " "):
        if MARK not in argument or argument in quoted:
            filled.append(fill(argument, value))
        else:
            filled += fill(argument, value).split()
    return tuple(filled)


def list_entries(entries: tuple[str, ...]) -> tuple[str, ...]:
    """A list of files in which a placeholder with a comma is one entry again."""
    return tuple(rejoin(entries, ",")) if any(MARK in each for each in entries) else entries
