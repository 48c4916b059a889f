"""The agent's side of the launcher: orders, news, and the end of what jobs leave behind."""

import asyncio
import contextlib
import errno
import itertools
import os
import random
import subprocess
import sys
from collections import defaultdict
from typing import Any

from agent.platforms.base import Container, Exit, Sample, StartFailure
from agent.platforms.linux import census, launcher
from agent.platforms.linux.accounts import Accounts
from agent.platforms.linux.cgroups import Cgroups
from agent.platforms.linux.job import Job
from agent.platforms.linux.processes import Process
from agent.platforms.linux.restraint import Restraint
from agent.platforms.linux.tally import Reaped


class Supervisor:
    def __init__(self, accounts: Accounts | None, cgroups: Cgroups | None) -> None:
        self.accounts, self.cgroups = accounts, cgroups
        self.jobs: dict[int, Job] = {}
        self._loop = asyncio.get_running_loop()
        self.restraint = Restraint(cgroups)
        self._past_cpu = 0.0
        # Keys mark processes, so they must differ from those of the host's other agents.
        self._keys = itertools.count(random.randrange(2**40, 2**60))
        self._launcher: subprocess.Popen[bytes] | None = None
        self._orders = self._news = -1
        self._unread, self._unsent = bytearray(), bytearray()
        self._held = 0  # orders since the last write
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
        loader = {name: value for name, value in os.environ.items() if name.startswith("LD_")}
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-X", "utf8", launcher.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
            env=loader | {"LD_BIND_NOW": "1"},  # or each child looks up the same symbols again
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
        self._unsent += launcher.pack(message)
        self._held += 1
        if self._held == 1:
            self._loop.call_soon(self._flush)
        elif self._held == launcher.GROUP:
            self._flush()

    def _flush(self) -> None:
        self._held = 0
        if self._unsent and not self._write():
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
                job.resume()
            self._clear_soon()
        self._unread += data
        for verb, key, *details in launcher.unpack(self._unread):
            if verb == "started":
                self.jobs[key].started(*details)
            elif verb == "exited":
                self._exited(self.jobs[key], *details)
            elif key in self.jobs:
                self.jobs[key].count(Reaped(*details[0]), uid=details[1])

    def _exited(self, job: Job, status: int, used: Any, failure: Any, strays: bool) -> None:
        code = os.waitstatus_to_exitcode(status)
        job.resume()
        job.count(Reaped(*used))
        job.exit = Exit(
            code=code if code >= 0 else None,
            signal=-code if code < 0 else None,
            failure=StartFailure(*failure) if failure else None,
        )
        if strays:
            self._clear_soon()
        else:
            self._conclude(job, job.exit)

    def _conclude(self, job: Job, exit: Exit) -> None:
        del self.jobs[job.key]
        job.members = {}
        job.conclude(exit)
        self._past_cpu += exit.cpu_seconds

    def _clear_soon(self) -> None:
        if not self._clearing:
            self._clearing = self._loop.create_task(self._clear())

    async def _clear(self) -> None:
        """Kill what ended jobs have left running, and tell of each job once it is empty."""
        pause, seen_empty = 0.002, set[int]()
        while ended := [job for job in self.jobs.values() if job.exit]:
            families = self.census()
            for job in ended:
                if job.kill_rest(families[job]):
                    seen_empty.discard(job.key)
                elif job.key not in seen_empty:
                    seen_empty.add(job.key)  # one reading can miss a process that forks and exits
                elif job.exit:
                    self._conclude(job, job.exit)
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.1)
        self._clearing = None

    def census(self) -> defaultdict[Job, list[Process]]:
        return census.take(list(self.jobs.values()), self._launcher.pid if self._launcher else None)

    def measure(self) -> dict[Container, Sample]:
        return {job: job.sample(family) for job, family in self.census().items()}

    def running_pids(self) -> list[int]:
        families = self.census().items() if self.jobs else ()
        return [process.pid for job, family in families for process in job.workers(family)]

    def cpu_seconds(self) -> float:
        """Of all jobs so far."""
        return self._past_cpu + sum(job.tally.cpu_seconds() for job in self.jobs.values())
