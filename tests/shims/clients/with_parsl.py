"""What a user of Parsl writes."""

import json
import os
import subprocess
import sysconfig

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import CondorProvider

SCRIPTS = sysconfig.get_path("scripts")


@parsl.python_app
def square(n):
    return n * n


@parsl.python_app
def add(*numbers):
    import os

    return sum(numbers), os.getcwd()


if __name__ == "__main__":
    os.environ["PATH"] += os.pathsep + SCRIPTS  # as in an activated environment
    provider = CondorProvider(
        init_blocks=1, max_blocks=1, cores_per_slot=1, worker_init=f'export PATH="{SCRIPTS}:$PATH"'
    )
    executor = HighThroughputExecutor(
        provider=provider, address="127.0.0.1", max_workers_per_node=1, encrypted=False
    )
    with parsl.load(parsl.Config(executors=[executor], strategy_period=0.2)):
        total, sandbox = add(*map(square, range(5))).result()
        jobs = list(provider.resources)
        states = provider.status(jobs)
    states += provider.status(jobs)
    queue = subprocess.check_output(["condor_q", "-af", "ClusterId"], text=True)
    names = [each.state.name for each in states]
    print(json.dumps({"sum": total, "sandbox": sandbox, "states": names, "queue": queue}))
