"""Looking at a workflow."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .base import Calls, Id, batch_of

if TYPE_CHECKING:
    from roost.workflow_records import NodeRow, WorkflowDetail


class WorkflowCalls(Calls):
    def workflow(self, batch: Id) -> "WorkflowDetail":
        """How a workflow stands, and how many of its nodes are in each state."""
        from roost.workflow_records import WorkflowDetail

        return self._portal.get(f"batches/{batch_of(batch)}/workflow/", WorkflowDetail)

    def nodes(self, batch: Id) -> "Iterator[NodeRow]":
        """A workflow's nodes, each with its state and its jobs."""
        from roost.workflow_records import NodeRow

        return self._portal.rows(f"batches/{batch_of(batch)}/nodes/", NodeRow)
