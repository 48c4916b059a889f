"""What the feed takes from a job's description: which user logs it names, and with what notes."""

from bisect import bisect_right
from contextlib import suppress
from typing import NamedTuple

from roost.submit.destinations import user_logs
from roost.submit.findings import DescriptionError, Mistake
from roost.submit.step import Step as Definition

from . import definitions
from .models import Batch

_NOTES = ("submit_event_notes", "submit_event_user_notes")


class Shared(NamedTuple):
    """It holds for a job, and for those that follow it below the proc `stop`."""

    stop: int
    logs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    in_place: bool = False


class UserLogs:
    """As the batch was submitted: no fix moves a job's events to another log."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._firsts: list[int] = []
        self._loaded: list[Definition] = []
        self._uniform: dict[int, Shared] = {}

    def at(self, proc: int) -> Shared:
        step = self._definition(proc)
        if step.first in self._uniform:
            return self._uniform[step.first]
        with suppress(DescriptionError, Mistake):  # of this job alone, which is held for it
            values = step.values(self._batch.pk, proc)
            notes = tuple(filter(None, map(values.get, _NOTES)))
            in_place = values.get("should_transfer_files").upper() == "NO"
            logs = user_logs(step, values)
            if step.differs(values):
                return Shared(proc + 1, logs, notes, in_place)
            self._uniform[step.first] = Shared(step.first + step.count, logs, notes, in_place)
            return self._uniform[step.first]
        return Shared(proc + 1)

    def variables(self, proc: int) -> dict[str, str]:
        return self._definition(proc).variables(self._batch.pk, proc)

    def _definition(self, proc: int) -> Definition:
        index = bisect_right(self._firsts, proc)
        if index and proc < (step := self._loaded[index - 1]).first + step.count:
            return step
        row = self._batch.steps.filter(first__lte=proc).only("batch", "version").latest("first")
        step = definitions.of(row, 0)
        self._firsts.insert(index, step.first)
        self._loaded.insert(index, step)
        return step
