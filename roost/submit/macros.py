"""Macros: their definitions, and their expansion. Configuration files share both."""

import random
import re
from collections.abc import Mapping

from msgspec import Struct

from . import macro_functions
from .findings import Mistake
from .limits import MACRO_DEPTH, MACROS, MB, VALUE_LENGTH, WORK_PER_JOB, TooLarge
from .templates import NAME, Call, Indirect, Reference, parse

_TOO_LONG = f"A value may hold at most {VALUE_LENGTH // MB} MB of text, its macros expanded."
_FIRST_OPERAND = re.compile(r"(\$\w+\(\s*)([\w.]+)(?=\s*[,)])")


class Definition(Struct, frozen=True, array_like=True):
    name: str  # as typed
    text: str  # not expanded
    file: str = ""
    line: int | None = None


class Macros:
    """The definitions so far, by lower-cased name. The last one wins."""

    def __init__(self) -> None:
        self.definitions: dict[str, Definition] = {}
        self.texts: dict[str, str] = {}

    def define(self, name: str, text: str, file: str = "", line: int | None = None) -> Definition:
        key = name.lower()
        if "$" in text and key in text.lower():
            text = self._without_self(key, text)
        if len(text) > VALUE_LENGTH:
            raise TooLarge(_TOO_LONG)
        if len(self.texts) >= MACROS and key not in self.texts:
            raise TooLarge(f"At most {MACROS:,} different macros and commands may be defined.")
        self.texts[key] = text
        self.definitions[key] = Definition(name, text, file, line)
        return self.definitions[key]

    def _without_self(self, key: str, text: str) -> str:
        """A macro that mentions itself means its earlier value."""
        earlier = self.texts.get(key, "")
        itself = re.compile(rf"(?<!\$)\$\({re.escape(key)}(?::((?:[^()]|\([^()]*\))*))?\)", re.I)
        if len(itself.findall(text)) * len(earlier) > VALUE_LENGTH:
            raise TooLarge(_TOO_LONG)

        def rename(call: re.Match[str]) -> str:
            if call[2].lower() != key or call[1].startswith("$ENV"):
                return call[0]
            # A function takes a name, so the earlier value needs one of its own.
            return call[1] + self.define(f"_earlier.{len(self.texts)}", earlier).name

        text = _FIRST_OPERAND.sub(rename, text)
        return itself.sub(lambda match: earlier or match[1] or "", text)


class Scope:
    """Expands text. A subclass says what is predefined, and where the environment is."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self.work = 0
        self._open: list[str] = []

    def predefined(self, name: str) -> str | None:
        return None

    def environment(self, name: str, *, optional: bool) -> str | None:
        return None

    def directory(self) -> str:
        """What `$Ff()` puts before a relative path."""
        return ""

    def random_below(self, count: int) -> int:
        return random.randrange(count)

    def undefined(self, name: str) -> None:
        """Hears of a reference that has neither a definition nor a default."""

    def undefined_operand(self, name: str) -> None:
        """Hears of a function's argument that looks like a name, but is taken as text."""

    def condition(self, text: str) -> bool | None:
        """The truth of an `if` that has none of HTCondor's forms. None refuses it."""
        return None

    def defines(self, name: str) -> bool:
        return bool(self.texts[name] if name in self.texts else self.predefined(name))

    def value(self, name: str) -> str | None:
        """The expanded value of a lower-cased name."""
        text = self.texts.get(name)
        if text is None:
            return "$" if name == "dollar" else self.predefined(name)
        return self.expand(text, name) if "$" in text else text

    def expand(self, text: str, macro: str = "") -> str:
        if "$" not in text:
            return text
        if len(self._open) > MACRO_DEPTH:
            raise self._too_deep()
        self._open.append(macro)
        try:
            result = "".join([p if type(p) is str else self._fill(p) for p in parse(text)])
        finally:
            self._open.pop()
        if len(result) > VALUE_LENGTH:
            raise TooLarge(_TOO_LONG)
        return result

    def _fill(self, part: str | Reference | Indirect | Call) -> str:
        if type(part) is Reference:
            value = self.value(part.name) or self._instead(part.name, part.default)
        elif type(part) is Call:
            self.work += 4 + (len(part.arguments) >> 4)
            value = macro_functions.call(self, part.function, part.arguments)
        else:
            assert type(part) is Indirect
            value = self._indirect(part)
        self.work += 1 + (len(value) >> 8)
        if self.work > WORK_PER_JOB:
            raise TooLarge("These macros expand to too much. Look for one that doubles another.")
        return value

    def _instead(self, name: str, default: str | None) -> str:
        if default is not None:
            return self.expand(default)
        self.undefined(name)
        return ""

    def _indirect(self, part: Indirect) -> str:
        name = self.expand(part.name)
        default = None if part.default is None else self.expand(part.default)
        if NAME.fullmatch(name):
            return self.value(name.lower()) or default or ""
        return f"$({name})" if default is None else f"$({name}:{default})"

    def _too_deep(self) -> Mistake:
        names = [name for name in self._open if name]
        for position, name in enumerate(names):
            if name in names[:position]:
                circle = " -> ".join(names[names.index(name) : position + 1])
                return Mistake("macro-loop", f"These macros are defined by each other: {circle}.")
        return TooLarge(f"Macros are nested more than {MACRO_DEPTH} deep.")
