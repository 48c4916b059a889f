"""The messages between portal and agent, as JSON.

A field with a default may be missing and an unknown field is ignored, so either side can grow.
Anything else needs a new VERSION, which is part of every route.
"""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

VERSION = 1
PREFIX = f"/agent/v{VERSION}"
ABOUT_PATH = "/agent/about"  # the same in every version
ENROL_PATH = f"{PREFIX}/enrol"
CHECK_PATH = f"{PREFIX}/check"
LEAVE_PATH = f"{PREFIX}/leave"
POLL_PATH = f"{PREFIX}/poll"
SOCKET_PATH = f"{PREFIX}/socket"
BLOBS_PATH = f"{PREFIX}/blobs"

POLL_SECONDS = 50
MAX_MESSAGE_BYTES = 16 * 2**20
MAX_INLINE_BYTES = 32 * 2**10
MAX_LOG_CHUNK_BYTES = 64 * 2**10
MAX_OUTPUT_FILES = 50_000
MAX_ADDRESSES = 16
LARGE_INPUT_BYTES = 8 * 2**20  # from here on, a job prefers a machine that has the file
MAX_CACHE_KEYS = 256
AWAITING_APPROVAL = "awaiting_approval"
# Every byte value, and over the 1 MB that some proxies allow. Any machine may read it back.
SELF_TEST_BLOCK, SELF_TEST_BLOCKS = bytes(range(256)), 4200
CLOSE_REVOKED = 4401
CLOSE_REPLACED = 4409  # another agent has this identity, and keeps it
CLOSE_NAME_TAKEN = 4410  # while a lent machine was away
CLOSE_BAD_MESSAGE = 4400

AttemptId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Text = Annotated[str, Meta(max_length=4000)]
AdText = dict[str, str]  # attribute name -> ClassAd expression text
Stream = Literal["stdout", "stderr"]
CacheKeys = Annotated[list[Annotated[str, Meta(max_length=16)]], Meta(max_length=MAX_CACHE_KEYS)]


def cache_key(sha256: str) -> str:
    """Enough to tell a cache's large blobs apart."""
    return sha256[:16]


class Message(Struct, omit_defaults=True, kw_only=True):
    pass


class Tagged(Message, tag_field="type", tag=str.lower):
    pass


# Enrolment. Every later request carries "Authorization: Bearer CREDENTIAL".
# A refusal of any request is a 4xx with {"detail": "what happened and what to do"}.


class About(Message):
    """Open to anyone, so that an agent knows whom it has reached before it sends a secret."""

    protocols: list[int]
    version: str
    time: float
    pins: list[str]  # of its authorities, which tell one portal from another


class Enrol(Message):
    """Refused with the code AWAITING_APPROVAL until an admin has decided: ask again."""

    token: Text
    name: Text
    # Made and stored by the agent first, so that a lost answer can be asked for again.
    credential: Annotated[str, Meta(min_length=32, max_length=200)]
    lent: bool = False  # it will leave when it is idle


class Enrolled(Message):
    name: str


class Checked(Message):
    """What an Enrol would meet with. Sent to CHECK_PATH, it changes nothing."""

    state: Literal["enrolled", "departed", "admissible", "needs_approval"]
    name: str


# What a machine is.


class Device(Message):
    id: Text
    ad: AdText = {}  # what `require_gpus` sees: Capability, GlobalMemoryMb and so on


class Slot(Message):
    """A share of a machine, with its full size. Attempts are carved out of it."""

    id: Annotated[int, Meta(ge=1, le=10_000)]
    cpus: Annotated[int, Meta(ge=0, lt=2**31)]
    memory_mb: Count
    disk_kb: Count
    static: bool = False  # one attempt at a time, which gets all of it
    ad: AdText = {}  # over the machine's, such as its own Start
    resources: dict[str, Count] = {}  # counted ones, by name
    devices: dict[str, list[Device]] = {}  # resources that are handed out by id, such as GPUs


class Setting(Struct, array_like=True):
    name: str
    value: str
    origin: str  # a file and line, a layer, or "default"


class Upgradability(Message):
    installer: Text = ""  # the kind that put the agent there: "msi", "deb" or "tar.gz"
    obstacle: Text = ""  # why it follows no Upgrade
    failed: Text = ""  # the id of the last Upgrade that failed
    failure: Text = ""


