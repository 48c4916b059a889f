"""Reads layers and files into one table of macros."""

import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from roost import classad
from roost.submit.findings import Mistake, shown
from roost.submit.lines import Line
from roost.submit.macros import Macros, Scope
from roost.submit.reader import Reader

from . import templates
from .catalogue import DEFAULTS, HELPERS

_USE = re.compile(r"use\s+(\w+)\s*:(.*)", re.I)
_TEMPLATE = re.compile(r"\s*(\w+)\s*+(?:\((.*)\))?\s*")
_TWO_WORDS = re.compile(r'"?([\w.-]*)"?\s*([=!])=\s*"?([\w.-]*)"?')
_NOT_CONFIGURATION = re.compile(r"[.#].*|.*(~|\.(rpm(save|new)|dpkg-\w+|cfsaved|bak|swp))")


class Files(Protocol):
    """Both answer None for what does not exist, and may raise Mistake."""

    def text(self, path: str) -> str | None: ...
    def names(self, folder: str) -> list[str] | None: ...


class Withheld(Exception):
    """A file is not read, and that is no error. The message says why."""


class ConfigScope(Scope):
    def __init__(
        self, texts: Mapping[str, str], environment: Callable[[str], str | None], seed: str
    ) -> None:
        super().__init__(texts)
        self._environment, self._seed = environment, seed
        self.used: set[str] = set()
        self.lacking: set[str] = set()

    def value(self, name: str) -> str | None:
        self.used.add(name)
        return super().value(name)

    def defines(self, name: str) -> bool:
        self.used.add(name)
        return super().defines(name)

    def undefined(self, name: str) -> None:
        if name not in self.texts:
            self.lacking.add(name)

    def environment(self, name: str, *, optional: bool) -> str | None:
        return self._environment(name)

    def random_below(self, count: int) -> int:
        """Differs between machines, and stays the same each time that one reads its files."""
        return zlib.crc32(self._seed.encode(errors="replace")) % count

    def condition(self, text: str) -> bool | None:
        if words := _TWO_WORDS.fullmatch(text):
            return (words[1].lower() == words[3].lower()) == (words[2] == "=")
        try:
            value = classad.evaluate(text)
        except classad.ParseError:
            return None
        return value if isinstance(value, bool) else None


def means_optional(required: str) -> bool:
    """Only the first letter of REQUIRE_LOCAL_CONFIG_FILE counts."""
    return required[:1] in "fFnN0"


class ConfigReader(Reader):
    scope: ConfigScope

    def __init__(
        self, host: Mapping[str, str], files: Files, environment: Callable[[str], str | None]
    ) -> None:
        macros = Macros()
        super().__init__(macros, ConfigScope(macros.texts, environment, host["MACHINE_NAME"]))
        self.order: dict[str, int] = {}  # of the last assignment to each name
        self._files = files
        self._assignments = self._source_began = 0
        self._outranking = ""  # the file whose assignments the ones being read cannot replace
        for name, text in {**HELPERS, **DEFAULTS, **host}.items():
            macros.define(name, text)

    def read_source(self, text: str, name: str) -> None:
        """A layer, or the local file. Raises DescriptionError."""
        self._source_began = self._assignments
        super().read(text, name)

    def read_named_files(self, main: str) -> None:
        """Those of LOCAL_CONFIG_DIR and LOCAL_CONFIG_FILE, which may name more of their own."""
        seen = {main}
        for name in ("local_config_dir", "local_config_file", "local_config_dir"):
            while fresh := [path for path in self._listed(name, main) if path not in seen]:
                seen.add(fresh[0])
                if name == "local_config_dir":
                    self._read_folder(fresh[0], main)
                else:
                    required = self.scope.value("require_local_config_file") or ""
                    self._include("ifexist" * means_optional(required), None, None, fresh[0])

    def _listed(self, name: str, main: str) -> list[str]:
        definition = self.macros.definitions[name]
        self.file, self.line, self.scope.work = definition.file, definition.line, 0
        text = (self.scope.value(name) or "").strip()
        # HTCondor's lists are split at spaces too, but a Windows path often holds one.
        paths = re.split(r" ?, ?| (?=[/\\]|\w:)|(?<=\.conf) ", " ".join(text.split()))
        return [_beside(main, path.strip('"')) for path in paths if path]

    def _read_folder(self, folder: str, main: str) -> None:
        try:
            names = self._files.names(folder)
        except Withheld as reason:
            self.warn("withheld", str(reason))
            return
        if names is None:
            self.warn("missing-folder", f"The folder {shown(folder)} does not exist.")
        self._outranking = main
        for name in sorted(names or ()):
            path = os.path.join(folder, name)
            if not _NOT_CONFIGURATION.fullmatch(name) and (text := self.file_text(path)):
                self.read(text, path)
        self._outranking = ""

    def read(self, text: str, file: str, first_line: int = 1) -> None:
        super().read(text, _beside(self.file, file), first_line)

    def file_text(self, path: str) -> str | None:
        try:
            return self._files.text(_beside(self.file, path))
        except Withheld as reason:
            self.warn("withheld", str(reason))
            return ""

    def command_output(self, command: str, cache: str | None) -> str:
        raise Mistake("command", "The agent includes no command's output. Include a file instead.")

    def statement(self, line: Line, following: Iterator[Line]) -> bool:
        use = _USE.fullmatch(line.text)
        if not use:
            return False
        for each in _split(use[2]):
            call = _TEMPLATE.fullmatch(each) or _TEMPLATE.fullmatch(self.scope.expand(each))
            if not call:
                raise Mistake("use", f'{shown(each)} is no template. Write "use POLICY : Desktop".')
            if template := templates.template(use[1], call[1]):
                for name, text in template(_split(call[2] or "")):
                    self.assign(name, text)
            else:
                self.warn("no-effect", f"use {use[1]} : {call[1]} has no effect.")
        return True

    def assign(self, name: str, text: str) -> None:
        name = re.sub(r"(?i)^startd\.", "", name)
        key = name.lower()
        earlier = self.macros.definitions.get(key)
        outranked = self._outranking and earlier and earlier.file == self._outranking
        if outranked and f"$({key})" not in text.lower():
            self.warn("outranked", f"{name} is ignored: {self._outranking} sets it, and wins.")
            return
        super().assign(name, text)
        self._assignments += 1
        self.order[key] = self._assignments
        if key == "policy":
            self._choose_preset()

    def _choose_preset(self) -> None:
        """It replaces the policy of lower layers, and gives way to lines beside it."""
        parts = templates.preset((self.scope.value("policy") or "").strip('" '))
        for part in templates.PRESET_PARTS:
            self.macros.define(f"POLICY.{part}", parts.get(part, ""))
            if self.order.get(part.lower(), 0) <= self._source_began:
                self.macros.define(part, DEFAULTS[part], self.file, self.line)


def _beside(file: str, path: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(file), path))


def _split(text: str) -> list[str]:
    """At the commas outside parentheses."""
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[(),]", text):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if mark[0] == "," and not depth:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()]
