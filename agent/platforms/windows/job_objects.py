"""A Job Object: processes that cannot leave it, with its limits and its accounts."""

import contextlib
import sys
from collections.abc import Iterator
from ctypes import Structure, byref, c_size_t, c_void_p, sizeof
from ctypes.wintypes import BOOL, DWORD
from typing import NamedTuple, TypeVar

from agent.platforms.windows import api
from agent.platforms.windows.processes import TICKS_PER_SECOND, Use
from agent.platforms.windows.structures import (
    JOBOBJECT_ASSOCIATE_COMPLETION_PORT,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
    JOBOBJECT_BASIC_PROCESS_ID_LIST,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
)

assert sys.platform == "win32"

ACCOUNTING, PROCESS_ID_LIST, COMPLETION_PORT, EXTENDED_LIMITS = 1, 3, 7, 9
JOB_OBJECT_LIMIT_ACTIVE_PROCESS, JOB_OBJECT_LIMIT_AFFINITY = 0x8, 0x10
JOB_OBJECT_LIMIT_PRIORITY_CLASS, JOB_OBJECT_LIMIT_JOB_MEMORY = 0x20, 0x200
JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE = 0x400, 0x2000
JOB_OBJECT_LIMIT_SUBSET_AFFINITY = 0x4000
_WITHIN_THESE_CORES = JOB_OBJECT_LIMIT_AFFINITY | JOB_OBJECT_LIMIT_SUBSET_AFFINITY
JOB_OBJECT_MSG_JOB_MEMORY_LIMIT = 10
IDLE_PRIORITY_CLASS, BELOW_NORMAL_PRIORITY_CLASS = 0x40, 0x4000
PROCESS_SET_INFORMATION, PROCESS_QUERY_INFORMATION, PROCESS_SUSPEND_RESUME = 0x200, 0x400, 0x800
MAX_PROCESSES = 4000  # they all fit in one JOBOBJECT_BASIC_PROCESS_ID_LIST
KILLED = 137

S = TypeVar("S", bound=Structure)


class Share(NamedTuple):
    """What the machine's owner lets every job have."""

    priority: int = IDLE_PRIORITY_CLASS
    affinity: int = 0  # a mask of cores; 0 for all


