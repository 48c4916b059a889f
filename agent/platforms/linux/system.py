"""Linux, as the agent sees it."""

import asyncio
import contextlib
import ctypes
import os
import platform
import signal
import stat
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from agent.errors import AgentError
from agent.platforms.base import Allowance, Container, Isolation, Platform, Sample, Senses
from agent.platforms.linux import cgroups, processes, programs
from agent.platforms.linux.accounts import Accounts, try_lock
from agent.platforms.linux.job import Job
from agent.platforms.linux.processes import Process
from agent.platforms.linux.runtimes import Runtimes
from agent.platforms.linux.senses import Sensors
from agent.platforms.linux.supervisor import Supervisor
from agent.threads import in_thread
from roost.classad import Value

ARCHITECTURES = {"x86_64": "X86_64", "i686": "INTEL"}
DISTRIBUTIONS = {
    "almalinux": "AlmaLinux",
    "amzn": "AmazonLinux",
    "centos": "CentOS",
    "opensuse-leap": "openSUSE",
    "rhel": "RedHat",
    "sles": "SLES",
}
CPU_FLAGS = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")
SPARE_MEMORY = 0.02
# It opens the path, because a share's server may refuse what the modes seem to allow.
TRY_READING = 'if [ -d "$1" ]; then cd "$1" && : <.; else [ -f "$1" ] && : <"$1"; fi'


def _facts(path: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in Path(path).read_text().splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}


def _memory_kb() -> tuple[int, int]:
    facts = _facts("/proc/meminfo")
    return int(facts["MemAvailable"].split()[0]), int(facts["MemTotal"].split()[0])


def _distribution() -> dict[str, Value]:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {"ID": "linux", "PRETTY_NAME": "Linux"}
    name = DISTRIBUTIONS.get(release["ID"], release["ID"].capitalize())
    numbers = [int(part) for part in release.get("VERSION_ID", "").split(".") if part.isdigit()]
    major, minor, *_ = [*numbers, 0, 0]
    return {
        "OpSysName": name,
        "OpSysShortName": name,
        "OpSysLongName": release["PRETTY_NAME"],
        "OpSysMajorVer": major,
        "OpSysVer": major * 100 + minor,
        "OpSysAndVer": f"{name}{major}",
    }


