"""Which nodes run in the real folder on a share. A node's scripts go where its jobs do."""

from contextlib import suppress
from typing import TYPE_CHECKING

from roost.submit.findings import Mistake
from roost.submit.step import Step

from .nodes import ROOT

if TYPE_CHECKING:
    from .planning import Planned


def mark(nodes: "list[Planned]") -> None:
    """A subdag is in place if all that it holds is. A node without jobs goes by its subdag."""
    ways = [_ways(planned) for planned in nodes]
    for number in range(len(nodes) - 1, ROOT, -1):
        ways[nodes[number].node.scope] |= ways[number]
    for planned, found in zip(nodes, ways, strict=True):
        node = planned.node
        node.in_place = found == {True} if found else nodes[node.scope].node.in_place


def _ways(planned: "Planned") -> set[bool]:
    if planned.stands_in:
        # Only a script in a sandbox can hand the portal the file that it has yet to read.
        return {False} if planned.node.late else set()
    return set(map(_is_in_place, planned.steps.get("job", ())))


def _is_in_place(step: Step) -> bool:
    with suppress(Mistake):  # the check reports that
        return step.values(1, step.first).get("should_transfer_files").upper() in ("NO", "FALSE")
    return False
