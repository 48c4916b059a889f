"""One attempt on Windows: an account, and a Job Object for each program that it runs."""

import asyncio
import contextlib
import logging
import msvcrt
import os
import sys
import threading
import time
from collections.abc import Callable
from io import BufferedReader

from agent.files import is_link
from agent.platforms.base import Container, Exit, Launch, Sample
from agent.platforms.windows import api, paths, processes, programs, removal, security, starting
from agent.platforms.windows.accounts import Accounts, Logon
from agent.platforms.windows.job_objects import (
    BELOW_NORMAL_PRIORITY_CLASS,
    KILLED,
    JobObject,
    Share,
)

assert sys.platform == "win32"

log = logging.getLogger(__name__)
CTRL_C_EVENT, CTRL_BREAK_EVENT = 0, 1
SIGKILL = 9
HELPER_SECONDS = 5
HELPERS_SHARE = Share(BELOW_NORMAL_PRIORITY_CLASS)
MAX_HELPER_PIDS = 500  # they must fit on a command line


class Jobs:
    """What the attempts of one agent have in common."""

    def __init__(self, accounts: Accounts | None) -> None:
        self.accounts = accounts
        self.share = Share()
        self.running: set[Job] = set()
        self.cpu_of_ended = 0.0
        self.account_fault: str | None = None


class Job(Container):
    """A thread waits for each program. The lock guards what it shares with the event loop."""

    def __init__(self, jobs: Jobs, owner: str, sandbox: str, memory_limit_mb: int | None) -> None:
        self._jobs, self._sandbox, self._memory_limit_mb = jobs, sandbox, memory_limit_mb
        self._lock = threading.Lock()
        self._object: JobObject | None = None
        self._killed = self._suspended = self._in_grace = False
        self.cpu_seconds = 0.0
        self.logon: Logon | None = jobs.accounts.log_on(owner) if jobs.accounts else None
        self.token = self.logon.token if self.logon else None

    def hand_over(self, path: str) -> None:
        if self.logon and path == self._sandbox:  # all that it holds inherits from it
            security.set_access(path, security.sandbox_entries(self.logon.sid))

    def owns(self, file: os.stat_result) -> bool:
        return True  # a stat has no owner here; `open_own` has let Windows decide

    def open_own(self, path: str) -> BufferedReader:
        with security.acting_as(self.token):
            file = open(paths.extended(path), "rb")  # noqa: SIM115
        try:
            removal.check_inside(msvcrt.get_osfhandle(file.fileno()), self._sandbox)
        except OSError:
            file.close()
            raise
        return file

    def start(self, launch: Launch, on_exit: Callable[[Exit], None]) -> None:
        loop = asyncio.get_running_loop()

        def ended(exit: Exit) -> None:
            self._jobs.running.discard(self)
            self._jobs.cpu_of_ended += exit.cpu_seconds
            on_exit(exit)

        def work() -> None:
            exit = Exit(lost=True)
            try:
                exit = self.run(launch)
            finally:
                with contextlib.suppress(RuntimeError):  # the agent is on its way out
                    loop.call_soon_threadsafe(ended, exit)

        self._killed = self._suspended = self._in_grace = False
        self.cpu_seconds = 0.0
        self._jobs.running.add(self)
        threading.Thread(target=work, daemon=True).start()

    def run(self, launch: Launch) -> Exit:
        """Blocks until the program and all that it started are gone."""
        try:
            with starting.step("container"):
                job = JobObject(self._memory_limit_mb, self._jobs.share)
            try:
                process = starting.start(launch, self._sandbox, job.handle, self.logon)
                with process.handle:
                    return self._see_through(job, process)
            finally:
                with self._lock:
                    self._object = None
                    job.close()
        except starting.CannotStart as refusal:
            if refusal.failure.step == "account":
                self._jobs.account_fault = refusal.failure.detail.rstrip(".")
            return Exit(failure=refusal.failure)

    def _see_through(self, job: JobObject, process: processes.Process) -> Exit:
        with self._lock:
            self._object = job
            job.restrain(self._jobs.share)
            if self._killed:
                job.kill()
            elif self._suspended:
                job.suspend()
            process.run()
        api.wait(process.handle, None)
        self._end_the_rest(job)
        code = process.exit_code()
        killed = self._killed and code == KILLED
        with self._lock:
            return Exit(
                code=None if killed else code,
                signal=SIGKILL if killed else None,
                cpu_seconds=job.cpu_seconds(),
                peak_memory_kb=job.peak_memory_kb(),
                out_of_memory=job.hit_memory_limit(),
                remark=programs.meaning(code),
            )

    def _end_the_rest(self, job: JobObject) -> None:
        pause = 0.002
        while job.pids():
            with self._lock:
                # Those that were asked to leave keep their grace when a batch file leaves first.
                if not self._in_grace:
                    job.kill()
            time.sleep(pause)
            pause = min(pause * 1.5, 0.1)
        if self.logon and self.logon.account:
            for _ in range(50):
                if not processes.end_all_of(self.logon.sid):
                    break
                time.sleep(0.02)
        if is_link(self._sandbox):  # a job can turn its own emptied folder into a junction
            os.rmdir(self._sandbox)
            os.mkdir(self._sandbox)

    def is_starting(self) -> bool:
        return self in self._jobs.running and self._object is None

    def interrupt(self, signal_name: str) -> None:
        with self._lock:
            job, self._suspended = self._object, False
            if job and signal_name != "SIGKILL":
                job.resume()
                self._in_grace = True
                event = CTRL_C_EVENT if signal_name == "SIGINT" else CTRL_BREAK_EVENT
                self._ask_to_leave(event, job.pids()[:MAX_HELPER_PIDS])
                return
        self.kill()

    def _ask_to_leave(self, event: int, pids: list[int]) -> None:
        """Only a process on the job's own console and desktop can, so a helper goes there."""
        with contextlib.ExitStack() as stack:
            try:
                own = stack.enter_context(contextlib.closing(JobObject(None, HELPERS_SHARE)))
                arguments = ["interrupt", str(event), *map(str, pids)]
                starting.start_helper(arguments, own.handle, self.token).handle.close()
            except OSError as error:
                log.warning("A job could not be asked to leave: %s.", error.strerror)
                return
            timer = threading.Timer(HELPER_SECONDS, stack.pop_all().close)
        timer.daemon = True
        timer.start()

    def kill(self) -> None:
        with self._lock:
            self._killed, self._in_grace, self._suspended = True, False, False
            if self._object:
                self._object.kill()

    def suspend(self) -> None:
        with self._lock:
            self._suspended = True
            if self._object:
                self._object.suspend()

    def resume(self) -> None:
        with self._lock:
            self._suspended = False
            if self._object:
                self._object.resume()

    def restrain(self) -> None:
        with self._lock:
            if self._object:
                self._object.restrain(self._jobs.share)

    def sample(self, table: dict[int, processes.Use]) -> Sample | None:
        with self._lock:
            if not (job := self._object):
                return None
            memory_kb, limit_mb = job.measure(table), self._memory_limit_mb
            self.cpu_seconds = job.cpu_seconds()
            over = job.hit_memory_limit() or bool(limit_mb and memory_kb > limit_mb * 1024)
            return Sample(memory_kb, self.cpu_seconds, over)

    def close(self) -> None:
        if self.logon and self._jobs.accounts:
            self._jobs.accounts.log_off(self.logon)
            self.logon = None  # the closed token stays, so that nothing can run as the agent
