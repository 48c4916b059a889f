"""Which processes are whose."""

import os
from collections import defaultdict
from typing import TYPE_CHECKING

from agent.platforms.linux import processes
from agent.platforms.linux.processes import Process

if TYPE_CHECKING:
    from agent.platforms.linux.job import Job


def take(jobs: list["Job"], launcher: int | None) -> defaultdict["Job", list[Process]]:
    """Every job's processes, parents before their children."""
    table = processes.Table()
    roots: defaultdict[Job, list[Process]] = defaultdict(list)
    leaders = {job.leader: job for job in jobs if job.leader}
    for process in table.children[launcher] if launcher else ():
        job = leaders.get(process.pid) or leaders.get(process.session)
        if job := job or _owner(process, jobs) or _only_heir(process, jobs):
            roots[job].append(process)
    if lost := [job for job in jobs if job.exit and job.exit.lost]:
        for process in table.processes:
            if job := _owner(process, lost):
                roots[job].append(process)
    census = defaultdict(list, {job: list(table.families(its)) for job, its in roots.items()})
    for job in jobs:
        job.take_roll(census[job], table)
    return census


def _owner(process: Process, jobs: list["Job"]) -> "Job | None":
    """The job that a process shows itself to be part of."""
    for job in jobs:
        if process.session == job.leader != 0 or job.members.get(process.pid) == process.born:
            return job
    uid, sandbox = processes.uid_of(process.pid), processes.sandbox_of(process.pid)
    mark = processes.mark_of(process.pid)
    for job in jobs:
        if job.uid and job.uid == uid:
            return job
    # Only the agent's own account is believed, as a job can put on another's marks.
    for job in jobs if uid == os.geteuid() else ():
        if job.sandbox == sandbox or job.key == mark:
            return job
    return next((job for job in jobs if job.cgroup and process.pid in job.cgroup.pids()), None)


def _only_heir(process: Process, jobs: list["Job"]) -> "Job | None":
    """An orphan with no mark goes with the last of the jobs that could have started it."""
    older = [job for job in jobs if job.born <= process.born + 1 / processes.TICKS]
    return older[0] if older and all(job.exit for job in older) else None
