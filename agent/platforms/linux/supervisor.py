"""The agent's side of the launcher: which processes are whose, and their end."""

import asyncio
import contextlib
import errno
import itertools
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from agent.platforms.base import Container, Exit, Launch, Sample, Sink, StartFailure
from agent.platforms.linux import launcher, processes
from agent.platforms.linux.accounts import Accounts
from agent.platforms.linux.cgroups import Cgroups
from agent.platforms.linux.processes import Process

# A longer job may have left shared memory in its cgroup, which would count against the next.
CGROUP_REUSE_SECONDS = 1.0


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _sink(sink: Sink | None) -> tuple[str, bool, bool] | None:
    return (sink.path, sink.as_job, sink.append) if sink else None


class Job(Container):
    def __init__(self, supervisor: "Supervisor", sandbox: str, memory_limit_mb: int | None) -> None:
        self.supervisor, self.sandbox, self.memory_limit_mb = supervisor, sandbox, memory_limit_mb
        self.uid = self.cgroup = None
        self.opened = self.born = _uptime()
        self.key = self.leader = 0
        self.on_exit: Callable[[Exit], None]
        self.exit: Exit | None = None  # of the first process, while others are still there
        self.members: set[tuple[int, float]] = set()
        self.in_grace, self.reusable = False, True
        try:
            self.uid = supervisor.accounts.take() if supervisor.accounts else None
            self.cgroup = supervisor.cgroups.take() if supervisor.cgroups else None
            if self.cgroup:
                self.cgroup.limit_memory(memory_limit_mb)
        except OSError:
            self.reusable = False
            self.close()
            raise

    def hand_over(self, path: str) -> None:
        if self.uid:
            os.chown(path, self.uid, self.uid, follow_symlinks=False)

    def owns(self, file: os.stat_result) -> bool:
        return self.uid is None or file.st_uid == self.uid

    def start(self, launch: Launch, on_exit: Callable[[Exit], None]) -> None:
        self.on_exit, self.born = on_exit, _uptime()
        self.leader, self.exit, self.in_grace = 0, None, False
        own_files = launch.stdin or launch.stdout.as_job or (launch.stderr and launch.stderr.as_job)
        limited = self.cgroup and self.memory_limit_mb
        order = {
            "argv": launch.argv,
            "environment": launch.environment,
            "directory": launch.directory,
            "stdin": launch.stdin,
            "stdout": _sink(launch.stdout),
            "stderr": _sink(launch.stderr),
            "uid": self.uid,
            "cgroup": self.cgroup.door if self.cgroup else None,
            "own_cgroup": self.supervisor.cgroups and self.supervisor.cgroups.agents_door,
            "plain": not (self.uid or limited or own_files or launch.directory != self.sandbox),
        }
        self.supervisor.start(self, order)

    def interrupt(self, signal_name: str) -> None:
        self.in_grace = True
        self.supervisor.send_signal(self, signal.Signals.__members__.get(signal_name, 15))

    def kill(self) -> None:
        self.in_grace = False
        self.supervisor.send_signal(self, signal.SIGKILL)

    def out_of_memory(self) -> bool:
        killed = bool(self.cgroup and self.cgroup.killed_for_memory())
        self.reusable &= not killed
        return killed

    def close(self) -> None:
        accounts, cgroups = self.supervisor.accounts, self.supervisor.cgroups
        if accounts and self.uid:
            accounts.give_back(self.uid)
        if cgroups and self.cgroup:
            if not self.reusable or _uptime() - self.opened > CGROUP_REUSE_SECONDS:
                self.cgroup.remove()
            else:
                cgroups.give_back(self.cgroup)