class Linux(Platform):
    job_path = "/usr/local/bin:/usr/bin:/bin"
    scratch_folder = Path("/var/tmp")
    trivial_command = ["/bin/sh", "-c", ":"]
    ticking_command = ["/bin/sh", "-c", "while :; do echo; done"]

    def __init__(self, agent_id: str, isolation: Isolation) -> None:
        self.switches_accounts = isolation.switch_accounts and os.geteuid() == 0
        self._accounts = None
        if self.switches_accounts:
            self._accounts = Accounts(agent_id, isolation.job_uids, isolation.job_groups)
        self._sensors = Sensors(isolation.job_uids)
        self._cgroups = cgroups.find(agent_id) if isolation.use_cgroups else None
        self._supervisor = Supervisor(self._accounts, self._cgroups)
        self._runtimes = Runtimes(isolation.runtimes, agent_id, self._supervisor)

    @staticmethod
    def describe() -> dict[str, Value]:
        host, flags = os.uname(), _facts("/proc/cpuinfo").get("flags", "").split()
        return {
            "OpSys": "LINUX",
            **_distribution(),
            "KernelVersion": host.release,
            "Arch": ARCHITECTURES.get(host.machine, host.machine),
            "DetectedCpus": len(os.sched_getaffinity(0)),
            "DetectedMemory": _memory_kb()[1] // 1024,
            **{f"has_{flag}": True for flag in CPU_FLAGS if flag in flags},
        }

    @staticmethod
    def lock(path: Path) -> contextlib.AbstractContextManager[object] | None:
        return try_lock(path)

    @staticmethod
    def make_own_folder(path: Path, *, passable: bool = False) -> None:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = path.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
            raise AgentError(f"{path} belongs to another account. Remove it, or run as its owner.")
        path.chmod(0o711 if passable else 0o700)

    def take_back(self, folder: str) -> None:
        if self.switches_accounts:
            os.chown(folder, 0, 0)
        os.chmod(folder, 0o700)

    def on_stop_request(self, callback: Callable[[], object]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, callback)

    def containment(self) -> str:
        return self._cgroups.version.kind if self._cgroups else "process tree"

    def attributes(self) -> dict[str, Value]:
        have = self._cgroups.controllers if self._cgroups else set()
        cores = "cpuset" if "cpuset" in have else "quota" if "cpu" in have else "affinity"
        return {
            "JobMemoryLimits": "kernel" if "memory" in have else "checks",
            "JobCoreLimits": cores,
            "JobSuspension": "freezer" if "freezer" in have else "signals",
        }

    def restrain(self, allowance: Allowance) -> None:
        if allowance != self._supervisor.restraint.allowance:
            self._supervisor.restraint.change(allowance, self._supervisor.running_pids())

    def sense(self) -> Senses:
        return self._sensors.sense(self._supervisor.cpu_seconds())

    async def _try_reading(self, path: str) -> bool:
        accounts = self._accounts
        try:
            uid = accounts.take() if accounts else None
        except OSError:
            return False
        try:
            return await in_thread(_reads, path, uid, accounts.groups if accounts else None)
        finally:
            if accounts and uid:
                accounts.give_back(uid)

    def container(self, sandbox: str, memory_limit_mb: int | None) -> Container:
        return Job(self._supervisor, sandbox, memory_limit_mb)

    async def find_runtimes(self) -> dict[str, Value]:
        return await self._runtimes.find()

    def container_for_image(
        self, sandbox: str, memory_limit_mb: int | None, name: str
    ) -> Container:
        start = runtime.job if (runtime := self._runtimes.for_image(name)) else Job
        return start(self._supervisor, sandbox, memory_limit_mb)

    def measure(self) -> dict[Container, Sample]:
        return self._supervisor.measure()

    def short_of_memory(self) -> bool:
        available, total = _memory_kb()
        return available < total * SPARE_MEMORY

    def prepare_input(self, path: str, head: bytes, executable: bool) -> bool:
        return programs.prepare_input(path, head, executable)

    def command(
        self, program: str, arguments: list[str], search_path: str, python: str | None
    ) -> list[str]:
        own_path = "" if search_path == self.job_path else search_path
        return programs.command(program, arguments, own_path, python)

    def explain(self, program: str, errno: int) -> str:
        return programs.explain(program, errno)

    def end_leftovers(self, workspace: Path) -> None:
        groups = self._cgroups.existing() if self._cgroups else []

        for group in groups:
            group.freeze(False)

        def marked(process: Process) -> bool:
            sandbox = processes.sandbox_of(process.pid)
            return sandbox is not None and Path(sandbox).parent == workspace

        _kill_all(lambda process: any(process.pid in each.pids() for each in groups))
        _kill_all(marked)
        for uids in self._accounts.abandoned() if self._accounts else ():
            _kill_all(partial(_runs_as, uids))
        if self._cgroups:
            self._cgroups.clear()

    def rest(self) -> None:
        if self._supervisor.launching and not self._supervisor.jobs:
            self._supervisor.stop_launcher()
            with contextlib.suppress(AttributeError):  # only glibc holds on to freed memory so
                ctypes.CDLL(None).malloc_trim(0)

    def close(self) -> None:
        self._sensors.close()
        self._supervisor.restraint.release()
        self._supervisor.stop_launcher()
        if self._cgroups:
            self._cgroups.close()
        if self._accounts:
            self._accounts.close()


def _reads(path: str, uid: int | None, groups: list[int] | None) -> bool:
    command = ["/bin/sh", "-c", TRY_READING, "sh", path]
    try:
        return not subprocess.call(
            command,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            user=uid,
            group=uid,
            extra_groups=groups,
        )
    except (OSError, ValueError):
        return False


def _runs_as(uids: list[int], process: Process) -> bool:
    return processes.uid_of(process.pid) in uids


def _kill_all(chosen: Callable[[Process], bool]) -> None:
    """Kill these processes and their descendants. One stuck in the kernel is not waited for."""
    for _ in range(100):
        table = processes.Table()
        alive = [each for each in table.families(filter(chosen, table.processes)) if not each.dead]
        if not alive:
            return
        for process in alive:
            processes.send(process, signal.SIGKILL)
        time.sleep(0.02)
