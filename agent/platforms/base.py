"""What the agent needs from an operating system."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Literal

from msgspec import Struct

from roost.classad import Value


class Isolation(Struct, frozen=True):
    """How the machine's owner wants jobs kept apart, where the system can do it."""

    switch_accounts: bool
    job_uids: range
    use_cgroups: bool


class Sink(Struct, frozen=True):
    """A file that takes a stream: the agent's own, or one opened with the job's rights."""

    path: str
    as_job: bool = False
    append: bool = True


class Launch(Struct):
    argv: list[str]
    environment: dict[str, str]
    directory: str
    stdout: Sink
    stderr: Sink | None  # None: the same stream as stdout
    stdin: str | None = None


class StartFailure(Struct):
    step: Literal["container", "account", "directory", "stdin", "logs", "program"]
    errno: int


class Exit(Struct):
    code: int | None = None
    signal: int | None = None
    cpu_seconds: float = 0
    peak_memory_kb: int = 0
    out_of_memory: bool = False
    failure: StartFailure | None = None
    lost: bool = False  # the agent lost hold of the job, and ended it


class Sample(Struct):
    memory_kb: int
    cpu_seconds: float
    out_of_memory: bool = False  # it is over its limit, or the system has killed a part of it


class Container(ABC):
    """The processes and the account of one attempt. It runs one program at a time."""

    @abstractmethod
    def hand_over(self, path: str) -> None:
        """Make a file or folder the job's own."""

    @abstractmethod
    def owns(self, file: os.stat_result) -> bool:
        """Whether the job's account owns this file, so that the agent may read it for the job."""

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
    def close(self) -> None:
        """Give up the account and the limits, once nothing runs."""


class Platform(ABC):
    switches_accounts: bool
    job_path: ClassVar[str]
    scratch_folder: ClassVar[Path]  # the default for EXECUTE
    trivial_command: ClassVar[list[str]]

    @abstractmethod
    def __init__(self, agent_id: str, isolation: Isolation) -> None: ...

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

    @abstractmethod
    def container(self, sandbox: str, memory_limit_mb: int | None) -> Container: ...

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
