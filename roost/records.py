"""What the REST API and the Python client say about batches, jobs and machines."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, Self, TypeVar

from msgspec import Meta, Struct

from roost.submit.findings import Finding

if TYPE_CHECKING:
    from roost.submit.job import Job

PREVIEW_JOBS = 5
T = TypeVar("T")
JobState = Literal["idle", "running", "held", "completed", "failed", "removed"]
STATES: tuple[JobState, ...] = ("idle", "running", "held", "completed", "failed", "removed")


class Page(Struct, Generic[T]):
    """Part of a list. `next` is the address of the following part."""

    results: list[T]
    next: str | None


class BatchRow(Struct, kw_only=True):
    """A batch, with the number of its jobs in each state."""

    batch: int
    owner: str
    name: str
    total: int
    idle: int
    running: int
    held: int
    completed: int
    failed: int
    removed: int
    named: bool  # its owner chose the name
    created: datetime
    finished: datetime | None
    workflow: bool = False
    trial: str = ""  # running, passed or failed; empty if it has none
    reason_code: str = ""
    reason: str = ""  # why its idle jobs wait or, with none idle, why the first held one is held

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {each}" for each in STATES if (count := getattr(self, each)))
        return f"<Batch {self.batch} {self.name!r} of {self.owner}: {counts}>"


class QueueRow(BatchRow, kw_only=True):
    """A batch, or the sum of an owner's batches of one chosen name. `batch` is the oldest."""

    batches: int
    latest: int
    reason_batch: int | None = None  # the batch that `reason` is about


class Remark(Struct):
    """News of a batch's trial, its stop on mass failure, machines that it bars, or nodes' files."""

    kind: Literal[
        "trial_running", "trial_passed", "trial_failed", "mass_failure", "barred", "files"
    ]
    message: str
    held: int = 0  # how many jobs are held for this alone


class BatchDetail(BatchRow, kw_only=True):
    """A batch, with what was said when it was submitted."""

    age_seconds: float  # by the portal's clock
    seconds_left: float | None = None  # an estimate, once a job has ended and while others run
    findings: list[Finding] = []
    barred: list[str] = []  # machines
    remarks: list[Remark] = []
    has_failures: bool = False  # some job has failed, or is held for a fault


class JobRow(Struct, kw_only=True, gc=False):
    """A job. Its exit code, machine, slot and usage are those of its last attempt."""

    job: str
    state: str
    exit_code: int | None = None
    machine: str | None = None
    slot: str | None = None
    attempts: int = 0
    reason: str = ""
    reason_code: str = ""
    signal: int | None = None
    run_seconds: float | None = None
    peak_memory_kb: int | None = None

    @property
    def batch(self) -> int:
        return int(self.job.partition(".")[0])

    @property
    def proc(self) -> int:
        return int(self.job.partition(".")[2])

    def __repr__(self) -> str:
        where = f" on {self.machine}" if self.machine and self.state != "idle" else ""
        why = f": {self.reason.splitlines()[0]}" if self.reason else ""
        return f"<Job {self.job} {self.state}{where}{why}>"


class AttemptRow(Struct, kw_only=True):
    """One try of a job on a slot."""

    number: int
    state: str
    machine: str
    slot_name: str
    cpus: int
    memory_mb: int
    disk_kb: int
    claimed: datetime
    started: datetime | None
    ended: datetime | None
    outcome: str
    exit_code: int | None
    signal: int | None
    message: str
    notices: list[str] | None
    run_seconds: float
    cpu_seconds: float
    peak_memory_kb: int
    used_disk_kb: int
    stdout_size: int
    stderr_size: int
    version: int = 0  # of the batch's files and description: 0 as submitted, then one for each fix


class EventRow(Struct, kw_only=True):
    """Something that happened to a job or, where `proc` is null, to its whole batch."""

    at: datetime
    kind: str
    proc: int | None
    actor: str
    reason_code: str
    message: str


class Command(Struct):
    """What a job runs. `$$(...)` is filled in only on the machine."""

    proc: int
    executable: str
    arguments: list[str]
    variables: dict[str, str]

    @classmethod
    def of(cls, job: "Job") -> Self:
        return cls(job.proc, job.executable, list(job.arguments), job.variables)


class JobDetail(JobRow, kw_only=True):
    """A job with its history, and its ClassAd as expression text."""

    owner: str
    changed: datetime
    command: Command
    tries: list[AttemptRow]
    events: list[EventRow]
    ad: dict[str, str]
    environment: dict[str, str] | None  # null unless the caller owns the job


