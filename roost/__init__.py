"""Roost: a batch system for a lab's Windows and Linux machines.

docs/python.md lists what is public. Everything else is internal.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roost import classad as classad
    from roost.client import Client, RoostError, Unreachable, WaitTimeout
    from roost.client.finishing import FinishedJob
    from roost.failure_records import FailureGroup
    from roost.feed_records import FollowedBatch
    from roost.records import (
        BatchDetail,
        BatchRow,
        Check,
        Explanation,
        Fetched,
        JobDetail,
        JobRow,
        MachineRow,
        Result,
        Submitted,
    )
    from roost.submit.findings import Finding
    from roost.workflow_records import NodeRow, WorkflowDetail

__version__ = "0.1.0"
__all__ = [
    "BatchDetail",
    "BatchRow",
    "Check",
    "Client",
    "Explanation",
    "FailureGroup",
    "Fetched",
    "Finding",
    "FinishedJob",
    "FollowedBatch",
    "JobDetail",
    "JobRow",
    "MachineRow",
    "NodeRow",
    "Result",
    "RoostError",
    "Submitted",
    "Unreachable",
    "WaitTimeout",
    "WorkflowDetail",
]
_HOMES = (
    "client",
    "records",
    "client.finishing",
    "failure_records",
    "feed_records",
    "workflow_records",
)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "classad"]


if not TYPE_CHECKING:  # or a type checker would take any misspelt name

    def __getattr__(name: str) -> Any:
        """A name loads when first used, so the agent and the portal do not pay for the client."""
        from importlib import import_module

        if name == "classad":
            return import_module("roost.classad")
        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"roost.{home}"), name, None):
                return found
        raise AttributeError(f"module 'roost' has no attribute {name!r}")