class Supervisor:
    def __init__(self, accounts: Accounts | None, cgroups: Cgroups | None) -> None:
        self.accounts, self.cgroups = accounts, cgroups
        self.jobs: dict[int, Job] = {}
        self._loop = asyncio.get_running_loop()
        self._keys = itertools.count(1)
        self._launcher: subprocess.Popen[bytes] | None = None
        self._orders = self._news = -1
        self._unread, self._unsent = bytearray(), bytearray()
        self._clearing: asyncio.Task[None] | None = None

    @property
    def launching(self) -> bool:
        return self._launcher is not None

    def start(self, job: Job, order: dict[str, Any]) -> None:
        try:
            self._launcher = self._launcher or self._start_launcher()
        except OSError as error:
            failure = StartFailure("container", error.errno or errno.EIO)
            self._loop.call_soon(job.on_exit, Exit(failure=failure))
            return
        job.key = next(self._keys)
        self.jobs[job.key] = job
        self._send("start", job.key, order)

    def send_signal(self, job: Job, number: int) -> None:
        if job.key in self.jobs and not job.exit:
            self._send("signal", job.key, int(number))

    def _start_launcher(self) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-X", "utf8", launcher.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
            env={name: value for name, value in os.environ.items() if name.startswith("LD_")},
            start_new_session=True,  # so that it outlives a kill of the agent's group, to clean up
        )
        assert process.stdin
        assert process.stdout
        self._orders, self._news = process.stdin.fileno(), process.stdout.fileno()
        os.set_blocking(self._orders, False)
        self._loop.add_reader(self._news, self._receive)
        return process

    def stop_launcher(self) -> None:
        if process := self._launcher:
            self._launcher = None
            self._loop.remove_reader(self._news)
            self._loop.remove_writer(self._orders)
            self._unread.clear()
            self._unsent.clear()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=10)

    def _send(self, *message: object) -> None:
        idle = not self._unsent
        self._unsent += launcher.pack(message)
        if idle and not self._write():
            self._loop.add_writer(self._orders, self._write_rest)

    def _write(self) -> bool:
        try:
            del self._unsent[: os.write(self._orders, self._unsent)]
        except BrokenPipeError:  # the reading side learns of it too
            self._unsent.clear()
        except BlockingIOError:
            pass
        return not self._unsent

    def _write_rest(self) -> None:
        if self._write():
            self._loop.remove_writer(self._orders)

    def _receive(self) -> None:
        if not (data := os.read(self._news, 2**16)):
            self.stop_launcher()
            for job in self.jobs.values():
                job.exit, job.in_grace = Exit(lost=True), False
            self._clear_soon()
        self._unread += data
        for verb, key, *details in launcher.unpack(self._unread):
            if verb == "started":
                self.jobs[key].leader = details[0]
            else:
                self._exited(self.jobs[key], *details)

    def _exited(
        self, job: Job, status: int, cpu: float, peak_kb: int, failure: Any, strays: bool
    ) -> None:
        code = os.waitstatus_to_exitcode(status)
        job.exit = Exit(
            code=code if code >= 0 else None,
            signal=-code if code < 0 else None,
            cpu_seconds=cpu,
            peak_memory_kb=peak_kb,
            out_of_memory=bool(status or job.memory_limit_mb) and job.out_of_memory(),
            failure=StartFailure(*failure) if failure else None,
        )
        if strays:
            self._clear_soon()
        else:
            del self.jobs[job.key]
            job.on_exit(job.exit)

    def _clear_soon(self) -> None:
        if not self._clearing:
            self._clearing = self._loop.create_task(self._clear())

    async def _clear(self) -> None:
        """Kill what ended jobs have left running, and tell of each job once it is empty."""
        pause, seen_empty = 0.002, set[int]()
        while ended := [job for job in self.jobs.values() if job.exit]:
            census = self._census()
            for job in ended:
                if self._kill_rest(job, census[job]):
                    seen_empty.discard(job.key)
                elif job.key not in seen_empty:
                    seen_empty.add(job.key)  # one reading can miss a process that forks and exits
                elif job.exit:
                    del self.jobs[job.key]
                    job.on_exit(job.exit)
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.1)
        self._clearing = None

    def _kill_rest(self, job: Job, members: list[Process]) -> bool:
        alive = [process for process in members if not process.dead]
        # Those that were asked to leave keep their grace when a wrapper script leaves first.
        if alive and not (job.in_grace and any(each.group == job.leader for each in alive)):
            if job.cgroup:
                job.cgroup.kill()
                job.reusable = False
            for process in alive:
                processes.kill(process)
        return bool(alive)

    def _census(self) -> defaultdict[Job, list[Process]]:
        table, jobs = processes.Table(), list(self.jobs.values())
        adopted = table.children[self._launcher.pid] if self._launcher else []
        roots: defaultdict[Job, list[Process]] = defaultdict(list)
        leaders = {job.leader: job for job in jobs if job.leader}
        for process in adopted:
            job = leaders.get(process.session) or _owner(process, jobs) or _only_heir(process, jobs)
            if job:
                roots[job].append(process)
        if lost := [job for job in jobs if job.exit and job.exit.lost]:
            for process in table.processes:
                if job := _owner(process, lost):
                    roots[job].append(process)
        census = defaultdict(list, {job: list(table.families(its)) for job, its in roots.items()})
        for job, members in census.items():
            job.members = {(process.pid, process.born) for process in members}
        return census

    def measure(self) -> dict[Container, Sample]:
        return {job: _sample(job, members) for job, members in self._census().items()}


def _owner(process: Process, jobs: list[Job]) -> Job | None:
    """The job that a process shows itself to be part of."""
    for job in jobs:
        if process.session == job.leader != 0 or (process.pid, process.born) in job.members:
            return job
    uid, sandbox = processes.uid_of(process.pid), processes.sandbox_of(process.pid)
    for job in jobs:
        if job.cgroup:
            inside = process.pid in job.cgroup.pids()
        else:
            inside = job.uid == uid if job.uid else job.sandbox == sandbox
        if inside:
            return job
    return None


def _only_heir(process: Process, jobs: list[Job]) -> Job | None:
    """An orphan with no mark goes with the last of the jobs that could have started it."""
    older = [job for job in jobs if job.born <= process.born + 1 / processes.TICKS]
    return older[0] if older and all(job.exit for job in older) else None


def _sample(job: Job, members: list[Process]) -> Sample:
    pids, limit_mb = [process.pid for process in members], job.memory_limit_mb
    memory_kb = sum(map(processes.memory_kb, pids))
    # Forked workers share pages. Splitting those is dear, so small jobs go without.
    if len(pids) > 1 and memory_kb > min(limit_mb or 64, 64) * 1024:
        # The shares grow while workers exit, so one reading can count a page several times.
        memory_kb = min(sum(map(processes.proportional_kb, pids)) for _ in range(2))
    over = job.out_of_memory() or bool(limit_mb and memory_kb > limit_mb * 1024)
    return Sample(memory_kb, sum(process.cpu_seconds for process in members), over)
