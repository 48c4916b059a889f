"""The event feed: what happened to each job of some batches, from where a reader left off."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from roost.records import Result

MAX_BATCHES = 5000
Number = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Moment = Annotated[datetime, Meta(tz=True)]
EventKind = Literal[
    "submitted",  # also when it is run again
    "running",  # also when it goes on. A short attempt may end without one
    "suspended",
    "evicted",
    "retried",
    "held",
    "released",
    "removed",
    "completed",
    "failed",
]


class Cursor(Struct, frozen=True, omit_defaults=True):
    """A place in a batch's events. Start with only `batch`, and go on with each answer's."""

    batch: Number
    created: Moment | None = None  # tells it from a batch of that number on an earlier portal
    entry: Annotated[int, Meta(ge=0, le=2**62)] = 0  # 0 is the submit itself
    offset: Number | None = 0  # how many of the entry's jobs have been told of; null: all
    at: Moment | None = None  # the entry's time, since a restore hands its number out again


class FeedRequest(Struct, forbid_unknown_fields=True):
    """`only` keeps to the submit itself, or to the exits whose results count now."""

    cursors: Annotated[list[Cursor], Meta(max_length=MAX_BATCHES)]
    only: Literal["submitted", "results"] | None = None


class Run(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The attempt that an event is about, with its latest figures."""

    number: int
    machine: str
    slot: str
    claimed: datetime
    started: datetime | None = None
    exited: bool = False  # by itself
    exit_code: int | None = None
    signal: int | None = None
    cpus: int
    memory_mb: int
    disk_kb: int
    run_seconds: float
    cpu_seconds: float
    total_cpu_seconds: float  # with the job's earlier attempts
    peak_memory_kb: int
    used_disk_kb: int
    results: list[Result] = []  # if it exited, and the event is its end


class JobEvent(Struct, kw_only=True, omit_defaults=True, gc=False):
    """It happened to each of `count` jobs from `proc` on."""

    kind: EventKind
    proc: int
    count: int = 1
    at: datetime
    logs: tuple[str, ...] = ()  # the user logs that it belongs in, from the job folder
    notes: tuple[str, ...] = ()  # for the submit event
    node: str = ""  # in a workflow, unless the job is a PRE or POST script
    in_place: bool = False  # no file is transferred
    variables: dict[str, str] = {}  # its row of the queue statement, with `only` "results"
    reason_code: str = ""
    reason_subcode: int = 0
    message: str = ""
    run: Run | None = None
    # In a workflow: earlier jobs whose files its results replace, from one proc up to another
    overwrites: list[tuple[int, int]] = []


class WorkflowNews(Struct, kw_only=True):
    """The workflow as a whole."""

    file: str  # from the job folder
    remarks: list[str] = []  # warnings about its files so far
    ended: datetime | None = None  # these three come with the batch's last events
    exit_code: int | None = None  # DAGMan's
    removed: bool = False


class News(Struct, kw_only=True):
    """A batch's next events. `cursor` is where they end."""

    cursor: Cursor
    events: list[JobEvent]
    more: bool  # further events are ready
    active: int  # jobs that are idle or running
    finished: bool  # these are its last events: no job is idle, running or held
    workflow: WorkflowNews | None = None


class Feed(Struct, kw_only=True):
    """Without `only`, an unfinished batch is left out if nothing has happened to it."""

    user: str  # the caller
    news: list[News]
    gone: list[int]  # batches that no longer exist, or are not the caller's
    more: bool  # ask again at once


class FollowedBatch(Struct, kw_only=True):
    """A batch whose outputs and user logs appear in a folder of this machine."""

    batch: int
    name: str
    state: str  # following, waiting, stopped or done
    portal: str
    directory: str
    logs: list[str]  # the first few
    problem: str  # why it waits or was stopped, and which results could not be delivered
    remark: str  # about the latest file that is not where the description says
