"""Settings of a queue variable, which no line of the text can set: each row has its own value."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace

from portal.jobs import definitions
from portal.jobs.models import Batch
from portal.refusals import Refusal
from portal.storage import folders
from roost import languages
from roost.failure_records import Changes
from roost.submit import rewriting
from roost.submit.findings import DescriptionError, Mistake
from roost.submit.planning import DescriptionReader, with_own_answers
from roost.submit.source import Source
from roost.submit.step import Step
from roost.submit.submitter import Submitter

Columns = dict[str, list[str]]


def columns(source: Source, folder: str) -> list[Columns]:
    """Of each queue statement, as written. The check that follows tells of any mistake."""
    view = folders.view(folder)
    source = with_own_answers(replace(source, variables={}), view, local=False)
    reader = DescriptionReader(source, view, Submitter(source.answers))
    try:
        reader.read_description()
    except DescriptionError:
        return []
    return [
        {rewriting.key_of(name): values for name, values in step.context.columns.items()}
        for step in reader.steps
    ]


def still_meant(earlier: Source, earlier_folder: str, source: Source, folder: str) -> Source:
    """An earlier setting must not hide what a mended table or list says differently."""
    old, new = columns(earlier, earlier_folder), columns(source, folder)
    kept = {
        key: value
        for key, value in source.variables.items()
        if [each.get(key) for each in old] == [each.get(key) for each in new]
    }
    return replace(source, variables=kept)


def take(source: Source, folder: str, settings: Mapping[str, str]) -> tuple[Source, dict[str, str]]:
    """Sets the variables among the settings, and returns those that the text must get."""
    # A setting may name the table, and so decide which columns there are.
    macros = {name: value for name, value in settings.items() if rewriting.is_name(name)}
    steps = columns(rewriting.with_settings(source, macros), folder)
    variables, others = dict(source.variables), {}
    for name, value in settings.items():
        key = rewriting.key_of(name)
        has_it = [key in each for each in steps]
        if any(has_it):
            if not value.isprintable():
                raise Mistake("bad-value", f"The value of {name} must be one line of text.")
            variables[key] = value
        if not any(has_it) or (name in macros and not all(has_it)):
            others[name] = value
    return replace(source, variables=variables), others


def refuse_in_workflow(batch: Batch, source: Source, folder: str, changes: Changes) -> None:
    """A node runs again whole, so one value would undo its sweep. Left alone, it would be lost."""
    names = {rewriting.key_of(name): name for name in changes.settings}
    for step in _steps_after(batch, source, folder, changes):
        for key in names.keys() & map(rewriting.key_of, step.context.columns):
            raise Refusal(
                f"{step.record.file}:{step.record.line}: {names[key]} is a variable of this queue"
                " statement. In a workflow, a setting is for all jobs of all nodes, and would"
                " overwrite every row. Change the statement or its list, and give that file.",
                code="bad_edit",
            )


def _steps_after(batch: Batch, source: Source, folder: str, changes: Changes) -> Iterator[Step]:
    """Only the stored steps know the files that were read late, but new files outdate them."""
    if not changes.files and changes.text is None:
        steps = batch.steps.filter(node__isnull=False).defer("definition").order_by("first")
        yield from map(definitions.of, steps)
        return
    with suppress(DescriptionError):  # the check that follows tells of it
        yield from languages.plan(source, folders.view(folder)).steps
