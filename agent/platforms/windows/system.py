"""Windows, as the agent sees it."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from agent.platforms.base import (
    Allowance,
    Container,
    Diagnosis,
    Isolation,
    Launch,
    Platform,
    Sample,
    Senses,
    Sink,
)
from agent.platforms.windows import (
    api,
    commands,
    host,
    paths,
    places,
    presence,
    processes,
    programs,
    removal,
    security,
)
from agent.platforms.windows.accounts import Accounts
from agent.platforms.windows.controls import CONTROLS
from agent.platforms.windows.job_objects import (
    BELOW_NORMAL_PRIORITY_CLASS,
    IDLE_PRIORITY_CLASS,
    Share,
)
from agent.platforms.windows.jobs import Job, Jobs
from agent.threads import in_thread
from roost.classad import Value

assert sys.platform == "win32"

GENERIC_WRITE, OPEN_ALWAYS, ERROR_SHARING_VIOLATION = 0x40000000, 4, 32
THE_AGENT = ""  # the owner of its own errands
SPARE_MEMORY = 0.02
RETRY_SWITCH_SECONDS = 120
# SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX and SEM_NOOPENFILEERRORBOX, which jobs inherit.
NO_ERROR_DIALOGS = 0x8003
_CMD = str(places.SYSTEM / "cmd.exe")
_NVIDIA = Path(os.environ.get("PROGRAMFILES", r"C:\Program Files"), "NVIDIA Corporation")


class Windows(Platform):
    job_path = host.search_path()
    scratch_folder = places.JOBS if security.is_administrator() else places.USERS_JOBS
    trivial_command = [_CMD, "/d", "/c", "exit", "0"]
    ticking_command = [sys.executable, "-I", "-S", "-u", "-c", "while True: print()"]
    python_names = ("python3.exe", "python.exe")
    powershell_names = ("pwsh.exe", "powershell.exe")
    nvml_paths = (str(places.SYSTEM / "nvml.dll"), str(_NVIDIA / "NVSMI" / "nvml.dll"))

    def __init__(self, agent_id: str, isolation: Isolation) -> None:
        self.switches_accounts = isolation.switch_accounts
        self.remove_tree = removal.remove_tree
        accounts = Accounts(agent_id, isolation.job_account) if self.switches_accounts else None
        self.jobs = Jobs(accounts)
        self.is_service = security.own_sid() == security.SYSTEM
        self._desktops = presence.Desktops() if self.is_service else None
        self._switch_tried: float | None = None
        self._awake = False
        api.SetErrorMode(NO_ERROR_DIALOGS)
        api.SetConsoleCtrlHandler(None, False)  # jobs would inherit a deafness to Ctrl+C
        os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"  # for shutil.which
        # A job can shut anyone out of its own files and processes. These let the agent clean up.
        for privilege in ("SeBackupPrivilege", "SeRestorePrivilege", "SeDebugPrivilege"):
            security.enable_privilege(privilege)
        security.enable_privilege("SeIncreaseBasePriorityPrivilege")  # to fix jobs' priority
        security.make_own_folder(self.scratch_folder, security.PASSABLE)
        desk = self.scratch_folder / places.DESK.name
        security.make_own_folder(desk, security.DROP_BOX)
        security.make_own_folder(desk / "keep")  # only an empty folder can become a link
        CONTROLS.diagnose = self.diagnose

    @staticmethod
    def describe() -> dict[str, Value]:
        return host.describe()

    @staticmethod
    def lock(path: Path) -> contextlib.AbstractContextManager[object] | None:
        place = paths.extended(str(path.absolute()))
        try:
            unshared: api.Handle = api.CreateFileW(
                place, GENERIC_WRITE, 0, None, OPEN_ALWAYS, 0, None
            )
        except OSError as error:
            if error.winerror == ERROR_SHARING_VIOLATION:
                return None
            raise
        return unshared

    @staticmethod
    def make_own_folder(path: Path, *, passable: bool = False) -> None:
        security.make_own_folder(path, security.PASSABLE if passable else "")

    def take_back(self, folder: str) -> None:
        security.set_access(folder)

    def on_stop_request(self, callback: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()

        def on_loop(*_: object) -> None:
            with contextlib.suppress(RuntimeError):  # it has stopped already
                loop.call_soon_threadsafe(callback)

        CONTROLS.on_stop(on_loop)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGBREAK):
                signal.signal(number, on_loop)

    def containment(self) -> str:
        return "job object"

    def container(self, sandbox: str, memory_limit_mb: int | None) -> Job:
        return self.container_for(THE_AGENT, sandbox, memory_limit_mb)

    def container_for(self, owner: str, sandbox: str, memory_limit_mb: int | None) -> Job:
        try:
            return Job(self.jobs, owner, sandbox, memory_limit_mb)
        except OSError as error:
            self.jobs.account_fault = error.strerror
            raise

    def obstacle(self) -> str | None:
        if not (accounts := self.jobs.accounts):
            return None
        now, tried = time.monotonic(), self._switch_tried
        if tried is None or (self.jobs.account_fault and now - tried > RETRY_SWITCH_SECONDS):
            self._switch_tried, self.jobs.account_fault = now, self._try_switching()
        if not (fault := self.jobs.account_fault):
            return None
        if not self.is_service:
            advice = "Only the service can do that, so install it"
        elif accounts.managed:
            advice = f"Check that this machine may use JOB_ACCOUNT, {accounts.managed}"
        else:
            advice = "Let the service make local accounts and log them on as batch jobs"
        return (
            f"It cannot run a job under a low-rights account: {fault}. {advice}, or put "
            "SWITCH_ACCOUNTS = false in its local file to give jobs all of the agent's rights."
        )

    def _try_switching(self) -> str | None:
        try:
            job = self.container(str(places.SYSTEM), None)
        except OSError as error:
            return error.strerror
        with contextlib.closing(job):
            launch = Launch(self.trivial_command, {}, str(places.SYSTEM), Sink(os.devnull), None)
            exit = job.run(launch)
        if exit.failure:
            return exit.failure.detail.rstrip(".")
        return f"cmd.exe exited with {exit.code}. {exit.remark}".rstrip(". ") if exit.code else None

    def remarks(self) -> list[str]:
        if not (self.switches_accounts or self.is_service):
            return []  # jobs run in the person's own session, and have the same letters
        return [
            f"{letter} is a mapped drive letter, which jobs do not see. They must use {share}."
            for letter, share in host.mapped_drives()
        ]

    def diagnose(self) -> list[Diagnosis]:
        from agent.platforms.windows import checks, trials

        with contextlib.closing(trials.Bench(self)) as bench:
            return checks.run(bench)

    @staticmethod
    def diagnose_service(state: Path) -> list[Diagnosis] | None:
        from agent.platforms.windows import service_control

        return service_control.diagnose() if state == places.STATE.resolve() else None

    async def _try_reading(self, path: str) -> bool:
        def read(token: api.Handle | None) -> None:
            with security.acting_as(token):
                place = paths.extended(os.path.abspath(path))
                (os.scandir(place) if os.path.isdir(place) else open(place, "rb")).close()  # noqa: SIM115

        try:
            with contextlib.closing(self.container("", None)) as job:
                await in_thread(read, job.token)
        except (OSError, ValueError):
            return False
        return True

    def restrain(self, allowance: Allowance) -> None:
        priority = IDLE_PRIORITY_CLASS if allowance.low_priority else BELOW_NORMAL_PRIORITY_CLASS
        # Once jobs were confined, only a full mask frees those that run.
        confined = allowance.cores is not None or self.jobs.share.affinity
        self.jobs.share = Share(priority, host.affinity(allowance.cores) if confined else 0)
        for job in self.jobs.running:
            job.restrain()

    def sense(self) -> Senses:
        anywhere, console = self._desktops.idle() if self._desktops else presence.in_own_session()
        on_battery, percent = host.power()
        job_seconds = self.jobs.cpu_of_ended + sum(
            job.cpu_seconds for job in list(self.jobs.running)
        )
        return Senses(
            host.busy_seconds(), job_seconds, None, anywhere, console, on_battery, percent
        )

    def stay_awake(self, working: bool) -> None:
        awake = working and not host.power()[0]
        if awake != self._awake:
            self._awake = awake
            host.keep_awake(awake)

    def measure(self) -> dict[Container, Sample]:
        table = processes.table()
        return {job: sample for job in self.jobs.running if (sample := job.sample(table))}

    def short_of_memory(self) -> bool:
        status = host.memory()
        return bool(
            status.ullAvailPhys < status.ullTotalPhys * SPARE_MEMORY
            or status.ullAvailPageFile < status.ullTotalPageFile * SPARE_MEMORY
        )

    def prepare_input(self, path: str, head: bytes, executable: bool) -> bool:
        return programs.prepare_input(path, head)

    def command(
        self, program: str, arguments: list[str], search_path: str, python: str | None
    ) -> list[str]:
        shell = self.powershell() if commands.suffix(program) == ".ps1" else None
        return commands.with_interpreter(program, arguments, python, shell)

    def powershell(self) -> str | None:
        found = (shutil.which(name, path=self.job_path) for name in self.powershell_names)
        return next(filter(None, found), None)

    def explain(self, program: str, errno: int) -> str:
        return f"cannot be started: {os.strerror(errno)}."

    def end_leftovers(self, workspace: Path) -> None:
        """Their Job Objects ended the processes with the agent, so only accounts can be left."""
        if self.jobs.accounts:
            with contextlib.suppress(OSError):
                self.jobs.accounts.remove_all()

    def rest(self) -> None:
        if self.jobs.accounts and not self.jobs.running:
            # Probes go on while the machine rests, and each new account is an audit event.
            self.jobs.accounts.remove_spare(but_one_of=THE_AGENT)

    def close(self) -> None:
        for job in self.jobs.running:
            job.kill()
        self.stay_awake(False)
        if self._desktops:
            self._desktops.close()
        if self.jobs.accounts:
            self.jobs.accounts.remove_spare()
