"""A step's stored definition. It never changes, so the recent ones are kept parsed."""

from datetime import datetime
from functools import lru_cache

from roost.submit.step import Step as Definition

from .models import Step


def of(step: Step) -> Definition:
    """Load the step with `defer("definition")`: a large table of items is read only once."""
    return _load(step.pk, step.batch.created)


@lru_cache(maxsize=64)
def _load(step: int, _created: datetime) -> Definition:
    """The time tells apart steps that had one key, as after a transaction was rolled back."""
    stored = Step.objects.values_list("definition", flat=True).get(pk=step)
    return Definition.from_bytes(bytes(stored))
