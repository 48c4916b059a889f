"""What an agent costs its machine: idle, and for each running job. Linux only.

    python bench/footprint.py [--jobs 100] [--seconds 60]

A job's cost is the growth of the agent and its helpers, without the jobs themselves. It exits 1 if
a target is missed.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from local_pool import local_pool

MB = 2**20
IDLE_MB, IDLE_PERCENT, JOB_MB = 40, 0.5, 0.5
HTCONDOR_JOB_MB = 1.9
SETTLING_SECONDS = 20  # the agent keeps its launcher for a while after a job
JOBS = "executable = /bin/sleep\ntransfer_executable = false\narguments = 3600\nqueue {jobs}"


class Footprint(NamedTuple):
    megabytes: float
    cpu_percent: float


def own_processes(agent: psutil.Process) -> list[psutil.Process]:
    """Jobs are its grandchildren."""
    return [agent, *agent.children()]


def cpu_seconds(agent: psutil.Process) -> float:
    return sum(sum(each.cpu_times()[:4]) for each in own_processes(agent))


def watch(agent: psutil.Process, seconds: float) -> Footprint:
    before = cpu_seconds(agent)
    time.sleep(seconds)
    resident = sum(each.memory_info().rss for each in own_processes(agent))
    return Footprint(resident / MB, 100 * (cpu_seconds(agent) - before) / seconds)


def measure(scratch: Path, jobs: int, seconds: float) -> tuple[Footprint, Footprint]:
    with local_pool(scratch) as pool:
        sizes = f"NUM_CPUS = {jobs}\nMEMORY = {jobs * 128}\nEXECUTE = {scratch}/execute\n"
        agent = psutil.Process(pool.add_agent("bench", sizes).pid)
        time.sleep(SETTLING_SECONDS)
        idle = watch(agent, seconds)
        pool.client.submit(text=JOBS.format(jobs=jobs), directory=scratch)
        deadline = time.monotonic() + 60
        while len(agent.children(recursive=True)) <= jobs:
            if time.monotonic() > deadline:
                raise RuntimeError("Not all of the jobs started.")
            time.sleep(0.5)
        return idle, watch(agent, min(seconds, 20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        idle, busy = measure(Path(scratch), options.jobs, options.seconds)
    each = (busy.megabytes - idle.megabytes) / options.jobs
    print(f"Idle, resident  {idle.megabytes:6.1f} MB  (target: under {IDLE_MB})")
    print(f"Idle, CPU       {idle.cpu_percent:6.2f} %   (target: under {IDLE_PERCENT})")
    print(f"A running job   {each:6.2f} MB  (target: under {JOB_MB}; HTCondor {HTCONDOR_JOB_MB})")
    print(
        f"With {options.jobs} jobs: {busy.megabytes:.1f} MB and {busy.cpu_percent:.1f} % of a core"
    )
    sys.exit(idle.megabytes >= IDLE_MB or idle.cpu_percent >= IDLE_PERCENT or each >= JOB_MB)


if __name__ == "__main__":
    main()
