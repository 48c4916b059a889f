"""What the REST API and the Python client say about failures, and about running again."""

from typing import Annotated

from msgspec import Meta, Struct

from roost.protocol import InputFile
from roost.submit.findings import Finding

Line = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00-\x1f]*\Z")]
Settings = Annotated[dict[Line, Annotated[str, Meta(max_length=10_000)]], Meta(max_length=100)]


class Trait(Struct, kw_only=True):
    """Values of a parameter that a group's jobs have, and that the completed ones mostly lack."""

    name: str
    values: list[str]  # with `is_range`, the least and the greatest number
    is_range: bool = False
    jobs: int  # how many of the group's compared jobs have one
    completed: int  # and how many of the compared completed jobs

    @property
    def wording(self) -> str:
        if self.is_range:
            return f"{self.name} from {self.values[0]} to {self.values[1]}"
        return f"{self.name} = {' or '.join(each or '(empty)' for each in self.values)}"


class MachineShare(Struct, kw_only=True):
    """How many of a group's compared jobs, and of the compared completed ones, ran there."""

    name: str
    jobs: int
    completed: int


class FailureGroup(Struct, kw_only=True):
    """The failed and held jobs of one cause. Of many jobs, a random sample is compared."""

    id: str  # the same for as long as the cause is
    cause: str
    jobs: int
    held: int  # of `jobs`; the others failed
    sample: str  # its first job
    reason_code: str = ""  # this, `reason` and `log` are the sample's
    reason: str = ""
    log: str = ""  # the end of stderr or, if that is empty, of stdout
    examples: list[str] = []  # its first jobs
    compared: int = 0
    compared_completed: int = 0
    parameters: list[Trait] = []
    machines: list[MachineShare] = []
    suggestion: dict[str, str] = {}  # settings to try

    @property
    def proc(self) -> int:
        return int(self.sample.partition(".")[2])

    @property
    def state(self) -> str:
        return {0: "failed", self.jobs: "held"}.get(self.held, "failed or held")

    @property
    def head(self) -> str:
        return self.cause.partition("\n")[0]

    @property
    def quoted(self) -> list[str]:
        return self.cause.split("\n")[1:]

    @property
    def told(self) -> str:
        """The sample's reason, without what it quotes."""
        return self.reason.partition("\n")[0]


class GroupMember(Struct):
    """A job of a group."""

    job: str


class Changes(Struct, kw_only=True, forbid_unknown_fields=True):
    settings: Settings = {}  # commands or macros, by name
    files: str | None = None  # an uploaded folder, whose files replace or join the batch's
    text: str | None = None  # a new description


class FixOrder(Changes, kw_only=True):
    """With neither `cause` nor `procs`, it is for every group."""

    cause: Line = ""  # a group's id
    procs: Annotated[list[int], Meta(max_length=10_000)] | None = None
    rest: bool = False  # also for the jobs that wait, or that a trial or a stop has held


class Resubmission(Changes, kw_only=True):
    name: Line = ""


class Fixed(Struct, kw_only=True):
    """How many jobs run again, and how many that a trial or a stop had held go on."""

    rerun: int
    released: int
    findings: list[Finding]


class Download(Struct):
    """An input that the machine fetched by itself."""

    path: str
    url: str


class Reproduction(Struct, kw_only=True):
    """What an attempt started from. `attempt` is 0 for a job that has had none."""

    job: str
    attempt: int
    machine: str
    system: str  # the machine's OpSys
    cpus: int
    executable: str
    executable_transferred: bool
    arguments: list[str]
    environment: dict[str, str]  # the job's own
    stdin: str | None
    directory: str | None  # where it ran, if in place on a shared file system
    enters: str = ""  # the folder of the sandbox in which it starts
    image: str | None  # its container's
    files: list[InputFile]  # each is [path, sha256, size, executable]
    restored: list[InputFile]  # a checkpoint, over the files
    directories: list[str]
    downloads: list[Download]
    ad: dict[str, str]


class Reproduced(Struct, kw_only=True):
    """Where an attempt now lies, and the command that runs it."""

    job: str
    attempt: int
    directory: str
    files: int
    command: list[str]
    notes: list[str]  # how a run here differs from the attempt
