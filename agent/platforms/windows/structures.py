"""The structures of the Windows calls in `api`, with the names that Microsoft gives them."""

from ctypes import POINTER, Structure, c_int64, c_size_t, c_ubyte, c_uint64, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE, LONG, LPWSTR, ULONG, USHORT, WORD
from typing import Any


def _all(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class SECURITY_ATTRIBUTES(Structure):
    _fields_ = [("nLength", DWORD), ("lpSecurityDescriptor", c_void_p), ("bInheritHandle", BOOL)]


class TOKEN_PRIVILEGES(Structure):
    """With room for one privilege."""

    _fields_ = _all(DWORD, "PrivilegeCount LowPart HighPart Attributes")


class STARTUPINFOEXW(Structure):
    _fields_ = [
        ("cb", DWORD),
        *_all(LPWSTR, "lpReserved lpDesktop lpTitle"),
        *_all(DWORD, "dwX dwY dwXSize dwYSize dwXCountChars dwYCountChars dwFillAttribute dwFlags"),
        *_all(WORD, "wShowWindow cbReserved2"),
        ("lpReserved2", c_void_p),
        *_all(HANDLE, "hStdInput hStdOutput hStdError"),
        ("lpAttributeList", c_void_p),
    ]


class PROCESS_INFORMATION(Structure):
    _fields_ = [*_all(HANDLE, "hProcess hThread"), *_all(DWORD, "dwProcessId dwThreadId")]


class JOBOBJECT_BASIC_LIMIT_INFORMATION(Structure):
    _fields_ = [
        *_all(c_int64, "PerProcessUserTimeLimit PerJobUserTimeLimit"),
        ("LimitFlags", DWORD),
        *_all(c_size_t, "MinimumWorkingSetSize MaximumWorkingSetSize"),
        ("ActiveProcessLimit", DWORD),
        ("Affinity", c_size_t),
        *_all(DWORD, "PriorityClass SchedulingClass"),
    ]


class JOBOBJECT_EXTENDED_LIMIT_INFORMATION(Structure):
    _fields_ = [
        ("BasicLimitInformation", JOBOBJECT_BASIC_LIMIT_INFORMATION),
        ("IoInfo", c_uint64 * 6),
        *_all(c_size_t, "ProcessMemoryLimit JobMemoryLimit"),
        *_all(c_size_t, "PeakProcessMemoryUsed PeakJobMemoryUsed"),
    ]


class JOBOBJECT_BASIC_ACCOUNTING_INFORMATION(Structure):
    _fields_ = [
        *_all(c_int64, "TotalUserTime TotalKernelTime"),
        *_all(c_int64, "ThisPeriodTotalUserTime ThisPeriodTotalKernelTime"),
        *_all(DWORD, "TotalPageFaultCount TotalProcesses ActiveProcesses TotalTerminatedProcesses"),
    ]


class JOBOBJECT_BASIC_PROCESS_ID_LIST(Structure):
    _fields_ = [
        *_all(DWORD, "NumberOfAssignedProcesses NumberOfProcessIdsInList"),
        ("ProcessIdList", c_size_t * 4096),
    ]


class JOBOBJECT_ASSOCIATE_COMPLETION_PORT(Structure):
    _fields_ = [("CompletionKey", c_void_p), ("CompletionPort", HANDLE)]


class UNICODE_STRING(Structure):
    _fields_ = [*_all(USHORT, "Length MaximumLength"), ("Buffer", LPWSTR)]


class SYSTEM_PROCESS_INFORMATION(Structure):
    """Its leading part. The three times lie in what Microsoft's page calls Reserved1."""

    _fields_ = [
        *_all(ULONG, "NextEntryOffset NumberOfThreads"),
        ("Reserved1", c_ubyte * 24),
        *_all(c_int64, "CreateTime UserTime KernelTime"),
        ("ImageName", UNICODE_STRING),
        ("BasePriority", LONG),
        *_all(c_size_t, "UniqueProcessId Reserved2"),
        *_all(ULONG, "HandleCount SessionId"),
        *_all(c_size_t, "Reserved3 PeakVirtualSize VirtualSize"),
        ("Reserved4", ULONG),
        *_all(c_size_t, "PeakWorkingSetSize WorkingSetSize Reserved5 QuotaPagedPoolUsage"),
        *_all(c_size_t, "Reserved6 QuotaNonPagedPoolUsage PagefileUsage PeakPagefileUsage"),
    ]


class MEMORYSTATUSEX(Structure):
    _fields_ = [
        *_all(DWORD, "dwLength dwMemoryLoad"),
        *_all(c_uint64, "ullTotalPhys ullAvailPhys ullTotalPageFile ullAvailPageFile"),
        *_all(c_uint64, "ullTotalVirtual ullAvailVirtual ullAvailExtendedVirtual"),
    ]


class SYSTEM_POWER_STATUS(Structure):
    _fields_ = [
        *_all(c_ubyte, "ACLineStatus BatteryFlag BatteryLifePercent SystemStatusFlag"),
        *_all(DWORD, "BatteryLifeTime BatteryFullLifeTime"),
    ]


class FILE_BASIC_INFO(Structure):
    _fields_ = [
        *_all(c_int64, "CreationTime LastAccessTime LastWriteTime ChangeTime"),
        ("FileAttributes", DWORD),
    ]


class USER_INFO_1(Structure):
    _fields_ = [
        *_all(LPWSTR, "usri1_name usri1_password"),
        *_all(DWORD, "usri1_password_age usri1_priv"),
        *_all(LPWSTR, "usri1_home_dir usri1_comment"),
        ("usri1_flags", DWORD),
        ("usri1_script_path", LPWSTR),
    ]


class LSA_OBJECT_ATTRIBUTES(Structure):
    _fields_ = [
        ("Length", ULONG),
        *_all(c_void_p, "RootDirectory ObjectName"),
        ("Attributes", ULONG),
        *_all(c_void_p, "SecurityDescriptor SecurityQualityOfService"),
    ]


class WTS_SESSION_INFOW(Structure):
    _fields_ = [("SessionId", DWORD), ("pWinStationName", LPWSTR), ("State", DWORD)]


class WTS_PROCESS_INFOW(Structure):
    _fields_ = [
        *_all(DWORD, "SessionId ProcessId"),
        ("pProcessName", LPWSTR),
        ("pUserSid", c_void_p),
    ]


class SERVICE_STATUS(Structure):
    _fields_ = _all(
        DWORD,
        "dwServiceType dwCurrentState dwControlsAccepted dwWin32ExitCode "
        "dwServiceSpecificExitCode dwCheckPoint dwWaitHint",
    )


class SERVICE_TABLE_ENTRYW(Structure):
    _fields_ = [("lpServiceName", LPWSTR), ("lpServiceProc", c_void_p)]


class SERVICE_FAILURE_ACTIONSW(Structure):
    """Each action is two numbers: its type and its delay."""

    _fields_ = [
        ("dwResetPeriod", DWORD),
        *_all(LPWSTR, "lpRebootMsg lpCommand"),
        ("cActions", DWORD),
        ("lpsaActions", POINTER(DWORD)),
    ]
