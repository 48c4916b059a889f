"""As an agent's sitecustomize: the host runs only jobs, and the load that $FOREIGN states."""

import os
import time
from pathlib import Path

import psutil
from msgspec.structs import replace

from agent import platforms

system = platforms.native()
real_sense = system.sense
foreign = {"seconds": 0.0, "at": time.monotonic()}


def sense(platform):
    now = time.monotonic()
    foreign["seconds"] += float(Path(os.environ["FOREIGN"]).read_text() or 0) * (
        now - foreign["at"]
    )
    foreign["at"] = now
    # Measured apart from the agent's own accounts, which must come to the same.
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    ours = sum(sum(each.cpu_times()[:2]) for each in family)
    return replace(real_sense(platform), busy_seconds=ours + foreign["seconds"], load=None)


system.sense = sense