class Advert(Tagged):
    """Sent within Hello, and again whenever it changes."""

    ad: AdText  # OpSys, Arch, Start and so on; the portal sets Machine, Name and the slots' sizes
    slots: Annotated[list[Slot], Meta(max_length=1024)]
    runs_anyone: bool  # false: only the jobs of the machine's owner
    version: Text = ""
    paused: Text = ""  # why it takes no claims now
    max_jobs: Count | None = None
    start_count: Count = 0  # at most this many starts in any `start_seconds`; 0 for no limit
    start_seconds: Seconds = 0
    # The revision of the last Configure that it judged. It gets no claims while that is behind.
    revision: Text = ""
    settings: Annotated[list[Setting], Meta(max_length=5000)] = []  # those in force
    config_problems: Annotated[list[Text], Meta(max_length=50)] = []  # refused or ignored lines
    config_refused: bool = False  # it refused that revision, and keeps its last good settings
    upgrades: Upgradability | None = None


# Claims, over the long poll.


class InputFile(Struct, array_like=True, frozen=True):
    path: str  # in the sandbox, with forward slashes
    sha256: str
    size: int
    executable: bool = False


class InputUrl(Message):
    path: str
    url: str


class InPlace(Message):
    """A job that runs in its folder on a shared file system, and writes its logs there."""

    directory: str
    stdout: str | None = None
    stderr: str | None = None


class Checkpointing(Message):
    exit_code: int | None = None  # the job asks for a checkpoint by this code, and starts again
    on_evict: bool = False
    files: list[str] | None = None  # None: whatever would come back as output


class ContainerImage(Message):
    name: str  # a URL, a full path on the machine or, if transferred, a path in the sandbox
    transferred: bool = False
    keeps_entrypoint: bool = False  # the image's entrypoint gets the command as its arguments
    pull_always: bool = False


class Claim(Message):
    attempt: str
    batch: int
    proc: int
    owner: str
    slot: int
    slot_name: str  # "slot1_3"
    cpus: int
    memory_mb: int
    disk_kb: int
    executable: str  # a path in the sandbox or, unless transferred, on the machine
    job_ad: AdText
    executable_transferred: bool = True
    arguments: list[str] = []
    environment: dict[str, str] = {}
    stdin: str | None = None
    merge_stderr: bool = False
    inputs: list[InputFile] = []
    directories: list[str] = []  # empty ones
    urls: list[InputUrl] = []
    restored: list[InputFile] = []  # a checkpoint: laid over the inputs, and counted as new
    outputs: list[str] | None = None  # sandbox paths of files or folders; None: whatever is new
    new_folders: bool = False  # "whatever is new" reaches into folders
    enters: str = ""  # the folder of the sandbox in which the program starts
    in_place: InPlace | None = None
    image: ContainerImage | None = None  # with one, an empty executable runs its own command
    checkpointing: Checkpointing | None = None
    memory_is_limit: bool = False  # the user stated it, so the job is stopped above it
    disk_is_limit: bool = False
    kill_signal: str = "SIGTERM"
    grace_seconds: int = 10
    resources: dict[str, int] = {}  # by the names of the Slot
    devices: dict[str, list[str]] = {}
    ahead: bool = False  # beyond the slot's size: start it when there is room, or give it back


class Poll(Message):
    session: str
    seen: Count  # the `last` of the newest Claims taken in this session; later ones are sent again


class Claims(Message):
    last: int
    claims: list[Claim] = []


# Reports, over the socket. Each names its attempt and is safe to repeat.


class Usage(Message):
    run_seconds: Seconds = 0
    cpu_seconds: Seconds = 0
    peak_memory_kb: Count = 0
    disk_kb: Count = 0


class Content(Message):
    """A file's bytes: here if small, else uploaded before the report is sent."""

    data: Annotated[bytes, Meta(max_length=MAX_INLINE_BYTES)] | None = None
    sha256: Sha256 | None = None


class OutputFile(Message):
    path: Text  # in the sandbox, with forward slashes
    content: Content
    executable: bool = False


class Progress(Tagged):
    """Held back briefly, so a job that ends at once sends only Ended. Repeated with new usage."""

    attempt: AttemptId
    state: Literal["staging", "running", "suspended", "returning"]
    usage: Usage | None = None


class Log(Tagged):
    """Bytes of a running job's stream. A fast writer may be skipped ahead to its end."""

    attempt: AttemptId
    stream: Stream
    offset: Count
    data: Annotated[bytes, Meta(max_length=MAX_LOG_CHUNK_BYTES)]


class Checkpoint(Tagged):
    attempt: AttemptId
    number: Count  # rises within an attempt
    files: Annotated[list[OutputFile], Meta(max_length=MAX_OUTPUT_FILES)]


