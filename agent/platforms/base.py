"""What the agent needs from an operating system."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from typing import ClassVar, Literal

from msgspec import Struct

from agent.files import open_carefully
from roost.classad import Value


class Isolation(Struct, frozen=True):
    """How the machine's owner wants jobs kept apart, where the system can do it."""

    switch_accounts: bool
    job_uids: range
    use_cgroups: bool
    job_groups: tuple[str, ...] = ()  # further groups of jobs' accounts, by name or number
    runtimes: tuple[str, ...] = ()  # container runtimes to try, by name or path, the best first
    job_account: str = ""  # on Windows, a managed service account that all jobs run as


class Allowance(Struct, frozen=True):
    """What all jobs together may take of the machine. None: all that it has."""

    cores: int | None = None
    memory_mb: int | None = None
    low_priority: bool = False
    owners_cores: int = 0  # never among `cores`, however many agents share the host


class Senses(Struct, frozen=True):
    """What goes on in the machine. None: it cannot be sensed here."""

    busy_seconds: float  # CPU time that the whole machine has used so far
    job_seconds: float  # the part of this agent's jobs, as of the last `measure`
    load: float | None = None  # the system's own one-minute average
    keyboard_idle: float | None = None  # seconds since input, remote terminals included
    console_idle: float | None = None  # seconds since input at the machine itself
    on_battery: bool | None = None
    battery_percent: int | None = None


class Sink(Struct, frozen=True):
    """A file that takes a stream: the agent's own, or one opened with the job's rights."""

    path: str
    as_job: bool = False
    append: bool = True


class Image(Struct, frozen=True):
    """A container image that a program runs in."""

    name: str  # a URL such as docker://python:3.12, or the full path of a file or a folder
    sandbox: str
    notes: str  # a folder of the agent's, beside the sandbox, for the runtime's own files
    folders: list[str] = []  # that it may read, besides the sandbox
    gpus: list[str] = []
    keeps_entrypoint: bool = False  # which then gets the argv as its arguments
    pull_always: bool = False


class Launch(Struct):
    argv: list[str]
    environment: dict[str, str]
    directory: str
    stdout: Sink
    stderr: Sink | None  # None: the same stream as stdout
    stdin: str | None = None
    image: Image | None = None  # with one, an empty argv runs the image's own command


class StartFailure(Struct):
    step: Literal["container", "account", "directory", "stdin", "logs", "program", "image"]
    errno: int
    detail: str = ""  # the whole explanation, where an errno cannot give it


class Exit(Struct):
    code: int | None = None
    signal: int | None = None
    cpu_seconds: float = 0
    peak_memory_kb: int = 0
    out_of_memory: bool = False
    failure: StartFailure | None = None
    lost: bool = False  # the agent lost hold of the job, and ended it
    crowded_out: bool = False  # killed for lack of memory, though within its own limit
    remark: str = ""  # what an exit code of the system's own means


class Sample(Struct):
    memory_kb: int
    cpu_seconds: float
    out_of_memory: bool = False  # it is over its limit, or the system has killed a part of it


class Diagnosis(Struct):
    name: str
    ok: bool | None  # None: a warning
    detail: str


class Container(ABC):
    """The processes and the account of one attempt. It runs one program at a time."""

    @abstractmethod
    def hand_over(self, path: str) -> None:
        """Make a file or folder the job's own."""

    @abstractmethod
    def owns(self, file: os.stat_result) -> bool:
        """Whether the job's account owns this file, so that the agent may read it for the job."""

    def open_own(self, path: str) -> BufferedReader:
        """Open a file of the sandbox. Where `owns` cannot tell, this refuses another's file."""
        return open_carefully(path)

    @abstractmethod
    def start(self, launch: Launch, on_exit: Callable[[Exit], None]) -> None:
        """Start a program. `on_exit` is called later, once it and all that it started are gone."""

    @abstractmethod
    def interrupt(self, signal_name: str) -> None:
        """Ask the program to leave."""

    @abstractmethod
    def kill(self) -> None:
        """End every process."""

    @abstractmethod
    def suspend(self) -> None:
        """Halt every process, until `resume`, `interrupt` or `kill`."""

    @abstractmethod
    def resume(self) -> None: ...

    def is_starting(self) -> bool:
        """Whether `start` has returned, and the process does not exist yet."""
        return False

    def hidden_disk_bytes(self) -> int:
        """The size of files that were deleted from the sandbox but are open. Any thread may ask."""
        return 0

    @abstractmethod
    def close(self) -> None:
        """Give up the account and the limits, once nothing runs."""


