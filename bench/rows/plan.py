"""What the rows share: their sizes, their turns, and a fresh Roost for each run."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from local_pool import LocalPool, local_pool

SLOTS = 16
UNCONTAINED = "SWITCH_ACCOUNTS = false\nUSE_CGROUPS = false"
NO_OP = """
executable = /bin/true
transfer_executable = false
output = $(Process).out
error = $(Process).err
"""
BLOCKED = NO_OP + "requirements = TARGET.HasWidget =?= true\n"


@dataclass
class Plan:
    rounds: int
    slow_rounds: int  # for what takes about a minute or more
    scale: float
    peers: bool

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def turns(self) -> Iterator[bool]:
        """For each round, whether the slow runs take part."""
        for number in range(self.rounds):
            yield number < self.slow_rounds


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="roost-bench-") as name:
        os.chmod(name, 0o755)  # for the jobs' accounts
        yield Path(name)
    os.sync()  # or the next run would pay for this one's writes


@contextmanager
def fresh_pool(config: str = "", machines: int = 1) -> Iterator[LocalPool]:
    """The machines share the slots."""
    with scratch_folder() as scratch, local_pool(scratch) as pool:
        for number in range(machines):
            sizes = f"NUM_CPUS = {SLOTS // machines}\nMEMORY = {SLOTS * 1024}\n"
            pool.add_agent(f"bench{number}", f"{sizes}EXECUTE = {scratch}/execute\n{config}")
        yield pool


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def check(condition: object, what: str) -> None:
    if not condition:
        raise RuntimeError(f"A run does not count, because this is not so: {what}.")
