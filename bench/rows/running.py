"""How quickly jobs run and start."""

import time

import peers
from local_pool import cpu_seconds
from scoring import Sheet

from .plan import NO_OP, SLOTS, UNCONTAINED, Plan, check, fresh_pool

PLAIN, CONTAINED = "Roost, no account switch or cgroup", "Roost, an account and a cgroup each"
# Enough for each to reach its steady rate.
SLOW_PEERS = {"HTCondor": ("condor-tuned", 250), "Slurm": ("slurm-tuned", 160)}
CLOCK = "executable = /bin/date\ntransfer_executable = false\narguments = +%s.%N\nqueue"
GAP_SECONDS = 1.0


def throughput(plan: Plan, sheet: Sheet) -> None:
    """No-op jobs on 16 slots with stdout and stderr kept, from the submit to the last end"""
    jobs = plan.size(5000)
    for slow in plan.turns():
        _no_ops(sheet, PLAIN, UNCONTAINED, jobs)
        _no_ops(sheet, CONTAINED, "", jobs)
        others = {"HyperQueue": ("hyperqueue", 5000), "xargs": ("xargs", 5000)}
        for name, (peer, count) in (others | (SLOW_PEERS if slow else {})).items():
            if plan.peers:
                found = peers.run(peer, "throughput", jobs=plan.size(count), slots=SLOTS)
                sheet.add(name, "jobs/s", found["jobs_per_s"])
    sheet.ratio("Roost / HyperQueue", PLAIN, "HyperQueue", "at least", 2)
    sheet.ratio("With an account and a cgroup / HyperQueue", CONTAINED, "HyperQueue", "at least", 1)
    for name in SLOW_PEERS:
        sheet.ratio(f"With an account and a cgroup / {name}", CONTAINED, name)


def _no_ops(sheet: Sheet, name: str, config: str, jobs: int) -> None:
    with fresh_pool(config) as pool:
        client, sides = pool.client, {"portal": pool.portal, "agent": pool.agents[0]}
        if name == CONTAINED:
            containment = client.machines()[0].ad["JobContainment"]
            check(str(containment).startswith("cgroup"), "the agent can make cgroups")
        before = {side: cpu_seconds(process) for side, process in sides.items()}
        start = time.perf_counter()
        batch = client.submit(text=f"{NO_OP}queue {jobs}", directory=pool.scratch).batch
        completed = client.wait(batch).completed
        sheet.add(name, "jobs/s", jobs / (time.perf_counter() - start))
        for side, process in sides.items():
            used = cpu_seconds(process) - before[side]
            sheet.add(f"{name}: {side}'s CPU", "ms/job", 1000 * used / jobs)
        check(len(list(client.results(batch))) == 2 * completed == 2 * jobs, "all logs came back")


def latency(plan: Plan, sheet: Sheet) -> None:
    """From a submit on an open client to the start of the process, on an idle pool"""
    jobs = max(3, plan.size(9))
    with fresh_pool() as pool:
        for number in range(jobs):
            time.sleep(GAP_SECONDS + number / jobs)  # as for the peers
            start = time.time()
            batch = pool.client.submit(text=CLOCK, directory=pool.scratch).batch
            pool.client.wait(batch)
            sheet.add("Roost", "ms", 1000 * (float(b"".join(pool.client.tail(batch))) - start))
    for name, peer, count in (("HyperQueue", "hyperqueue", jobs), ("HTCondor", "condor-tuned", 3)):
        if plan.peers:
            found = peers.run(peer, "latency", jobs=count, gap=GAP_SECONDS)
            sheet.add(name, "ms", *(1000 * each for each in found["to_start_samples_s"]))
    sheet.ratio("Roost / HyperQueue", "Roost", "HyperQueue", "at most", 3)
    sheet.ratio("HTCondor / Roost", "HTCondor", "Roost")