class Outcome(StrEnum):
    EXITED = "exited"  # by itself, with a code or by a signal
    STOPPED = "stopped"  # because the portal said so
    EVICTED = "evicted"  # the machine needed it gone: shutdown, policy, short of memory or disk
    GIVEN_BACK = "given_back"  # never started
    OVER_MEMORY = "over_memory"
    OVER_DISK = "over_disk"
    INPUT_FAILED = "input_failed"
    START_FAILED = "start_failed"
    OUTPUT_FAILED = "output_failed"


class Ended(Tagged):
    """Sent once the attempt's last process is gone. Kept on disk until acknowledged."""

    attempt: AttemptId
    outcome: Outcome
    exit_code: Annotated[int, Meta(ge=-(2**31), lt=2**32)] | None = None
    signal: Annotated[int, Meta(ge=1, le=255)] | None = None
    message: Text = ""  # for the job's owner, when the outcome needs explaining
    usage: Usage | None = None
    stdout: Content | None = None  # None: empty
    stderr: Content | None = None
    outputs: Annotated[list[OutputFile], Meta(max_length=MAX_OUTPUT_FILES)] = []
    directories: Annotated[list[Text], Meta(max_length=MAX_OUTPUT_FILES)] = []  # empty ones
    missing: Annotated[list[Text], Meta(max_length=100)] = []  # listed outputs that do not exist
    notices: Annotated[list[Text], Meta(max_length=20)] = []  # mended scripts, folders left behind


Report = Progress | Log | Checkpoint | Ended


class Reports(Tagged):
    number: Count  # rises within a session
    reports: list[Report]


class Lineage(Message):
    """Tells a restarted agent from a copy of it."""

    host: Text  # its name, for people
    hardware: Text  # a digest of whatever a copy of the disk may not share
    # A random id for each of the last starts on this state folder. The last is this one.
    starts: Annotated[list[Annotated[str, Meta(max_length=32)]], Meta(min_length=1, max_length=64)]
    count: Count  # of all starts


class Hello(Tagged):
    """The first message on a socket. The portal requeues the live attempts that it leaves out.

    The agent must first drop any answer to a poll of an earlier session.
    """

    advert: Advert
    attempts: list[AttemptId]  # every one that it holds, until its Ended is acknowledged
    lineage: Lineage | None = None  # with it, the agent answers each RollCall
    lent: bool = False
    cached: CacheKeys = []  # of the large blobs that it has used last


class RollCall(Tagged):
    """The agent sends it back at once. It may come before the Welcome."""

    id: Text


class Whereabouts(Tagged):
    """Within Welcome, and again when it changes. The agent keeps it for when the link is lost."""

    authority: str  # the certificate of the portal's current CA, in PEM
    addresses: Annotated[list[str], Meta(max_length=MAX_ADDRESSES)]


class Heartbeat(Tagged):
    attempts: list[AttemptId]
    seen: Count
    cached: CacheKeys = []


class Welcome(Tagged):
    session: str
    heartbeat_seconds: float
    whereabouts: Whereabouts | None = None


class Ack(Tagged):
    """Every Reports up to this number is durable."""

    number: int


class Stop(Tagged):
    """The agent answers each attempt that it holds with Ended, and ignores the others."""

    attempts: list[str]


class Evict(Tagged):
    """Make room for a job that the machine's Rank prefers, once these have had their time."""

    attempts: list[str]


class Layer(Message):
    name: str  # "pool", "group NAME" or "machine NAME"
    text: str


class Download(Message):
    path: str  # on the portal
    sha256: Sha256
    size: Count


class Upgrade(Message):
    """Try the bundle, drain, and run the installer. An older agent follows each id once."""

    id: str
    version: str
    bundle: Download  # the installer's files as a .zip or .tar.gz, which may be the installer
    installer: Download


class Configure(Tagged):
    """Follows each Welcome, and each change. Later layers win, and the local file over all."""

    revision: str = ""  # empty while there is no layer
    layers: list[Layer] = []
    # Paused: suspend the running jobs. Retired: evict them.
    standing: Literal["active", "paused", "draining", "retired"] = "active"
    owner: str = ""  # MachineOwner and MachineGroup, for the policy
    group: str = ""
    upgrade: Upgrade | None = None  # without one, an upgrade that has not begun is called off


FromAgent = Hello | Heartbeat | Advert | Reports | RollCall
FromPortal = Welcome | Whereabouts | RollCall | Ack | Stop | Evict | Configure
