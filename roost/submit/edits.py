"""A user's changes to jobs that are already queued."""

from collections.abc import Mapping

from msgspec.structs import replace

from roost import classad

from . import advice, quoting, resources, settings
from . import conversions as to
from .commands import COMMANDS, SPELLINGS, Convert
from .findings import DescriptionError, Finding, Mistake, shown
from .job import Job

COMMAND_LINE_ATTRIBUTES = ("args", "arguments", "environment")


def _request(convert: Convert) -> Convert:
    def checked(text: str) -> str:
        if problem := resources.amount_problem(text := convert(text)):
            raise Mistake("bad-value", problem)
        return text

    return checked


_BY_COMMAND: dict[str, tuple[str, Convert]] = {
    "request_cpus": ("RequestCpus", _request(to.expression)),
    "request_memory": ("RequestMemory", _request(to.megabytes)),
    "request_disk": ("RequestDisk", _request(to.kilobytes)),
    "request_gpus": ("RequestGpus", _request(to.expression)),
    "require_gpus": ("RequireGpus", to.expression),
    "max_retries": ("JobMaxRetries", to.integer),
    "max_materialize": ("JobMaterializeLimit", to.positive_integer),
    **{
        each.name: (each.attribute, each.convert)
        for each in COMMANDS
        if each.attribute and each.convert
    },
}
_BY_ATTRIBUTE = {name.lower(): (name, convert) for name, convert in _BY_COMMAND.values()}


def attribute_edits(changes: Mapping[str, str]) -> dict[str, str]:
    """Commands, +Name or attributes, as attribute -> expression text. Raises DescriptionError."""
    edits: dict[str, str] = {}
    problems = []
    for name, text in changes.items():
        try:
            attribute, convert = _target(name.strip())
            if not text.strip():
                raise Mistake("bad-value", "The value is missing.")
            edits[attribute] = convert(text.strip())
        except Mistake as mistake:
            problems.append(Finding("error", mistake.code, None, f"{name[:60]}: {mistake}"))
    if problems:
        raise DescriptionError(*problems)
    return edits


def command_line_edit(name: str, text: str) -> dict[str, str]:
    """For one of COMMAND_LINE_ATTRIBUTES, whose value is a string. Raises Mistake."""
    value = classad.evaluate(to.expression(text))
    if not isinstance(value, str):
        raise Mistake("bad-value", f"{shown(text)} is not a string. Put it in double quotes.")
    if name.lower() == "environment":
        quoting.split_environment(_new_syntax(value))
        return {"Environment": to.string(value)}
    words = value.split() if name.lower() == "args" else quoting.split_arguments(_new_syntax(value))
    return {"Arguments": to.string(quoting.join_arguments(words))}


def edited(job: Job, *layers: Mapping[str, str] | None) -> Job:
    """With the arguments and the environment that edits gave it. Later layers win."""
    for edits in filter(None, layers):
        if "Arguments" in edits:
            line = _new_syntax(str(classad.evaluate(edits["Arguments"])))
            job = replace(job, arguments=tuple(quoting.split_arguments(line)))
        if "Environment" in edits:
            line = _new_syntax(str(classad.evaluate(edits["Environment"])))
            job = replace(job, environment=quoting.split_environment(line))
    return job


def _new_syntax(value: str) -> str:
    return '"' + value.replace('"', '""') + '"'


def is_editable(name: str) -> bool:
    try:
        _target(name.strip())
    except Mistake:
        return False
    return True


def _target(name: str) -> tuple[str, Convert]:
    macro = f"MY.{name[1:]}" if name.startswith("+") else name
    key = macro.lower()
    if key.removeprefix("my.") in COMMAND_LINE_ATTRIBUTES:
        raise Mistake("not-editable", "This cannot be changed once a job is queued.")
    command = SPELLINGS.get(key)
    if found := _BY_COMMAND.get(command.name if command else "") or _BY_ATTRIBUTE.get(key):
        return found
    custom = None if command else settings.custom_setting(macro)
    if custom and custom.attributes[0].lower() not in settings.ATTRIBUTES:
        if key.startswith("request_") and (near := advice.nearest_request(key)):
            message = f"Did you mean {near}? For a custom resource, write +{custom.attributes[0]}."
            raise Mistake("unknown-command", message)
        return custom.attributes[0], to.expression
    if custom and (found := _BY_ATTRIBUTE.get(custom.attributes[0].lower())):
        # +Name takes an expression, where the command for a string takes bare text.
        return found[0], found[1] if found[0].startswith(("Request", "Max")) else to.expression
    if command or key.startswith("my.") or key in settings.RESERVED or key in settings.ATTRIBUTES:
        raise Mistake("not-editable", "This cannot be changed once a job is queued.")
    near = advice.nearest_command(key)
    fix = f"Did you mean {near}?" if near else f"For an attribute, write {shown('+' + name)}."
    raise Mistake("unknown-command", f"There is no such command. {fix}")
