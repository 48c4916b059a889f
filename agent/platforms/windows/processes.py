"""Starting processes, and what the system knows about them."""

import contextlib
import ctypes
import sys
from collections.abc import Iterator, Sequence
from ctypes import byref, c_size_t, c_void_p, sizeof
from ctypes.wintypes import DWORD
from typing import NamedTuple

from agent.platforms.windows import api, security
from agent.platforms.windows.commands import Command
from agent.platforms.windows.structures import (
    PROCESS_INFORMATION,
    STARTUPINFOEXW,
    SYSTEM_PROCESS_INFORMATION,
    WTS_PROCESS_INFOW,
)

assert sys.platform == "win32"

CREATE_SUSPENDED, DETACHED_PROCESS, CREATE_UNICODE_ENVIRONMENT = 0x4, 0x8, 0x400
EXTENDED_STARTUPINFO_PRESENT, CREATE_NO_WINDOW = 0x80000, 0x8000000
STARTF_USESHOWWINDOW, STARTF_FORCEOFFFEEDBACK, STARTF_USESTDHANDLES = 0x1, 0x80, 0x100
PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST = 0x20002, 0x2000D
PROCESS_TERMINATE = 0x1
SYSTEM_PROCESS_INFORMATION_CLASS = 5
STATUS_INFO_LENGTH_MISMATCH = 0xC0000004 - 2**32
TICKS_PER_SECOND = 10**7


class Process(NamedTuple):
    handle: api.Handle
    thread: api.Handle
    pid: int

    def run(self) -> None:
        with self.thread:
            api.ResumeThread(self.thread)

    def exit_code(self) -> int:
        """Signed, as cmd.exe and HTCondor show it."""
        code = ctypes.c_int32()
        api.GetExitCodeProcess(self.handle, byref(code))
        return code.value


class Use(NamedTuple):
    born: int
    cpu_seconds: float
    memory_kb: int  # committed and private, which is what a Job Object limits


def start_suspended(
    command: Command,
    variables: str,
    job: api.Handle | None,
    token: api.Handle | None = None,
    streams: Sequence[int] = (),
    desktop: str = "",
) -> Process:
    """It is born inside the Job Object, and inherits no handle but the three `streams`.

    With those it gets a hidden console. Under another account, the empty `desktop` gives it a
    hidden one of its own.
    """
    startup, made = STARTUPINFOEXW(cb=sizeof(STARTUPINFOEXW)), PROCESS_INFORMATION()
    startup.lpDesktop = desktop if token else None
    startup.dwFlags = STARTF_USESHOWWINDOW | STARTF_FORCEOFFFEEDBACK  # wShowWindow is SW_HIDE
    lists = {PROC_THREAD_ATTRIBUTE_JOB_LIST: [job.value]} if job else {}
    if streams:
        startup.dwFlags |= STARTF_USESTDHANDLES
        startup.hStdInput, startup.hStdOutput, startup.hStdError = streams
        lists[PROC_THREAD_ATTRIBUTE_HANDLE_LIST] = list(set(streams))
    console = CREATE_NO_WINDOW if streams else DETACHED_PROCESS
    flags = CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT | console
    with _attribute_list(lists) as startup.lpAttributeList:
        arguments = (
            *(command.application, _writable(command.line), None, None, bool(streams)),
            *(flags | EXTENDED_STARTUPINFO_PRESENT, _writable(variables), command.directory),
            *(byref(startup), byref(made)),
        )
        if token:
            api.CreateProcessAsUserW(token, *arguments)
        else:
            api.CreateProcessW(*arguments)
    return Process(api.Handle(made.hProcess), api.Handle(made.hThread), made.dwProcessId)


def _writable(text: str) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(f"{text}\0".encode("utf-16-le", "surrogatepass"))


@contextlib.contextmanager
def _attribute_list(lists: dict[int, list[int]]) -> Iterator[int]:
    size, room = c_size_t(), max(len(lists), 1)
    with contextlib.suppress(OSError):  # this call only tells the size, and fails by design
        api.InitializeProcThreadAttributeList(None, room, 0, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    api.InitializeProcThreadAttributeList(buffer, room, 0, byref(size))
    arrays = {key: (c_void_p * len(handles))(*handles) for key, handles in lists.items()}
    try:
        for key, array in arrays.items():
            api.UpdateProcThreadAttribute(buffer, 0, key, array, sizeof(array), None, None)
        yield ctypes.addressof(buffer)
    finally:
        api.DeleteProcThreadAttributeList(buffer)


def table() -> dict[int, Use]:
    """Every process of the machine, by id, from one call."""
    size, status = DWORD(2**18), STATUS_INFO_LENGTH_MISMATCH
    while status == STATUS_INFO_LENGTH_MISMATCH:
        buffer = ctypes.create_string_buffer(size.value + 2**16)
        status = api.NtQuerySystemInformation(
            SYSTEM_PROCESS_INFORMATION_CLASS, buffer, len(buffer), byref(size)
        )
    found, offset = {}, 0
    while status >= 0:
        each = SYSTEM_PROCESS_INFORMATION.from_buffer(buffer, offset)
        seconds = (each.UserTime + each.KernelTime) / TICKS_PER_SECOND
        found[each.UniqueProcessId] = Use(each.CreateTime, seconds, each.PagefileUsage // 1024)
        if not each.NextEntryOffset:
            break
        offset += each.NextEntryOffset
    return found


def end_all_of(sid: str) -> int:
    """Kill an account's processes, and count them. A system service may have started some."""
    found, count = ctypes.POINTER(WTS_PROCESS_INFOW)(), DWORD()
    api.WTSEnumerateProcessesW(None, 0, 1, byref(found), byref(count))
    try:
        known = [each for each in found[: count.value] if each.pUserSid]
        pids = [each.ProcessId for each in known if security.sid_text(each.pUserSid) == sid]
    finally:
        api.WTSFreeMemory(found)
    for pid in pids:
        with contextlib.suppress(OSError), api.OpenProcess(PROCESS_TERMINATE, False, pid) as it:
            api.TerminateProcess(it, 1)
    return len(pids)