class Platform(ABC):
    switches_accounts: bool
    job_path: ClassVar[str]
    scratch_folder: ClassVar[Path]  # the default for EXECUTE
    trivial_command: ClassVar[list[str]]
    ticking_command: ClassVar[list[str]]  # prints without pause, until it is killed
    python_names: ClassVar[tuple[str, ...]] = ("python3",)  # on `job_path`, the best first
    powershell_names: ClassVar[tuple[str, ...]] = ("pwsh",)
    nvml_paths: ClassVar[tuple[str, ...]] = ("libnvidia-ml.so.1",)
    # Where a walk by paths would not do: removes a file or a tree, and says whether it is gone.
    remove_tree: Callable[[str], bool] | None = None

    @abstractmethod
    def __init__(self, agent_id: str, isolation: Isolation) -> None: ...

    @cached_property
    def _readings(self) -> dict[str, asyncio.Task[bool]]:
        return {}

    async def can_read(self, path: str, seconds: float = 10) -> bool:
        """Whether a job's account can read a file or list a folder. No answer in time is a no."""
        # A try on a dead share may never end, so later questions wait for the same one.
        if path not in self._readings:
            self._readings[path] = asyncio.create_task(self._try_reading(path))
            self._readings[path].add_done_callback(lambda _: self._readings.pop(path))
        done, _ = await asyncio.wait([self._readings[path]], timeout=seconds)
        return any(task.result() for task in done)

    @abstractmethod
    async def _try_reading(self, path: str) -> bool:
        """It may take for ever, but never blocks the event loop."""

    @abstractmethod
    def restrain(self, allowance: Allowance) -> None:
        """Hold all jobs to this from now on, the running ones too."""

    @abstractmethod
    def sense(self) -> Senses: ...

    def obstacle(self) -> str | None:
        """Why no job can start here now, if that is so. It is cheap to ask again."""
        return None

    def remarks(self) -> list[str]:
        """What the machine's owner should know about running jobs here."""
        return []

    def diagnose(self) -> list[Diagnosis]:
        """Checks of what is particular to this system. It may block for a minute."""
        return []

    @staticmethod
    def diagnose_service(state: Path) -> list[Diagnosis] | None:
        """What a service that runs on this state finds, where only it has the rights to try."""
        return None

    def stay_awake(self, working: bool) -> None:
        """Keep the machine from sleeping while it works, if the system lets us."""
        return

    @staticmethod
    @abstractmethod
    def describe() -> dict[str, Value]:
        """OpSys, Arch, DetectedCpus, DetectedMemory and their like."""

    @staticmethod
    @abstractmethod
    def lock(path: Path) -> AbstractContextManager[object] | None:
        """Take a lock that ends with this process; None if another holds it."""

    @staticmethod
    @abstractmethod
    def make_own_folder(path: Path, *, passable: bool = False) -> None:
        """Make a folder that others cannot list. They can pass through it if `passable`."""

    @abstractmethod
    def take_back(self, folder: str) -> None:
        """Make a folder that a job had the agent's own again, closed to all others."""

    @abstractmethod
    def on_stop_request(self, callback: Callable[[], object]) -> None:
        """Call back, on the event loop, when the system or a person asks the agent to stop."""

    @abstractmethod
    def containment(self) -> str:
        """What holds a job's processes together, in a word or two."""

    def attributes(self) -> dict[str, Value]:
        """More for the machine's ad, on how jobs are contained."""
        return {}

    @abstractmethod
    def container(self, sandbox: str, memory_limit_mb: int | None) -> Container: ...

    def container_for(self, owner: str, sandbox: str, memory_limit_mb: int | None) -> Container:
        """For a user's job, where the system keeps accounts apart by user."""
        return self.container(sandbox, memory_limit_mb)

    async def find_runtimes(self) -> dict[str, Value]:
        """Which container images it can run, for the ad."""
        return {}

    def container_for_image(
        self, sandbox: str, memory_limit_mb: int | None, name: str
    ) -> Container:
        raise OSError("this machine runs no container images")

    @abstractmethod
    def measure(self) -> dict[Container, Sample]:
        """What each container with a running program uses now."""

    @abstractmethod
    def short_of_memory(self) -> bool: ...

    @abstractmethod
    def prepare_input(self, path: str, head: bytes, executable: bool) -> bool:
        """Make a staged copy, which begins with `head`, runnable. True if its text was mended."""

    @abstractmethod
    def command(
        self, program: str, arguments: list[str], search_path: str, python: str | None
    ) -> list[str]:
        """The argv that runs `program` with exactly these arguments."""

    @abstractmethod
    def explain(self, program: str, errno: int) -> str:
        """Why the system would not start `program`, and what to do, as the rest of a sentence."""

    @abstractmethod
    def end_leftovers(self, workspace: Path) -> None:
        """End the processes of jobs that this agent ran in `workspace` before it was restarted."""

    @abstractmethod
    def rest(self) -> None:
        """Give up what only running jobs need. It has no effect while one runs."""

    @abstractmethod
    def close(self) -> None:
        """End every job's processes and undo what was set up."""
