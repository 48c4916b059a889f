"""Reads a description into steps. The command line and the portal share it."""

import copy
import os
import platform
import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from . import advice, limits, queues, shielding
from .checking import Checker
from .files import FileView
from .findings import DescriptionError, Finding, Mistake, shown
from .item_sources import Sources
from .job import Job
from .limits import TooLarge
from .lines import Line, decode
from .macro_functions import number
from .macros import Definition, Macros
from .quoting import unquote
from .reader import Reader, check_readable
from .source import Source
from .step import FORMAT, Step, StepRecord
from .submitter import Submitter
from .values import Context, Items, Values

COMMAND_LINE = "command line"
_TABLES = (".csv", ".tsv")
_QUEUE = re.compile(r"queue(?:\s+(.*))?", re.I)


class Plan(Struct, frozen=True):
    source: Source  # with the answers that were recorded
    steps: list[Step]
    # Errors here are what HTCondor accepts but Roost must not queue.
    findings: list[Finding]
    files_read: list[str]

    @property
    def count(self) -> int:
        return sum(step.count for step in self.steps)

    @property
    def batch_name(self) -> str:
        return self.name_as(1)

    def name_as(self, batch: int) -> str:
        """The batch's name, once its number is known: it may hold $(Cluster)."""
        names = (step.values(batch, step.first).get("batch_name") for step in self.steps)
        return shielding.reveal(unquote(next(filter(None, names), "")))

    def runnable(self, reviewed: list[Step]) -> list[Step]:
        """Those of its steps, once reviewed, that need a machine."""
        return reviewed

    def jobs(self, batch: int) -> Iterator[Job]:
        for step in self.steps:
            for proc in range(step.first, step.first + step.count):
                yield step.job(batch, proc)


def plan(source: Source, files: FileView, *, local: bool = False) -> Plan:
    """Raises DescriptionError. Only with `local` does it read the environment or run commands."""
    source = with_own_answers(source, files, local)
    reader = DescriptionReader(source, files, Submitter(source.answers, local=local))
    reader.read_description()
    return Plan(source, reader.steps, reader.check(), list(reader.sources.files_read))


def with_own_answers(source: Source, files: FileView, local: bool) -> Source:
    """A copy to which planning may add what it learns."""
    source = replace(source, answers=copy.deepcopy(source.answers))
    answers = source.answers
    if local:
        folder = files.disk_path("") if hasattr(files, "disk_path") else "."
        answers.directory = answers.directory or os.path.abspath(folder)
        answers.file_system_domain = (
            answers.file_system_domain
            or os.environ.get("ROOST_FILE_SYSTEM_DOMAIN")
            or platform.node()
        )
    return source


