"""Configuration files, in HTCondor's syntax: names, values, and where each came from."""

import difflib
import os
from pathlib import Path

from agent.errors import AgentError
from roost.protocol import Setting
from roost.submit.findings import DescriptionError, Mistake
from roost.submit.lines import decode
from roost.submit.macros import Macros, Scope
from roost.submit.reader import Reader

DEFAULT = "default"


class _Scope(Scope):
    def __init__(self, macros: Macros) -> None:
        super().__init__(macros.texts)
        self.used: set[str] = set()

    def value(self, name: str) -> str | None:
        self.used.add(name)
        return super().value(name)

    def defines(self, name: str) -> bool:
        self.used.add(name)
        return super().defines(name)

    def environment(self, name: str, *, optional: bool) -> str | None:
        return os.environ.get(name)


class _Reader(Reader):
    folder = Path()

    def file_text(self, path: str) -> str | None:
        try:
            return decode((self.folder / path).read_bytes())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Mistake("unreadable", f"Cannot read {path}: {error.strerror}.") from None

    def command_output(self, command: str, cache: str | None) -> str:
        raise Mistake("command", "The agent includes no command's output. Include a file instead.")


class Config:
    def __init__(self, defaults: dict[str, str]) -> None:
        self._macros = Macros()
        self._scope = _Scope(self._macros)
        self._reader = _Reader(self._macros, self._scope)
        self._asked: dict[str, Setting] = {}
        for name, text in defaults.items():
            self._macros.define(name, text, DEFAULT)

    def read(self, path: Path) -> None:
        try:
            text = decode(path.read_bytes())
        except OSError as error:
            raise AgentError(f"Cannot read the configuration {path}: {error.strerror}.") from None
        self._reader.folder = path.parent
        try:
            self._reader.read(text, str(path))
        except DescriptionError as error:
            raise AgentError(str(error)) from None

    def origin(self, name: str) -> str:
        found = self._macros.definitions.get(name.lower())
        return f"{found.file}:{found.line}" if found and found.line else DEFAULT

    def refusal(self, name: str, problem: str) -> AgentError:
        return AgentError(f"{self.origin(name)}: {name} {problem}")

    def text(self, name: str) -> str:
        """The value with its macros expanded; empty if there is none."""
        self._scope.work = 0
        try:
            value = (self._scope.value(name.lower()) or "").strip()
        except Mistake as mistake:
            raise AgentError(f"{self.origin(name)}: {mistake}") from None
        self._asked[name.lower()] = Setting(name, value, self.origin(name))
        return value

    def in_force(self) -> list[Setting]:
        return [setting for setting in self._asked.values() if setting.value]

    def problems(self) -> list[str]:
        """Warnings, and the definitions that nothing has read so far."""
        found = [str(finding) for finding in self._reader.findings]
        for key, definition in self._macros.definitions.items():
            if definition.line and key not in self._scope.used:
                near = difflib.get_close_matches(key, self._asked, n=1, cutoff=0.75)
                hint = f" Did you mean {self._asked[near[0]].name}?" if near else ""
                found.append(f"{self.origin(key)}: {definition.name} has no effect.{hint}")
        return [problem[:4000] for problem in found[:50]]
