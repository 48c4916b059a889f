"""No-op jobs a second, from submit to the last end, beside HyperQueue and xargs.

    pip install hyperqueue==0.27.0
    python bench/throughput.py [--jobs 5000] [--slots 16] [--rounds 5]

Each keeps every job's stdout and stderr. They take turns, each from a fresh start, on one disk.
As root it also measures an agent that gives each job an account and a cgroup.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import hyperqueue
from local_pool import cpu_seconds, local_pool

PROGRAM = "/bin/true"
DESCRIPTION = f"""
executable = {PROGRAM}
transfer_executable = false
output = $(Process).out
error = $(Process).err
queue {{jobs}}
"""
CLUSTER = """
import pathlib, signal, sys
from hyperqueue.cluster import LocalCluster, WorkerConfig
cluster = LocalCluster(sys.argv[1], WorkerConfig(cores=int(sys.argv[2])))
pathlib.Path(sys.argv[1], "ready").touch()
signal.pause()
"""
Run = Callable[[Path, int, int], float]


def roost(config: str, scratch: Path, jobs: int, slots: int) -> float:
    with local_pool(scratch) as pool:
        sizes = f"NUM_CPUS = {slots}\nMEMORY = {slots * 1024}\nEXECUTE = {scratch}/execute\n"
        processes = pool.portal, pool.add_agent("bench", sizes + config)
        before = [cpu_seconds(each) for each in processes]
        started = time.perf_counter()
        batch = pool.client.submit(text=DESCRIPTION.format(jobs=jobs), directory=scratch).batch
        completed = pool.client.wait(batch).completed
        seconds = time.perf_counter() - started
        portal, agent = (
            1000 * (cpu_seconds(p) - b) / jobs for p, b in zip(processes, before, strict=True)
        )
        print(f"  CPU for a job: portal {portal:.2f} ms, agent {agent:.2f} ms", file=sys.stderr)
        check(len(list(pool.client.results(batch))) == 2 * completed == 2 * jobs)
    return seconds


def hyper_queue(scratch: Path, jobs: int, slots: int) -> float:
    server, logs = scratch / "server", scratch / "logs"
    server.mkdir()
    logs.mkdir()
    command = [sys.executable, "-c", CLUSTER, str(server), str(slots)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as cluster:
        try:
            while not (server / "ready").exists():
                check(cluster.poll() is None)
                time.sleep(0.1)
            client = hyperqueue.Client(server)
            started = time.perf_counter()
            job = hyperqueue.Job()
            for _ in range(jobs):
                job.program(
                    [PROGRAM], stdout=f"{logs}/%{{TASK_ID}}.out", stderr=f"{logs}/%{{TASK_ID}}.err"
                )
            job_id = client.submit(job).id
            while finished(client, job_id) < jobs:
                time.sleep(0.02)
            seconds = time.perf_counter() - started
        finally:
            cluster.kill()
    check(len(list(logs.iterdir())) == 2 * jobs)
    return seconds


def finished(client: Any, job_id: int) -> int:
    """Its own wait polls once a second, which would count against it."""
    status: dict[str, int] = {}

    def leave(statuses: dict[int, dict[str, int]]) -> None:
        status.update(statuses[job_id])
        raise InterruptedError

    with suppress(InterruptedError):
        client.connection.wait_for_jobs([job_id], leave)
    check(not status["failed"])
    return status["finished"]


def xargs(scratch: Path, jobs: int, slots: int) -> float:
    """What starting the processes alone costs. It keeps no output."""
    started = time.perf_counter()
    subprocess.run(["xargs", f"-P{slots}", "-n1", PROGRAM], input=b"x\n" * jobs, check=True)
    return time.perf_counter() - started


def check(condition: bool) -> None:
    if not condition:
        raise RuntimeError("A run did not do all of its work.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--slots", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    runs: dict[str, Run] = {"HyperQueue": hyper_queue, "xargs": xargs}
    runs["Roost"] = partial(roost, "SWITCH_ACCOUNTS = false\nUSE_CGROUPS = false")
    if os.geteuid() == 0:
        runs["Roost, an account and a cgroup for each job"] = partial(roost, "")
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(options.rounds):
        for name, run in runs.items():
            with tempfile.TemporaryDirectory() as scratch:
                os.chmod(scratch, 0o755)
                rates[name].append(options.jobs / run(Path(scratch), options.jobs, options.slots))
    peer = statistics.median(rates["HyperQueue"])
    for name, found in rates.items():
        median, spread = statistics.median(found), f"{min(found):.0f} to {max(found):.0f}"
        print(f"{name:45} {median:6.0f} jobs/s ({spread}), {median / peer:.2f}x HyperQueue")


if __name__ == "__main__":
    main()
