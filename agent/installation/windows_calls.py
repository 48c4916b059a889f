"""The Windows calls that setting up needs: the service manager, and processes."""

import ctypes
import os
import sys
import time
from ctypes import POINTER, byref, sizeof
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPWSTR
from pathlib import Path
from typing import Any, Self

assert sys.platform == "win32"

_advapi = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_advapi.OpenSCManagerW.restype = _advapi.OpenServiceW.restype = HANDLE
_kernel.OpenProcess.restype = HANDLE

SC_MANAGER_CONNECT, SERVICE_ALL_ACCESS = 0x1, 0xF01FF
SERVICE_NO_CHANGE, SERVICE_AUTO_START = DWORD(0xFFFFFFFF), 2
SERVICE_CONFIG_FAILURE_ACTIONS, SERVICE_CONFIG_FAILURE_ACTIONS_FLAG, SC_ACTION_RESTART = 2, 4, 1
SERVICE_CONTROL_STOP, SERVICE_STOPPED = 1, 1
PROCESS_TERMINATE, PROCESS_QUERY_LIMITED_INFORMATION, SYNCHRONIZE = 0x1, 0x1000, 0x100000

_RESTART_AFTER_SECONDS = (5, 60, 600)  # the last one repeats
_FORGET_FAILURES_AFTER_SECONDS = 3600
_STOP_SECONDS = 660


class _Action(ctypes.Structure):
    _fields_ = [("type", ctypes.c_int), ("delay_ms", DWORD)]


class _FailureActions(ctypes.Structure):
    _fields_ = [
        ("reset_seconds", DWORD),
        ("reboot_message", LPWSTR),
        ("command", LPWSTR),
        ("count", DWORD),
        ("actions", POINTER(_Action)),
    ]


def _checked(result: Any) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class Service:
    def __init__(self, name: str) -> None:
        manager = HANDLE(_checked(_advapi.OpenSCManagerW(None, None, SC_MANAGER_CONNECT)))
        try:
            self._handle = HANDLE(_checked(_advapi.OpenServiceW(manager, name, SERVICE_ALL_ACCESS)))
        finally:
            _advapi.CloseServiceHandle(manager)
        self._status = (DWORD * 7)()  # SERVICE_STATUS, whose second member is the state

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        _advapi.CloseServiceHandle(self._handle)

    def start_at_boot_and_after_failures(self) -> None:
        changes = (SERVICE_NO_CHANGE, SERVICE_AUTO_START, SERVICE_NO_CHANGE, *[None] * 7)
        _checked(_advapi.ChangeServiceConfigW(self._handle, *changes))
        actions = (_Action * len(_RESTART_AFTER_SECONDS))(
            *[(SC_ACTION_RESTART, seconds * 1000) for seconds in _RESTART_AFTER_SECONDS]
        )
        plan = _FailureActions(_FORGET_FAILURES_AFTER_SECONDS, None, None, len(actions), actions)
        change = _advapi.ChangeServiceConfig2W
        _checked(change(self._handle, SERVICE_CONFIG_FAILURE_ACTIONS, byref(plan)))
        # Also after an exit with an error code. Wine does not know this one, so it may fail.
        change(self._handle, SERVICE_CONFIG_FAILURE_ACTIONS_FLAG, byref(BOOL(True)))

    def is_stopped(self) -> bool:
        _checked(_advapi.QueryServiceStatus(self._handle, self._status))
        return bool(self._status[1] == SERVICE_STOPPED)

    def restart(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while not self.is_stopped() and time.monotonic() < deadline:
            # Refused while the service is starting or stopping, so it is asked again.
            _advapi.ControlService(self._handle, SERVICE_CONTROL_STOP, self._status)
            time.sleep(0.5)
        _checked(_advapi.StartServiceW(self._handle, 0, None))


def end_processes_below(folder: Path, patience: float) -> None:
    """Waits for the other processes whose program is in the folder, and then kills them."""
    deadline = time.monotonic() + patience
    pids, size = (DWORD * 65536)(), DWORD()
    _checked(_kernel.K32EnumProcesses(pids, sizeof(pids), byref(size)))
    rights = PROCESS_TERMINATE | PROCESS_QUERY_LIMITED_INFORMATION | SYNCHRONIZE
    for pid in set(pids[: size.value // sizeof(DWORD)]) - {os.getpid()}:
        if process := HANDLE(_kernel.OpenProcess(rights, False, DWORD(pid))):
            if _program(process).is_relative_to(folder):
                left_ms = max(0, int((deadline - time.monotonic()) * 1000))
                if _kernel.WaitForSingleObject(process, left_ms):
                    _kernel.TerminateProcess(process, 1)
                    _kernel.WaitForSingleObject(process, 5000)
            _kernel.CloseHandle(process)


def _program(process: HANDLE) -> Path:
    """Empty for a process that has ended, or that has no file."""
    name = ctypes.create_unicode_buffer(32768)
    _kernel.QueryFullProcessImageNameW(process, 0, name, byref(DWORD(len(name))))
    return Path(name.value)
