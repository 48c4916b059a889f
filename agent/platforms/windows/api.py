"""The Windows calls that the agent makes. Each raises OSError, by its own sign of failure."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import c_int, c_size_t, c_uint64
from ctypes import c_void_p as PTR
from ctypes.wintypes import BOOL, BOOLEAN, DWORD, LONG, UINT
from ctypes.wintypes import LPCWSTR as TEXT
from typing import Any, Self

assert sys.platform == "win32"

_FROM_SYSTEM32 = 0x800  # never from the working folder or PATH
_kernel32, _advapi32, _ntdll, _netapi32, _wtsapi32 = (
    ctypes.WinDLL(name, use_last_error=True, winmode=_FROM_SYSTEM32)
    for name in ("kernel32", "advapi32", "ntdll", "netapi32", "wtsapi32")
)
_INVALID_HANDLE = PTR(-1).value
INFINITE = 0xFFFFFFFF
# Windows keeps the texts of these in a library that FormatError does not read.
_NETWORK_ERRORS = {
    2221: "The account does not exist",
    2224: "The account exists already",
    2226: "Only the primary domain controller may do this",
    2245: "The password does not meet the password policy",
}


class Handle:
    def __init__(self, value: int) -> None:
        self.value, self._as_parameter_ = value, PTR(value)

    def close(self) -> None:
        if self.value:
            CloseHandle(self.value)
            self.value, self._as_parameter_ = 0, PTR()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _error(code: int, function: Any) -> OSError:
    text = _NETWORK_ERRORS.get(code) or ctypes.FormatError(code).strip().rstrip(".")
    return ctypes.WinError(code, f"{text} (error {code} from {function.__name__})")


def _nonzero(result: int | None, function: Any, arguments: object) -> int:
    if not result:
        raise _error(ctypes.get_last_error(), function)
    return result


def _handle(result: int | None, function: Any, arguments: object) -> Handle:
    return Handle(_nonzero(None if result == _INVALID_HANDLE else result, function, arguments))


def _error_code(result: int, function: Any, arguments: object) -> int:
    if result:
        raise _error(result, function)
    return result


def _status(result: int, function: Any, arguments: object) -> int:
    return _error_code(RtlNtStatusToDosError(result) if result < 0 else 0, function, arguments)


def _convention(result: Any, check: Any = None) -> Callable[..., Callable[..., Any]]:
    def declare(function: Any, *arguments: Any) -> Any:
        function.restype, function.argtypes = result, arguments
        if check:
            function.errcheck = check
        return function

    return declare


_bool, _count = _convention(BOOL, _nonzero), _convention(DWORD, _nonzero)
_opens, _pointer = _convention(PTR, _handle), _convention(PTR, _nonzero)
_code, _nt = _convention(DWORD, _error_code), _convention(LONG, _status)
_plain = _convention(DWORD)  # cannot fail, or the caller looks at the result

CloseHandle = _plain(_kernel32.CloseHandle, PTR)
LocalFree = _convention(PTR)(_kernel32.LocalFree, PTR)
WaitForSingleObject = _plain(_kernel32.WaitForSingleObject, PTR, DWORD)
CreateEventW = _opens(_kernel32.CreateEventW, PTR, BOOL, BOOL, TEXT)
RtlNtStatusToDosError = _plain(_ntdll.RtlNtStatusToDosError, LONG)

# Processes
_START = (TEXT, PTR, PTR, PTR, BOOL, DWORD, PTR, TEXT, PTR, PTR)
CreateProcessW = _bool(_kernel32.CreateProcessW, *_START)
CreateProcessAsUserW = _bool(_advapi32.CreateProcessAsUserW, PTR, *_START)
InitializeProcThreadAttributeList = _bool(
    _kernel32.InitializeProcThreadAttributeList, PTR, DWORD, DWORD, PTR
)
UpdateProcThreadAttribute = _bool(
    _kernel32.UpdateProcThreadAttribute, PTR, DWORD, c_size_t, PTR, c_size_t, PTR, PTR
)
DeleteProcThreadAttributeList = _convention(None)(_kernel32.DeleteProcThreadAttributeList, PTR)
ResumeThread = _plain(_kernel32.ResumeThread, PTR)
GetCurrentProcess = _convention(PTR)(_kernel32.GetCurrentProcess)
OpenProcess = _opens(_kernel32.OpenProcess, DWORD, BOOL, DWORD)
TerminateProcess = _bool(_kernel32.TerminateProcess, PTR, UINT)
GetExitCodeProcess = _bool(_kernel32.GetExitCodeProcess, PTR, PTR)
SetPriorityClass = _bool(_kernel32.SetPriorityClass, PTR, DWORD)
GetProcessAffinityMask = _bool(_kernel32.GetProcessAffinityMask, PTR, PTR, PTR)
SetProcessAffinityMask = _bool(_kernel32.SetProcessAffinityMask, PTR, c_size_t)
ProcessIdToSessionId = _bool(_kernel32.ProcessIdToSessionId, DWORD, PTR)
SetConsoleCtrlHandler = _plain(_kernel32.SetConsoleCtrlHandler, PTR, BOOL)
SetErrorMode = _plain(_kernel32.SetErrorMode, UINT)
NtQuerySystemInformation = _convention(LONG)(
    _ntdll.NtQuerySystemInformation, c_int, PTR, DWORD, PTR
)
# Microsoft does not document this pair. Its documented way, thread by thread, misses new threads.
NtSuspendProcess = _nt(_ntdll.NtSuspendProcess, PTR)
NtResumeProcess = _nt(_ntdll.NtResumeProcess, PTR)

# Job Objects
CreateJobObjectW = _opens(_kernel32.CreateJobObjectW, PTR, TEXT)
SetInformationJobObject = _bool(_kernel32.SetInformationJobObject, PTR, c_int, PTR, DWORD)
QueryInformationJobObject = _bool(_kernel32.QueryInformationJobObject, PTR, c_int, PTR, DWORD, PTR)
IsProcessInJob = _bool(_kernel32.IsProcessInJob, PTR, PTR, PTR)
TerminateJobObject = _bool(_kernel32.TerminateJobObject, PTR, UINT)
CreateIoCompletionPort = _opens(_kernel32.CreateIoCompletionPort, PTR, PTR, c_size_t, DWORD)
GetQueuedCompletionStatus = _plain(_kernel32.GetQueuedCompletionStatus, PTR, PTR, PTR, PTR, DWORD)

# Files
CreateFileW = _opens(_kernel32.CreateFileW, TEXT, DWORD, DWORD, PTR, DWORD, DWORD, PTR)
CreateDirectoryW = _bool(_kernel32.CreateDirectoryW, TEXT, PTR)
GetFinalPathNameByHandleW = _count(_kernel32.GetFinalPathNameByHandleW, PTR, PTR, DWORD, DWORD)
GetFileInformationByHandleEx = _bool(_kernel32.GetFileInformationByHandleEx, PTR, c_int, PTR, DWORD)
SetFileInformationByHandle = _bool(_kernel32.SetFileInformationByHandle, PTR, c_int, PTR, DWORD)
GetDriveTypeW = _plain(_kernel32.GetDriveTypeW, TEXT)

# The machine
GlobalMemoryStatusEx = _bool(_kernel32.GlobalMemoryStatusEx, PTR)
GetSystemTimes = _bool(_kernel32.GetSystemTimes, PTR, PTR, PTR)
GetSystemPowerStatus = _bool(_kernel32.GetSystemPowerStatus, PTR)
SetThreadExecutionState = _plain(_kernel32.SetThreadExecutionState, DWORD)
IsProcessorFeaturePresent = _plain(_kernel32.IsProcessorFeaturePresent, DWORD)
GetTickCount64 = _convention(c_uint64)(_kernel32.GetTickCount64)

# Rights
OpenProcessToken = _bool(_advapi32.OpenProcessToken, PTR, DWORD, PTR)
GetTokenInformation = _bool(_advapi32.GetTokenInformation, PTR, c_int, PTR, DWORD, PTR)
CheckTokenMembership = _bool(_advapi32.CheckTokenMembership, PTR, PTR, PTR)
LookupPrivilegeValueW = _bool(_advapi32.LookupPrivilegeValueW, TEXT, TEXT, PTR)
AdjustTokenPrivileges = _bool(_advapi32.AdjustTokenPrivileges, PTR, BOOL, PTR, DWORD, PTR, PTR)
CreateRestrictedToken = _bool(
    _advapi32.CreateRestrictedToken, PTR, DWORD, DWORD, PTR, DWORD, PTR, DWORD, PTR, PTR
)
ImpersonateLoggedOnUser = _bool(_advapi32.ImpersonateLoggedOnUser, PTR)
RevertToSelf = _plain(_advapi32.RevertToSelf)
ConvertSidToStringSidW = _bool(_advapi32.ConvertSidToStringSidW, PTR, PTR)
ConvertStringSidToSidW = _bool(_advapi32.ConvertStringSidToSidW, TEXT, PTR)
ConvertStringSecurityDescriptorToSecurityDescriptorW = _bool(
    _advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW, TEXT, DWORD, PTR, PTR
)
GetSecurityDescriptorDacl = _bool(_advapi32.GetSecurityDescriptorDacl, PTR, PTR, PTR, PTR)
_SECURITY = (TEXT, c_int, DWORD, PTR, PTR, PTR, PTR)
GetNamedSecurityInfoW = _code(_advapi32.GetNamedSecurityInfoW, *_SECURITY, PTR)
SetNamedSecurityInfoW = _code(_advapi32.SetNamedSecurityInfoW, *_SECURITY)

# Accounts
NetUserAdd = _code(_netapi32.NetUserAdd, TEXT, DWORD, PTR, PTR)
NetUserDel = _code(_netapi32.NetUserDel, TEXT, TEXT)
NetUserEnum = _code(_netapi32.NetUserEnum, TEXT, DWORD, DWORD, PTR, DWORD, PTR, PTR, PTR)
NetApiBufferFree = _plain(_netapi32.NetApiBufferFree, PTR)
LookupAccountNameW = _bool(_advapi32.LookupAccountNameW, TEXT, TEXT, PTR, PTR, PTR, PTR, PTR)
LogonUserW = _bool(_advapi32.LogonUserW, TEXT, TEXT, TEXT, DWORD, DWORD, PTR)
LsaOpenPolicy = _nt(_advapi32.LsaOpenPolicy, PTR, PTR, DWORD, PTR)
LsaAddAccountRights = _nt(_advapi32.LsaAddAccountRights, PTR, PTR, PTR, DWORD)
LsaRemoveAccountRights = _nt(_advapi32.LsaRemoveAccountRights, PTR, PTR, BOOLEAN, PTR, DWORD)
LsaClose = _plain(_advapi32.LsaClose, PTR)

# Sessions
WTSEnumerateSessionsW = _bool(_wtsapi32.WTSEnumerateSessionsW, PTR, DWORD, DWORD, PTR, PTR)
WTSEnumerateProcessesW = _bool(_wtsapi32.WTSEnumerateProcessesW, PTR, DWORD, DWORD, PTR, PTR)
WTSQueryUserToken = _bool(_wtsapi32.WTSQueryUserToken, DWORD, PTR)
WTSFreeMemory = _convention(None)(_wtsapi32.WTSFreeMemory, PTR)
WTSGetActiveConsoleSessionId = _plain(_kernel32.WTSGetActiveConsoleSessionId)

# Services
StartServiceCtrlDispatcherW = _bool(_advapi32.StartServiceCtrlDispatcherW, PTR)
RegisterServiceCtrlHandlerExW = _pointer(_advapi32.RegisterServiceCtrlHandlerExW, TEXT, PTR, PTR)
SetServiceStatus = _bool(_advapi32.SetServiceStatus, PTR, PTR)
OpenSCManagerW = _pointer(_advapi32.OpenSCManagerW, TEXT, TEXT, DWORD)
OpenServiceW = _pointer(_advapi32.OpenServiceW, PTR, TEXT, DWORD)
ControlService = _bool(_advapi32.ControlService, PTR, DWORD, PTR)
QueryServiceConfig2W = _bool(_advapi32.QueryServiceConfig2W, PTR, DWORD, PTR, DWORD, PTR)
CloseServiceHandle = _plain(_advapi32.CloseServiceHandle, PTR)


def new_handle(function: Callable[..., Any], *arguments: Any) -> Handle:
    """For a call that hands out a handle through its last parameter."""
    value = PTR()
    function(*arguments, ctypes.byref(value))
    return Handle(value.value or 0)


def wait(handle: Handle, seconds: float | None) -> bool:
    """Whether a process has ended, or an event was set, within that time."""
    return not WaitForSingleObject(handle, INFINITE if seconds is None else int(seconds * 1000))