class DescriptionReader(Reader):
    def __init__(self, source: Source, files: FileView, submitter: Submitter) -> None:
        macros = Macros()
        context = Context(macros.texts, Items(), source.seed, source.name, submitter)
        super().__init__(macros, Values(context))
        self.sources = Sources(files, submitter, self.budget, self.warn, self.note)
        self.steps: list[Step] = []
        self.mentions = advice.Mentions()
        self._source = source
        self._fields = {name.lower() for name in source.fields}
        self._submitter = submitter
        self._jobs = self._statements = 0
        self._last_queue: int | None = None
        self._since_queue: dict[str, Definition] = {}

    def read_description(self) -> None:
        self.file = self._source.name
        try:
            for name, text in self._source.fields.items():
                check_readable(name + text)
                super().assign(name, shielding.shield(text))
        except Mistake as mistake:
            raise DescriptionError(mistake.at(self.file, None)) from None
        for override in self._source.overrides:
            self.read(override, COMMAND_LINE)
        self.read(self._source.text, self._source.name)
        if not self._statements:
            self.file, self.line = self._source.name, None
            self.warn("no-queue", 'There is no "queue" statement, so one job is made.')
            try:
                self._add_step(1, Items())
            except Mistake as mistake:
                raise DescriptionError(mistake.at(self.file, None)) from None

    def check(self) -> list[Finding]:
        """Tries the jobs. Raises DescriptionError if one cannot be made."""
        checker = Checker(self.budget, self.mentions)
        for step in self.steps:
            checker.check(step)
        findings = advice.in_order([*self.findings, *checker.findings, *self.last_advice()])
        if checker.failed:
            raise DescriptionError(*findings)
        return findings

    def last_advice(self) -> Iterator[Finding]:
        yield from advice.unused(self.macros.definitions, self.mentions)
        yield from advice.too_late(self._since_queue)
        if not self._jobs:
            message = "This makes no jobs: the count is 0, or there are no items."
            if patterns := self.sources.unmatched:
                typed = " ".join(patterns)
                fix = advice.about_unmatched(typed)
                message = f"This makes no jobs: nothing matches {shown(typed)}. {fix}"
            yield Finding("error", "no-jobs", self._last_queue, message, self._source.name)

    def read(self, text: str, file: str, first_line: int = 1) -> None:
        self.mentions.add(text[: limits.DESCRIPTION_BYTES])
        super().read(text, file, first_line)

    def note(self, code: str, message: str) -> None:
        self.findings.append(Finding("note", code, self.line, message, self.file))

    def file_text(self, path: str) -> str | None:
        data = self.sources.read(path)
        return None if data is None else decode(data)

    def command_output(self, command: str, cache: str | None) -> str:
        return self.sources.output(command, cache)

    def not_understood(self, text: str) -> Mistake:
        return advice.not_an_assignment(text)

    def assign(self, name: str, text: str) -> None:
        if name[0] in "+-":
            name, text = f"MY.{name[1:]}", text if name[0] == "+" else ""
        key = name.lower()
        if key in self._fields:
            return
        earlier = self.macros.definitions.get(key)
        replaces = earlier and earlier.file == COMMAND_LINE != self.file
        if replaces and f"$({key}" not in text.lower():
            self.warn(
                "override-lost",
                f"This line replaces the {name} of the command line. To make it a default, "
                f'write "{name} = $({name}:VALUE)".',
            )
        super().assign(name, text)
        self._since_queue[key] = self.macros.definitions[key]

    def statement(self, line: Line, following: Iterator[Line]) -> bool:
        if swallowed := advice.swallowed_command(line):
            self.warn("continued-line", swallowed)
        match = _QUEUE.fullmatch(line.text)
        if not match:
            return False
        if self.in_include or self.file == COMMAND_LINE:
            raise Mistake("queue", "A queue statement must stand in the description itself.")
        if self.in_conditional:
            raise Mistake(
                "queue",
                'A queue statement cannot stand inside "if". Set a macro there, as in "n = 5", '
                'and write "queue $(n)" after "endif".',
            )
        self._statements += 1
        if self._statements > limits.QUEUE_STATEMENTS:
            raise TooLarge(
                f"A description may have at most {limits.QUEUE_STATEMENTS:,} queue statements. "
                f'List the jobs with "queue ... from".'
            )
        statement = queues.parse(text := self.scope.expand(match[1] or ""), following)
        self._doubt_count(text.strip().partition(" ")[0], statement.per_row)
        is_table = statement.keyword == "from" and statement.target.lower().endswith(_TABLES)
        if is_table and not statement.names and "item" not in self.mentions:
            message = 'Each line becomes $(Item). To use its header\'s names, write "from table".'
            self.warn("header-row", message)
        items = self.sources.overwritten(self.sources.items(statement), self._source.variables)
        self._add_step(statement.per_row, items)
        self._last_queue = self.line
        return True

    def _doubt_count(self, typed: str, count: int) -> None:
        """HTCondor drops a fraction. Who fills in a form sees neither the line nor a warning."""
        if count < (number(typed) or 0) < count + 1:
            problem = f"{typed} is not a whole number of jobs"
            if typed in self._source.fields.values():
                raise Mistake("queue", f"{problem}. Give {count} or {count + 1}.")
            self.warn("fractional-count", f"{problem}, and is taken as {count}.")

    def _add_step(self, per_row: int, items: Items) -> None:
        first, self._jobs = self._jobs, self._jobs + per_row * items.rows
        if self._jobs > limits.JOBS:
            raise TooLarge(f"A batch may have at most {limits.JOBS:,} jobs. Split this one.")
        self._since_queue.clear()
        if self._jobs == first:
            return
        definitions = list(self.macros.definitions.values())
        # Every step is stored with its own copy of the macros.
        self.budget.spend(sum(1 + (len(each.text) >> 5) for each in definitions))
        source = self._source
        record = StepRecord(
            FORMAT,
            first,
            per_row,
            definitions,
            items,
            source.seed,
            source.name,
            self.line,
            source.answers,
            shields=any(shielding.shield(text) != text for text in source.fields.values()),
        )
        self.steps.append(self.step_of(record))

    def step_of(self, record: StepRecord) -> Step:
        return Step(record, self._submitter)
