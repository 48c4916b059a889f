"""The jobs of one queue statement. Any one of them can be made without the others."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from . import containers, conversions, paths, settings, shielding
from .commands import SPELLINGS
from .findings import DescriptionError, Finding, Mistake, shown
from .job import Job
from .macros import Definition
from .settings import AdText, Fields, Setting
from .source import Answers
from .submitter import Submitter
from .values import ROW, STEP, Context, Items, NodeFrame, Values

FORMAT = 1
_PRECEDENCE = {spelling: position for position, spelling in enumerate(SPELLINGS)}


class StepFacts(Struct, frozen=True):
    """What looking at the files added to the description."""

    default_disk_kb: int = 0
    platform: dict[str, str] = {}  # an executable as typed -> the clause that it needs
    clauses: list[str] = []


class StepRecord(Struct, frozen=True):
    """What is stored. A new field needs a default, so that older records still load."""

    format: int
    first: int
    per_row: int
    macros: list[Definition]
    items: Items
    seed: int
    file: str
    line: int | None
    answers: Answers
    facts: StepFacts = field(default_factory=StepFacts)
    shields: bool = False  # a macro holds shielded text
    node: NodeFrame | None = None


def stored_form(record: StepRecord) -> bytes:
    answers = replace(record.answers, commands={}, matches={})
    return msgspec.msgpack.encode(replace(record, answers=answers))


class _Shared(NamedTuple):
    """What all of a step's jobs have in one batch, and the settings that are left for each."""

    batch: int
    fields: Fields
    ad: AdText
    varying: list[Setting]