class Clause(Struct):
    """A condition of a job, and how many machines it rules out."""

    text: str
    removes: int


class Fix(Struct):
    """An edit that would let a job run."""

    label: str
    settings: dict[str, str]


class Explanation(Struct):
    """Why a job is in its state."""

    code: str
    message: str
    clauses: list[Clause] = []
    fixes: list[Fix] = []


class Result(Struct, frozen=True, gc=False):
    """A file, an empty directory or a stream that a job brought back."""

    proc: int
    attempt: int
    kind: Literal["file", "directory", "stdout", "stderr"]
    path: str  # in the sandbox; a stream has "stdout.txt" or "stderr.txt"
    # Where HTCondor would put it. It may start with "../" or "/"; null for an unnamed stream.
    destination: str | None
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]*$")]  # empty for a directory
    size: int
    executable: bool = False
    replaces: str | None = None  # the SHA-256 of the submitted file at its destination


class LogPiece(Struct, kw_only=True):
    """Bytes of an attempt's stream, from `offset`.

    `offset` is past the one asked for if those bytes have left a running job's live tail.
    """

    attempt: int  # 0: the job has not started
    offset: int
    data: bytes
    size: int  # of the stream so far
    open: bool  # it may still grow
    job_state: str
    job_attempts: int

    @property
    def end(self) -> int:
        return self.offset + len(self.data)


class DeviceRow(Struct):
    """A GPU, or another thing that is handed out by its id."""

    id: str
    in_use: bool
    ad: dict[str, Any]


class ResourceRow(Struct):
    """GPUs or a custom resource, and how much of it jobs hold."""

    name: str
    total: int
    used: int
    devices: list[DeviceRow] = []


class SlotRow(Struct, kw_only=True):
    """A share of a machine, and how much of it jobs hold. `ad` lies over the machine's."""

    id: int
    static: bool
    jobs: int
    cpus: int
    used_cpus: int
    memory_mb: int
    used_memory_mb: int
    disk_kb: int
    used_disk_kb: int
    resources: list[ResourceRow] = []
    ad: dict[str, Any] = {}


class MachineRow(Struct, kw_only=True):
    """A machine. In `ad`, a constant is a JSON value, and any other expression is its text."""

    name: str
    state: str  # idle, busy, paused, draining, retired, quarantined or offline
    ad: dict[str, Any]
    id: int
    owner: str
    group: str
    standing: str
    last_seen: datetime | None
    version: str
    note: str  # why it takes no jobs, in its agent's words
    runs_anyone: bool
    jobs: int
    cpus: int
    used_cpus: int
    memory_mb: int
    used_memory_mb: int
    slots: list[SlotRow]
    resources: list[ResourceRow] = []  # of all its slots
    runs_local_jobs: bool = False
    quarantined: datetime | None = None
    bars: int = 0  # unfinished batches that it is kept from, after failing their jobs

    def __repr__(self) -> str:
        return f"<Machine {self.name!r} {self.state}: {self.used_cpus} of {self.cpus} cores in use>"


class Fitting(Struct):
    """How many of today's machines could run a batch's jobs."""

    fit: int
    total: int


class MissingInput(Struct):
    """A file that a description names, and where in the folder it is expected."""

    path: str
    manifest_path: str


class Check(Struct, kw_only=True):
    """All that submit would say about a description."""

    findings: list[Finding]
    machines: Fitting
    jobs: int = 0
    missing: list[MissingInput] = []
    preview: list[Command] = []

    @property
    def ok(self) -> bool:
        return not any(finding.level == "error" for finding in self.findings)


class Submitted(Struct):
    """A batch that is safely in the queue."""

    batch: int
    jobs: int
    findings: list[Finding]
    created: datetime

    def __repr__(self) -> str:
        found = "".join(f"\n {each.level}: {each}" for each in self.findings)
        return f"<Batch {self.batch}: {self.jobs:,} job{'s' * (self.jobs != 1)} submitted{found}>"


class Changed(Struct):
    """How many jobs an action changed."""

    changed: int


class SetAside(Struct):
    """A result that a fetch put under "7.3/" and not at its destination, `name`."""

    job: str
    name: str
    path: str
    why: Literal["shared", "changed", "outside", "blocked"]


class Fetched(Struct, kw_only=True):
    """What a fetch did. `files` and `bytes` also count what was there already."""

    directory: str
    files: int
    written: int
    bytes: int
    unfinished: int  # jobs that are idle or running
    set_aside: list[SetAside]