class JobObject:
    """Only this process holds it, so its members die when the agent does."""

    def __init__(self, memory_limit_mb: int | None, share: Share) -> None:
        self._memory_limit_mb, self._share = memory_limit_mb, share
        self._suspended: dict[int, api.Handle] = {}
        self._cpu_seen: dict[tuple[int, int], float] = {}
        self._cpu_of_ended = 0.0
        self._hit_limit = False
        with contextlib.ExitStack() as stack:
            self.handle: api.Handle = stack.enter_context(api.CreateJobObjectW(None, None))
            # A thread that has read the port counts as active on it, and a second may read it.
            self._port = stack.enter_context(api.CreateIoCompletionPort(-1, None, 0, 2))
            if memory_limit_mb:
                port = JOBOBJECT_ASSOCIATE_COMPLETION_PORT(None, self._port.value)
                self._set(COMPLETION_PORT, port)
            self.restrain(share)
            stack.pop_all()

    def _set(self, kind: int, value: Structure) -> None:
        api.SetInformationJobObject(self.handle, kind, byref(value), sizeof(value))

    def _query(self, kind: int, value: S) -> S:
        api.QueryInformationJobObject(self.handle, kind, byref(value), sizeof(value), None)
        return value

    def restrain(self, share: Share) -> None:
        self._share = share
        limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION()
        limits.JobMemoryLimit = (self._memory_limit_mb or 0) * 2**20
        basic = limits.BasicLimitInformation
        basic.ActiveProcessLimit, basic.Affinity = MAX_PROCESSES, share.affinity
        basic.LimitFlags = (
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION  # no dialog that nobody can close
            | JOB_OBJECT_LIMIT_ACTIVE_PROCESS
            | (JOB_OBJECT_LIMIT_JOB_MEMORY if self._memory_limit_mb else 0)
            | (_WITHIN_THESE_CORES if share.affinity else 0)
        )
        self._set(EXTENDED_LIMITS, limits)
        basic.LimitFlags |= JOB_OBJECT_LIMIT_PRIORITY_CLASS
        basic.PriorityClass = share.priority
        with contextlib.suppress(OSError):  # this limit takes a privilege that users lack
            self._set(EXTENDED_LIMITS, limits)
        for _, process in self._members(PROCESS_SET_INFORMATION):
            with process:
                self.impose_share(process)

    def impose_share(self, process: api.Handle) -> None:
        """For where the Job Object does not. A process's children inherit both."""
        with contextlib.suppress(OSError):
            api.SetPriorityClass(process, self._share.priority)
            if self._share.affinity:
                api.SetProcessAffinityMask(process, self._share.affinity)

    def pids(self) -> list[int]:
        found = self._query(PROCESS_ID_LIST, JOBOBJECT_BASIC_PROCESS_ID_LIST())
        return list(found.ProcessIdList[: found.NumberOfProcessIdsInList])

    def _members(self, access: int) -> Iterator[tuple[int, api.Handle]]:
        for pid in self.pids():
            inside = BOOL()
            try:
                process = api.OpenProcess(access | PROCESS_QUERY_INFORMATION, False, pid)
            except OSError:
                continue
            api.IsProcessInJob(process, self.handle, byref(inside))  # the id may be another's now
            if inside:
                yield pid, process
            else:
                process.close()

    def suspend(self) -> None:
        """One that still runs can start another, so this goes on until it finds no new one."""
        before = -1
        while before < len(self._suspended):
            before = len(self._suspended)
            for pid, process in self._members(PROCESS_SUSPEND_RESUME):
                if self._suspended.setdefault(pid, process) is not process:
                    process.close()
                    continue
                with contextlib.suppress(OSError):  # it is exiting
                    api.NtSuspendProcess(process)

    def resume(self) -> None:
        while self._suspended:
            with self._suspended.popitem()[1] as process, contextlib.suppress(OSError):
                api.NtResumeProcess(process)

    def kill(self) -> None:
        api.TerminateJobObject(self.handle, KILLED)
        self.resume()

    def hit_memory_limit(self) -> bool:
        """Windows refuses the allocation, and leaves it to us to stop the job."""
        message = DWORD()
        rest = byref(c_size_t()), byref(c_void_p()), 0
        while api.GetQueuedCompletionStatus(self._port, byref(message), *rest):
            self._hit_limit |= message.value == JOB_OBJECT_MSG_JOB_MEMORY_LIMIT
        return self._hit_limit

    def measure(self, table: dict[int, Use]) -> int:
        """The memory that it holds now, in KB. It also notes each process's CPU time."""
        members = {pid: table[pid] for pid in self.pids() if pid in table}
        alive = {(pid, use.born): use.cpu_seconds for pid, use in members.items()}
        self._cpu_of_ended += sum(cpu for key, cpu in self._cpu_seen.items() if key not in alive)
        self._cpu_seen = alive
        return sum(use.memory_kb for use in members.values())

    def accounted_cpu_seconds(self) -> float:
        found = self._query(ACCOUNTING, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION())
        return float(found.TotalUserTime + found.TotalKernelTime) / TICKS_PER_SECOND

    def cpu_seconds(self) -> float:
        """Where the system keeps no accounts, as under Wine, it is what `measure` has seen."""
        return self.accounted_cpu_seconds() or self._cpu_of_ended + sum(self._cpu_seen.values())

    def peak_memory_kb(self) -> int:
        found = self._query(EXTENDED_LIMITS, JOBOBJECT_EXTENDED_LIMIT_INFORMATION())
        return int(found.PeakJobMemoryUsed) // 1024

    def close(self) -> None:
        self.handle.close()
        self._port.close()
        self.resume()
