"""What the REST API and the Python client say about a workflow and its nodes."""

from typing import Literal, get_args

from msgspec import Struct

from roost.submit.source import Source

NodeState = Literal[
    "waiting", "ready", "pre", "running", "post", "held", "done", "failed", "cancelled"
]
NODE_STATES: tuple[NodeState, ...] = get_args(NodeState)


class WorkflowDetail(Struct, kw_only=True):
    """A workflow as a whole, with the number of its nodes in each state."""

    batch: int
    state: Literal["running", "held", "succeeded", "failed", "aborted", "removed"]
    exit_code: int | None  # DAGMan's, once it has ended
    dag_status: int
    counts: dict[str, int]


class NodeRow(Struct, kw_only=True):
    """A node. It is `ready` while it waits for a machine, or for room under MAXJOBS."""

    name: str  # after those of its splices ("a+") and subdags ("a/")
    state: NodeState
    retries: int  # used so far
    exit_code: int | None  # of the part that decided
    jobs: list[int]  # procs; a subdag has none
    pre: int | None  # the proc of its script
    post: int | None


class Correction(Struct, forbid_unknown_fields=True):
    """A workflow's files as they are now: the .dag file, and the uploaded folder."""

    folder: str
    source: Source
