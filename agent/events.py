"""What the runner hears, and what it asks for."""

from typing import Literal

from msgspec import Struct

from roost.config.values import StartLimit
from roost.protocol import Claim, Outcome, Slot

Phase = Literal["staging", "running", "suspended", "returning"]


class Ending(Struct, frozen=True):
    outcome: Outcome
    message: str = ""
    exit_code: int | None = None
    signal: int | None = None


class Arranged(Struct):
    """The machine's slots and limits, from now on. Attempts under way keep what they hold."""

    slots: list[Slot]
    max_jobs: int | None = None
    start_limits: list[StartLimit] = []


class Claimed(Struct):
    claim: Claim


class Ready(Struct):
    """The sandbox is filled, or a checkpoint is saved: the program can start."""

    attempt: str


class Began(Struct):
    """The program's process exists. It is told only where starts are limited."""

    attempt: str


class Finished(Struct):
    """The attempt has no process left, or could not get one."""

    attempt: str
    ending: Ending


class Collected(Struct):
    """The results are safe and the sandbox is given up."""

    attempt: str


class Halt(Struct):
    attempt: str
    outcome: Outcome
    message: str = ""
    force: bool = False


class Suspend(Struct):
    attempt: str
    by_policy: bool = True  # else a person has paused the machine


class Continue(Struct):
    attempt: str


class Retire(Struct):
    """The job must go, once it has had its retirement time."""

    attempt: str
    message: str


class Tick(Struct):
    """Time has passed."""


Ruling = Suspend | Continue | Retire | Halt
Event = Arranged | Claimed | Ready | Began | Finished | Collected | Ruling | Tick


class Stage(Struct):
    claim: Claim


class Start(Struct):
    attempt: str


class Freeze(Struct):
    attempt: str


class Thaw(Struct):
    attempt: str


class Interrupt(Struct):
    attempt: str
    signal: str


class Kill(Struct):
    """End whatever the attempt is doing. Ready or Finished still follows."""

    attempt: str


class SaveCheckpoint(Struct):
    attempt: str


class Collect(Struct):
    attempt: str
    ending: Ending
    outputs: bool = False
    checkpoint: bool = False


class Decline(Struct):
    """Report an attempt that never had a sandbox."""

    attempt: str
    ending: Ending


class Announce(Struct):
    attempt: str
    phase: Phase


Instruction = (
    Stage | Start | Freeze | Thaw | Interrupt | Kill | SaveCheckpoint | Collect | Decline | Announce
)
