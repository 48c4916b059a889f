"""Turns one node's description into its steps."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from roost.classad import literal
from roost.submit import paths, rewriting, shielding
from roost.submit.files import FileView
from roost.submit.findings import DescriptionError, Finding, Mistake, shown
from roost.submit.lines import Line
from roost.submit.macros import Definition
from roost.submit.planning import COMMAND_LINE, DescriptionReader
from roost.submit.source import FolderAnswers, Source
from roost.submit.step import Step, StepRecord
from roost.submit.submitter import Submitter
from roost.submit.values import Items, NodeFrame

from .nodes import Node, Variable

HIDDEN_SETTING = "hidden-setting"
# The portal gives these their values each time that the node starts.
LIVE_MACROS = ("retry", "dag_status", "failed_count")
_LIVE = re.compile(rf"[(,]\s*({'|'.join(LIVE_MACROS)})\s*[),:]", re.I)
_DECIDING = re.compile(r"^[ \t]*(if|elif|queue|include)\b[^\n$]*\$", re.I | re.M)


def reads_live_macros(record: StepRecord) -> bool:
    texts = (*(each.text for each in record.macros), *map("".join, record.items.columns))
    return any("$" in text and (_LIVE.search(text) or "($" in text) for text in texts)


def turns_on_live_macros(node: Node, text: str) -> bool:
    """Whether they may decide which lines of the description count, or how many jobs it makes."""
    texts = (text, *(each.text for each in node.variables.values()))
    return any(map(_LIVE.search, texts)) and bool(_DECIDING.search(text))


def own_macros(
    node: Node, priority: int, live: Mapping[str, object] | None = None
) -> list[Definition]:
    """Having no line tells them from those that a user wrote."""
    name = shielding.shield(node.name)
    texts = {
        **dict.fromkeys(("JOB", "NODE_NAME", "DAG_NODE_NAME"), name),
        **{macro: str(live[macro] if live else 0) for macro in LIVE_MACROS},
        "DAGManJobId": "$(JobListId)",
        "MY.DAGManJobId": "$(JobListId)",
        "MY.DAGNodeName": literal(name),
    }
    if priority:
        texts["priority"] = str(priority)
    return [Definition(macro, text) for macro, text in texts.items()]


def moved(record: StepRecord, first: int) -> StepRecord:
    """The step as one of a node whose jobs start at the proc `first`."""
    assert record.node
    offset = record.first - record.node.first
    return replace(record, first=first + offset, node=replace(record.node, first=first))


class Within:
    """The job folder, as seen from a node's DIR."""

    def __init__(self, files: FileView, directory: str) -> None:
        self._files, self._directory = files, directory

    def outer(self, path: str) -> str:
        return paths.normalise(path, self._directory)

    def kind(self, path: str) -> Literal["file", "directory"] | None:
        return self._files.kind(self.outer(path))

    def size(self, path: str) -> int:
        return self._files.size(self.outer(path))

    def names(self, directory: str) -> list[str]:
        return self._files.names(self.outer(directory))

    def read(self, path: str, limit: int) -> bytes:
        return self._files.read(self.outer(path), limit)


def submitter_in(directory: str, of_workflow: Submitter) -> Submitter:
    """A command or a pattern means something else in each folder."""
    if not directory:
        return of_workflow
    shared = of_workflow.answers
    own = shared.folders.setdefault(directory, FolderAnswers())
    root = shared.directory and paths.normalise(directory, paths.forward(shared.directory))
    answers = replace(shared, commands=own.commands, matches=own.matches, directory=root)
    return Submitter(answers, local=of_workflow.local)


class NodeReader(DescriptionReader):
    """`source` is the node's description, with the workflow's answers and overrides."""

    def __init__(
        self, source: Source, files: FileView, submitter: Submitter, node: Node, first: int
    ) -> None:
        self.folder = Within(files, node.directory)
        super().__init__(source, self.folder, submitter_in(node.directory, submitter))
        self._submitter, self._node, self._first = submitter, node, first
        self._appended: list[Variable] = []
        self._own: set[str] = set()
        self.matches = False  # its jobs depend on which files there are
        self.absent: list[str] = []  # what it would have included

    def read_node(self, macros: list[Definition]) -> None:
        """Raises DescriptionError."""
        source, node = self._source, self._node
        for each in macros:
            self._own.add(self.macros.define(each.name, each.text).name.lower())
        self.mentions.add(" ".join(f"$({name})" for name in (*self._own, *node.variables)))
        for override in source.overrides:
            self.read(override, COMMAND_LINE)
        # These win over VARS and over the description's own lines.
        given = self.macros.definitions.items()
        self._fields |= {name for name, each in given if each.file == COMMAND_LINE}
        for variable in node.variables.values():
            self.mentions.add(variable.text)
            if variable.append:
                self._appended.append(variable)
            else:
                self._assign_variable(variable)
        start = node.inline_at.line if node.inline_at else None
        self.read(source.text, source.name, start + 1 if start else 1)
        if not self._statements:
            self.file, self.line = source.name, start
            try:
                self._add_step(1, Items())
            except Mistake as mistake:
                raise DescriptionError(mistake.at(self.file, self.line)) from None

    def _assign_variable(self, variable: Variable) -> None:
        outer = self.file, self.line
        self.file, self.line = variable.place.file, variable.place.line
        try:
            self.assign(variable.name, variable.text)
        except Mistake as mistake:
            raise DescriptionError(mistake.at(self.file, self.line)) from None
        self.file, self.line = outer

    def statement(self, line: Line, following: Iterator[Line]) -> bool:
        words = line.text.lower().split()
        if words[0] == "queue":
            self._append()
            self.matches |= "matching" in words
        return super().statement(line, following)

    def _append(self) -> None:
        for variable in self._appended:
            self._assign_variable(variable)

    def _add_step(self, per_row: int, items: Items) -> None:
        if not self._statements:
            self._append()
        given = {rewriting.key_of(each.partition("=")[0]) for each in self._source.overrides}
        for name in (items.prefix + each for each in items.names):
            if rewriting.key_of(name) in given:
                message = f"{shown(name)} is a variable of this queue statement, so the value"
                self.warn(HIDDEN_SETTING, f"{message} given for the workflow has no effect here.")
        super()._add_step(per_row, items)

    def file_text(self, path: str) -> str | None:
        text = super().file_text(path)
        if text is None:
            self.absent.append(self.folder.outer(paths.forward(path)))
        return text

    def step_of(self, record: StepRecord) -> Step:
        shields = any(shielding.is_shielded(each.text) for each in record.macros)
        record = replace(record, shields=shields, node=NodeFrame(0, self._node.directory))
        return Step(moved(record, self._first), self._submitter)

    def check(self) -> list[Finding]:
        # What the workflow itself defines is nobody's mistake, and has no line.
        return [each for each in super().check() if each.file or each.level == "error"]
