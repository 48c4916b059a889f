"""What a user of dask-jobqueue writes."""

import json
import os
import subprocess
import time

from dask.distributed import Client
from dask_jobqueue import HTCondorCluster


def queue_of(wanted):
    deadline = time.monotonic() + 100
    while True:
        listed = subprocess.check_output(["condor_q", "-af", "ClusterId"], text=True)
        if len(listed.split()) == wanted or time.monotonic() > deadline:
            return len(listed.split())
        time.sleep(0.2)


if __name__ == "__main__":
    cluster = HTCondorCluster(
        cores=1,
        memory="500MB",
        disk="100MB",
        nanny=False,
        log_directory="logs",
        scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=200)
        queue = [queue_of(2)]
        total = client.submit(sum, client.map(lambda n: n * n, range(20))).result()
        sandboxes = list(client.run(os.getcwd).values())
        cluster.scale(jobs=1)
        queue.append(queue_of(1))
    queue.append(queue_of(0))
    print(json.dumps({"sum": total, "queue": queue, "sandboxes": sandboxes}))
