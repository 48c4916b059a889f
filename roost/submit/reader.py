"""Reads the statements that descriptions and configuration files have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

from . import limits
from .conditions import Conditionals
from .findings import DescriptionError, Finding, Mistake, shown
from .limits import Budget, TooLarge
from .lines import UNDECODABLE, Line, logical_lines
from .macros import Macros, Scope

_ASSIGNMENT = re.compile(r"([+-]?[A-Za-z0-9_./]+)\s*(@?)=(.*)")
_INCLUDE = re.compile(
    r"@?include(\s+ifexists?)?(\s+command)?(?:\s+into\s+((?:\w:[/\\])?[^\s:]+))?\s*:(.*)", re.I
)
_UNREADABLE = re.compile(f"[{UNDECODABLE}\0\ud800-\udfff]")
_MESSAGE = re.compile(r"(error|warning)\s*:(.*)", re.I)


class Reader(ABC):
    """Fills `macros` from text. A subclass supplies files, commands and statements of its own."""

    def __init__(self, macros: Macros, scope: Scope) -> None:
        self.macros = macros
        self.scope = scope
        self.findings: list[Finding] = []
        self.budget = Budget()
        self.file = ""
        self.line: int | None = None
        self._open_files: list[Conditionals] = []
        self._size = self._includes = self._statements_read = 0

    @abstractmethod
    def file_text(self, path: str) -> str | None:
        """None if there is no such file."""

    @abstractmethod
    def command_output(self, command: str, cache: str | None) -> str:
        """What the command prints. `cache` is the file that `into` names. May raise Mistake."""

    def statement(self, line: Line, following: Iterator[Line]) -> bool:
        """Whether the line is a statement of the subclass's, which is then carried out."""
        return False

    def assign(self, name: str, text: str) -> None:
        self.budget.spend(len(self.macros.define(name, text, self.file, self.line).text) >> 8)

    def not_understood(self, text: str) -> Mistake:
        return Mistake("syntax", f'{shown(text)} is not an assignment. Write "name = value".')

    @property
    def in_include(self) -> bool:
        return len(self._open_files) > 1

    @property
    def in_conditional(self) -> bool:
        return self._open_files[-1].open_line is not None

    def warn(self, code: str, message: str) -> None:
        self.findings.append(Finding("warning", code, self.line, message, self.file))

    def read(self, text: str, file: str, first_line: int = 1) -> None:
        """Raises DescriptionError."""
        outer = self.file, self.line
        self.file, self.line = file, None
        self._open_files.append(conditionals := Conditionals(self.scope))
        try:
            self._count(text)
            lines = logical_lines(text, first_line)
            for line in lines:
                self.line, self.scope.work = line.number, 0
                self._take(line, lines, conditionals)
                self.budget.spend(1 + self.scope.work)
            if conditionals.open_line:
                self.line = conditionals.open_line
                raise Mistake("syntax", 'This "if" is never closed. Add "endif".')
        except Mistake as mistake:
            raise DescriptionError(mistake.at(self.file, self.line), *self.findings) from None
        self._open_files.pop()
        self.file, self.line = outer

    def _count(self, text: str) -> None:
        self._size += len(text)
        if self._size > limits.DESCRIPTION_BYTES:
            raise TooLarge(
                f"A description may hold at most {limits.DESCRIPTION_BYTES // limits.MB} MB, with "
                f"what it includes. Move long lists of items into a file of their own."
            )

    def _take(self, line: Line, following: Iterator[Line], conditionals: Conditionals) -> None:
        self._statements_read += 1
        if self._statements_read > limits.STATEMENTS:
            raise TooLarge(f"At most {limits.STATEMENTS:,} statements are read. Split the file.")
        if conditionals.take(line.text, line.number):
            return
        assignment = _ASSIGNMENT.fullmatch(line.text)
        value = assignment[3].strip() if assignment else ""
        if assignment and assignment[2]:
            value = _block(value, following)
        if not conditionals.active:
            return
        check_readable(line.text + value)
        if self.statement(line, following):
            return
        if assignment:
            self.assign(assignment[1], value)
        elif include := _INCLUDE.fullmatch(line.text):
            self._include(*include.groups())
        elif message := _MESSAGE.fullmatch(line.text):
            text = self.scope.expand(message[2]).strip()
            if message[1].lower() == "error":
                raise Mistake("error-statement", text)
            self.warn("warning-statement", text)
        else:
            raise self.not_understood(line.text)

    def _include(
        self, optional: str | None, command: str | None, cache: str | None, target: str
    ) -> None:
        self._includes += 1
        if len(self._open_files) > limits.INCLUDE_DEPTH:
            raise TooLarge(
                f"Includes are nested more than {limits.INCLUDE_DEPTH} deep. "
                f"Does a file include itself?"
            )
        if self._includes > limits.INCLUDES:
            raise TooLarge(f"At most {limits.INCLUDES:,} files may be included.")
        target = self.scope.expand(target).strip()
        if command or target.endswith("|"):
            cache = cache and self.scope.expand(cache)
            text = self.file_text(cache) if cache else None
            if text is None:
                text = self.command_output(target.removesuffix("|").strip(), cache)
        else:
            text = self.file_text(target)
        if text is not None:
            self.read(text, target)
        elif not optional:
            raise Mistake("missing-include", f"The included file {shown(target)} does not exist.")


def _block(tag: str, following: Iterator[Line]) -> str:
    lines: list[str] = []
    for line in following:
        if line.text == f"@{tag}":
            return "\n".join(lines)
        lines.append(line.text)
    raise Mistake("syntax", f"This value is never closed. End it with a line {shown('@' + tag)}.")


def check_readable(text: str) -> None:
    if _UNREADABLE.search(text):
        raise Mistake("encoding", f"{shown(text)} is not UTF-8 text. Save the file as UTF-8.")
