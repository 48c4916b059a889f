"""What the feed takes from a job's description: which user logs it names, and with what notes."""

from bisect import bisect_right
from contextlib import suppress
from typing import NamedTuple

import msgspec

from portal.workflows import remarks
from portal.workflows.models import Node, Status
from roost.classad import evaluate
from roost.dag.nodes import ROOT
from roost.feed_records import WorkflowNews
from roost.submit.destinations import user_logs
from roost.submit.findings import DescriptionError, Mistake
from roost.submit.step import Step as Definition
from roost.submit.values import Values

from . import definitions
from .models import Batch, job_id

_NOTES = ("submit_event_notes", "submit_event_user_notes")
_JOBS_READ_AHEAD = 200  # a workflow has a step for each node, and often moves them in order


class _Named(msgspec.Struct):
    name: str


class Shared(NamedTuple):
    """It holds for a job, and for those that follow it below the proc `stop`."""

    stop: int
    logs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    in_place: bool = False
    node: str = ""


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
            node = _node(values) if self._batch.workflow else ""
            shared = Shared(proc + 1, user_logs(step, values), notes, in_place, node)
            if step.differs(values):
                return shared
            self._uniform[step.first] = shared._replace(stop=step.first + step.count)
            return self._uniform[step.first]
        return Shared(proc + 1)

    def variables(self, proc: int) -> dict[str, str]:
        return self._definition(proc).variables(self._batch.pk, proc)

    def _definition(self, proc: int) -> Definition:
        index = bisect_right(self._firsts, proc)
        before = self._loaded[index - 1] if index else None
        if before and proc < before.first + before.count:
            return before
        steps = self._batch.steps.order_by("first")
        if self._batch.workflow and before and proc == before.first + before.count:
            stop = self._firsts[index] if index < len(self._firsts) else self._batch.total
            ahead = steps.filter(first__range=(proc, min(stop, proc + _JOBS_READ_AHEAD) - 1))
            stored = ahead.values_list("definition", flat=True)
            found = [Definition.from_bytes(bytes(each)) for each in stored]
        else:
            row = steps.filter(first__lte=proc).only("batch", "version").latest("first")
            row.macros = {}  # or a log that is named by $(RETRY) would change under its readers
            found = [definitions.of(row, 0)]
        self._firsts[index:index] = [step.first for step in found]
        self._loaded[index:index] = found
        return found[0]


def of_workflow(batch: Batch, finished: bool) -> WorkflowNews:
    source = Batch.objects.values_list("source", flat=True).get(pk=batch.pk)
    news = WorkflowNews(file=msgspec.json.decode(source, type=_Named).name)
    news.remarks = [each.message for each in remarks.of(batch.pk)]
    if finished:
        root = Node.objects.only("exit_code", "status").get(pk=job_id(batch.pk, ROOT))
        news.ended, news.exit_code = batch.finished, root.exit_code
        news.removed = root.status == Status.REMOVED
    return news


def _node(values: Values) -> str:
    name = values.get("my.dagnodename")
    return "" if not name or values.get("my.dagnodescript") else str(evaluate(name))