class Step:
    """Making a job raises DescriptionError if a value is bad for that job alone.

    Planning tries every row, but only a sample of a large count.
    """

    def __init__(self, record: StepRecord, submitter: Submitter | None = None) -> None:
        self.record = record
        self.first = record.first
        self.count = record.per_row * record.items.rows
        self.facts = record.facts
        self.variable_names = record.items.names
        self._definitions = {each.name.lower(): each for each in record.macros}
        texts = {key: each.text for key, each in self._definitions.items()}
        submitter = submitter or Submitter(record.answers)
        self.context = Context(texts, record.items, record.seed, record.file, submitter)
        self.context.node = record.node
        self._changing = ROW * (record.items.rows > 1) | STEP * (record.per_row > 1)
        self._custom_attributes: list[str] = []
        self._custom_resources: list[str] = []
        self.settings = self._find_settings()
        self._shared: _Shared | None = None

    def to_bytes(self) -> bytes:
        return stored_form(self.record)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Step":
        record = msgspec.msgpack.decode(data, type=StepRecord)
        if record.format > FORMAT:
            raise ValueError("This step was stored by a newer release of Roost.")
        return cls(record)

    def with_facts(self, facts: StepFacts) -> "Step":
        return Step(replace(self.record, facts=facts), self.context.submitter)

    def with_macros(self, texts: Mapping[str, str]) -> "Step":
        """By lower-cased name. A macro that the description itself sets stays as it is."""
        macros = [
            replace(each, text=texts[key])
            if each.line is None and (key := each.name.lower()) in texts
            else each
            for each in self.record.macros
        ]
        if macros == self.record.macros:
            return self
        return Step(replace(self.record, macros=macros), self.context.submitter)

    def job(self, batch: int, proc: int) -> Job:
        shared = self._shared_in(batch)
        values = self.values(batch, proc)
        fields, ad = shared.fields.copy(), shared.ad.copy()
        ad["ProcId"] = str(proc)
        try:
            for setting in shared.varying:
                setting.apply(values, fields, ad)
            if self.record.node and self.record.node.directory:
                fields["executable"] = self._program(fields["executable"], fields)
                fields["initialdir"] = self._from_job_folder(fields["initialdir"])
            job = Job(batch=batch, proc=proc, ad=ad, variables=self._variables(values), **fields)
            return shielding.revealed(job) if self.record.shields else job
        except Mistake as mistake:
            raise DescriptionError(self.finding(mistake, values)) from None

    def _from_job_folder(self, typed: str) -> str:
        within = self.record.node.directory if self.record.node else ""
        return paths.normalise(paths.forward(typed), within)

    def _program(self, typed: str, fields: Fields) -> str:
        """One that is not transferred is looked for on the machine, or in the sandbox."""
        is_own = fields["transfer_executable"] or fields.get("should_transfer_files") == "NO"
        return self._from_job_folder(typed) if is_own else typed

    def variables(self, batch: int, proc: int) -> dict[str, str]:
        """The job's row of the queue statement."""
        found = self._variables(self.values(batch, proc))
        if self.record.shields:
            return {name: shielding.reveal(text) for name, text in found.items()}
        return found

    @cached_property
    def varying(self) -> frozenset[str]:
        """The lower-cased names of the attributes whose text may differ between jobs."""
        shared = self._shared or self._shared_in(1)
        names = (name.lower() for setting in shared.varying for name in setting.attributes)
        return frozenset(("procid", *names))

    def attribute(self, batch: int, proc: int, lower_name: str) -> str | None:
        if lower_name == "procid":
            return str(proc)
        shared = self._shared_in(batch)
        ad = shared.ad
        if lower_name in self.varying:
            ad, values = ad.copy(), self.values(batch, proc)
            for setting in shared.varying:
                if any(name.lower() == lower_name for name in setting.attributes):
                    self._apply(setting, values, {}, ad)
        text = ad.get(self._attribute_names.get(lower_name, ""))
        return shielding.in_expression(text) if text and self.record.shields else text

    def held(self, batch: int = 1) -> bool | list[int]:
        """Which jobs are submitted on hold: all, none, or these procs."""
        shared = self._shared_in(batch)
        setting = next((each for each in shared.varying if each.commands == ("hold",)), None)
        if setting is None:
            return bool(shared.fields.get("hold"))
        procs: list[int] = []
        fields: Fields = {}
        for proc in range(self.first, self.first + self.count):
            self._apply(setting, self.values(batch, proc), fields, {})
            if fields["hold"]:
                procs.append(proc)
        return bool(procs) if len(procs) in (0, self.count) else procs

    def line_of(self, command: str) -> tuple[str, int | None]:
        """Where a command is set; the queue statement, if nowhere else."""
        name = self.context.spellings.get(command.lower(), "")
        if name in self._definitions and name not in self.context.columns:
            return self._definitions[name].file, self._definitions[name].line
        return self.record.file, self.record.line

    def distinct(self, batch: int, commands: Sequence[str]) -> Iterator[Job]:
        """The first job with each combination of these commands' values."""
        if "executable" in commands:
            commands = [*commands, "shell"]
        seen = set()
        for row in range(self.record.items.rows):
            read_in_row = 0
            for step in range(self.record.per_row):
                values = self.values(batch, self.first + row * self.record.per_row + step)
                try:
                    key = tuple([values.get(command) for command in commands])
                except Mistake as mistake:
                    raise DescriptionError(self.finding(mistake, values)) from None
                if key not in seen:
                    seen.add(key)
                    yield self.job(batch, values.proc)
                # What was not read cannot have made a difference.
                read_in_row |= values.read
                if not values.read & STEP:
                    break
            if not read_in_row & ROW:
                break

    def values(self, batch: int, proc: int) -> Values:
        if not 0 <= proc - self.first < self.count:
            raise IndexError(f"Job {proc} is not of this step.")
        return Values(self.context, batch, proc, *divmod(proc - self.first, self.record.per_row))

    def differs(self, values: Values) -> bool:
        """Whether what these values have read may be different for another job."""
        return bool(values.read & self._changing)

    def finding(self, mistake: Mistake, values: Values) -> Finding:
        message = str(mistake)
        if values.command in self.context.spellings:
            message = f"{self.name_of(values.command)}: {message}"
        if self.differs(values) and mistake.code != "too-large":
            row = [shown(column[values.row]) for column in self.record.items.columns[:3]]
            message += f" (Job {', '.join([str(values.proc), *row])}.)"
        return Mistake(mistake.code, message).at(*self.line_of(values.command))

    def name_of(self, command: str) -> str:
        """A command as the description spells it."""
        name = self.context.spellings[command]
        typed = self._definitions[name].name if name in self._definitions else name
        return "+" + typed[3:] if name.startswith("my.") else typed

    def _variables(self, values: Values) -> dict[str, str]:
        if not self.variable_names:
            return {}
        values.command = ""
        names = zip(self.variable_names, self.context.columns, strict=True)
        return {name: values.value(macro) or "" for name, macro in names}

    def _find_settings(self) -> list[Setting]:
        items, spellings = self.record.items, self.context.spellings
        typed = {key: each.name for key, each in self._definitions.items()}
        typed |= {(items.prefix + name).lower(): items.prefix + name for name in items.names}
        for key in sorted(typed.keys() & SPELLINGS, key=_PRECEDENCE.__getitem__):
            spellings.setdefault(SPELLINGS[key].name, key)
        found = [
            setting
            for setting in settings.SETTINGS
            if not setting.commands or not spellings.keys().isdisjoint(setting.commands)
        ]
        found.append(Setting((), ("PlatformRequirements",), self._platform))
        # A +Name comes last, and so wins over a command that sets the same attribute.
        for key in sorted(typed.keys() - SPELLINGS, key=lambda key: (key[:3] == "my.", key)):
            if setting := settings.custom_setting(typed[key]):
                spellings[key] = key
                found.append(setting)
                if key.startswith("my."):
                    self._custom_attributes.append(typed[key][3:])
                elif self.context.texts.get(key) or key in self.context.columns:
                    self._custom_resources.append(key.removeprefix("request_"))
        return found

    @cached_property
    def _attribute_names(self) -> dict[str, str]:
        names = (name for setting in self.settings for name in setting.attributes)
        return {
            name.lower(): name for name in ("ClusterId", "CustomResources", *names)
        } | settings.ATTRIBUTES

    def _platform(self, values: Values, fields: Fields, ad: AdText) -> None:
        own, known = "", self.facts.platform
        if known:
            typed = settings.executable(values)
            own = known.get(typed) or known.get(self._from_job_folder(typed), "")
        clauses = [each for each in (containers.clause(values), own, *self.facts.clauses) if each]
        if clauses:
            joined = " && ".join(f"({clause})" for clause in clauses)
            ad["PlatformRequirements"] = joined if len(clauses) > 1 else clauses[0]

    def _apply(self, setting: Setting, values: Values, fields: Fields, ad: AdText) -> None:
        try:
            setting.apply(values, fields, ad)
        except Mistake as mistake:
            raise DescriptionError(self.finding(mistake, values)) from None

    def _shared_in(self, batch: int) -> _Shared:
        shared = self._shared
        if shared is None or shared.batch != batch:
            self._shared = shared = self._share(batch)
        return shared

    def _share(self, batch: int) -> _Shared:
        """Make the first job, and keep what came out without a look at its number or its row."""
        answers = self.record.answers
        shared = _Shared(batch, {}, {"ClusterId": str(batch), "ProcId": ""}, [])
        shared.fields["directory"] = answers.directory
        shared.fields["enters"] = self.record.node.enters if self.record.node else None
        shared.fields["custom_attributes"] = tuple(self._custom_attributes)
        shared.ad.update(settings.DEFAULT_AD, DiskUsage=str(self.facts.default_disk_kb))
        if self._custom_resources:
            shared.ad["CustomResources"] = conversions.string(",".join(self._custom_resources))
        if answers.file_system_domain:
            shared.ad["FileSystemDomain"] = conversions.string(answers.file_system_domain)
        values = self.values(batch, self.first)
        overwritten: set[str] = set()
        for setting in self.settings:
            fields: Fields = {}
            ad: AdText = {}
            values.read = 0
            self._apply(setting, values, fields, ad)
            if self.differs(values) or overwritten.intersection(setting.attributes):
                shared.varying.append(setting)
                overwritten.update(setting.attributes)
            else:
                shared.fields.update(fields)
                shared.ad.update(ad)
        return shared
