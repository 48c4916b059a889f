"""Tries a step's jobs, so that a bad value is found before anything is queued."""

from collections.abc import Callable, Iterator
from typing import Literal

from . import advice, commands, expression_advice, limits, value_advice
from .findings import Finding, Mistake
from .limits import Budget, TooLarge
from .settings import Setting
from .step import Step
from .values import PREDEFINED, Values

# Every row is tried. Of a count, the first jobs and the last are: it must cost nothing to raise it.
_FIRST_JOBS = 200
_FIRST_JOBS_IN_ALL = 5000
# Far cheaper to read than the other commands, most of which are parsed as expressions.
_PLAIN_TEXT = frozenset(
    (
        "arguments",
        "environment",
        "shell",
        "transfer_input_files",
        "transfer_output_files",
        "transfer_output_remaps",
    )
)


class Checker:
    def __init__(self, budget: Budget, mentions: advice.Mentions) -> None:
        self.failed = False  # a job cannot be made
        self.mentions = mentions
        self._budget = budget
        self._found: dict[tuple[str, str, int | None, str], Finding] = {}
        self._sampled = 0
        self._given_up = False

    @property
    def findings(self) -> list[Finding]:
        return list(self._found.values())

    def add(self, finding: Finding, about: str = "") -> None:
        self._found.setdefault((finding.code, finding.file, finding.line, about), finding)

    def check(self, step: Step) -> None:
        if self._given_up:
            return
        values = _Advised(self, step, step.first)
        varying, work_per_job = [], 0
        for setting in (*step.settings, *self._further_checks(step)):
            values.read, before = 0, values.work
            if self._passes(setting, values) and step.differs(values):
                varying.append(setting)
                work_per_job += values.work - before
        tries = max(step.record.items.rows, min(step.count, _FIRST_JOBS))
        try:
            self._budget.expect(tries * (work_per_job - limits.WORK_EARNED_PER_ROW))
        except TooLarge as mistake:
            self._fail(mistake.at(*step.line_of("queue")))
            return
        for finding in advice.about_step(step, self.mentions):
            self.add(finding, finding.message)
        if not self.failed:
            for finding in expression_advice.about_conditions(step, self.mentions):
                self.add(finding, finding.message)
        for proc in self._sample(step):
            if not varying:
                break
            self._budget.left += limits.WORK_EARNED_PER_ROW
            values = _Advised(self, step, proc)
            varying = [setting for setting in varying if self._passes(setting, values)]

    def _further_checks(self, step: Step) -> Iterator[Setting]:
        yield Setting((), (), self._other_commands)
        items = step.record.items
        if not items.literal and any("$" in "".join(column) for column in items.columns):
            yield Setting((), (), lambda values, *_: _expand_row(values))

    def _sample(self, step: Step) -> Iterator[int]:
        first_jobs = min(step.count, _FIRST_JOBS if self._sampled < _FIRST_JOBS_IN_ALL else 1)
        self._sampled += first_jobs
        per_row, end = step.record.per_row, step.first + step.count
        yield from range(step.first + 1, step.first + first_jobs)
        yield from range(step.first + -(-first_jobs // per_row) * per_row, end, per_row)
        yield end - 1

    def _passes(self, setting: Setting, values: "_Advised") -> bool:
        if self._given_up:
            return False
        before = values.work
        try:
            try:
                setting.apply(values, {}, {})
            finally:
                self._budget.spend(values.work - before)
        except Mistake as mistake:
            self._fail(values.of_step.finding(mistake, values))
            return False
        return True

    def _fail(self, finding: Finding) -> None:
        self.add(finding)
        self.failed = True
        self._given_up |= finding.code == "too-large"

    def _other_commands(self, values: Values, *_: object) -> None:
        """The commands that set nothing: those with no effect, and the refused."""
        context = values.context
        for name in (*context.texts, *context.columns):
            command = commands.find(name)
            if not command or command.status == "honoured":
                continue
            context.spellings.setdefault(command.name, name)
            text = values.get(command.name)
            if not text or text.lower() in command.harmless:
                continue
            if command.convert:
                command.convert(text)
            if command.status == "refused":
                values.advise(
                    "error", "refused-command", f"{name} is not supported. {command.text}"
                )
            elif name not in self.mentions and name not in context.columns:
                values.advise("note", "no-effect", f"{name} has no effect here. {command.text}")


def _expand_row(values: Values) -> None:
    values.command = ""
    for name in values.context.columns:
        values.value(name)


class _Advised(Values):
    """Values that pass on what is doubtful."""

    def __init__(self, checker: Checker, step: Step, proc: int) -> None:
        super().__init__(step.context, 1, proc, *divmod(proc - step.first, step.record.per_row))
        self.of_step = step
        self._checker = checker

    def get(self, command: str) -> str:
        text = super().get(command)
        self.work += len(text) >> (6 if command in _PLAIN_TEXT else 1)
        if doubt := value_advice.about_value(command, text):
            self.advise("warning", "doubtful-value", doubt)
        return text

    def advise(self, level: Literal["error", "warning", "note"], code: str, message: str) -> None:
        command = commands.SPELLINGS.get(self.command)
        if command and command.own and self.command in self._checker.mentions:
            return  # a description from HTCondor may have a macro of this name
        file, line = self.of_step.line_of(self.command)
        self._checker.add(Finding(level, code, line, message, file), self.command)

    def undefined(self, name: str) -> None:
        self._doubt(name, advice.undefined_macro)

    def undefined_operand(self, name: str) -> None:
        self._doubt(name, advice.undefined_operand)

    def _doubt(self, name: str, explain: Callable[[str, list[str]], str]) -> None:
        known = name in self.texts or name in self.context.columns or name in ("", "node")
        if not known and self._checker.mentions.first_doubt(name):
            message = explain(name, [*self.context.columns, *self.texts, *PREDEFINED])
            file, line = self.of_step.line_of(self.command)
            self._checker.add(Finding("warning", "undefined-macro", line, message, file), name)
