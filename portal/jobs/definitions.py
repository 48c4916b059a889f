"""A step's stored definitions. They never change, so the recent ones are kept parsed.

Version 0 is what was submitted, and each fix that changes files or the description adds one.
A `version` of None means the step's own.
"""

from datetime import datetime
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from roost.submit.source import Source
from roost.submit.step import Step as Definition

from . import sql
from .models import Batch, Step, StepVersion, Version

Macros = tuple[tuple[str, str], ...]


def of(step: Step, version: int | None = None) -> Definition:
    """Load the step with `defer("definition")`: a large table of items is read only once."""
    number = step.version if version is None else version
    return _load(step.pk, number, step.batch.created, tuple(step.macros.items()))


def folder_of(step: Step, version: int | None = None) -> str:
    number = step.version if version is None else version
    if not number:
        return step.folder_id
    return Version.objects.values_list("folder", flat=True).get(batch=step.batch_id, number=number)


def written(batch: Batch, version: int) -> tuple[Source, str]:
    """The description and the folder's id. For the owner alone: it may hold their environment."""
    if version:
        stored = batch.versions.values_list("source", "folder").get(number=version)
    else:
        stored = batch.source, batch.steps.values_list("folder", flat=True).earliest("first")
    return msgspec.json.decode(stored[0], type=Source), stored[1]


def to_repeat(batch: Batch) -> tuple[Source, str]:
    """The newest version, less the queue variables that fixes set: those were for a few jobs."""
    source, folder = written(batch, newest(batch))
    if source.variables:
        source = replace(source, variables=written(batch, 0)[0].variables)
    return source, folder


def newest(batch: Batch) -> int:
    return batch.versions.count()


@lru_cache(maxsize=64)
def _load(step: int, version: int, _created: datetime, macros: Macros) -> Definition:
    """The time tells apart steps that had one key, as after a transaction was rolled back."""
    stored = None
    if version:  # a version of a workflow leaves out the steps that it did not read
        mended = StepVersion.objects.filter(step=step, version__number__lte=version)
        stored = mended.order_by("version__number").values_list("definition", flat=True).last()
    if stored is None:
        ((stored,),) = sql.run("SELECT definition FROM jobs_step WHERE id = %s", [step])
    definition = Definition.from_bytes(bytes(stored))
    return definition.with_macros(dict(macros)) if macros else definition
