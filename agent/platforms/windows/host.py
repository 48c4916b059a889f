"""What a Windows machine is and has."""

import contextlib
import ntpath
import os
import re
import sys
import winreg
from ctypes import byref, c_size_t, c_uint64, sizeof

from agent.platforms.windows import api, places
from agent.platforms.windows.processes import TICKS_PER_SECOND
from agent.platforms.windows.structures import MEMORYSTATUSEX, SYSTEM_POWER_STATUS
from roost.classad import Value

assert sys.platform == "win32"

ARCHITECTURES = {"AMD64": "X86_64", "ARM64": "aarch64", "x86": "INTEL"}
CPU_FEATURES = {"ssse3": 36, "sse4_1": 37, "sse4_2": 38, "avx": 39, "avx2": 40, "avx512f": 41}
FIRST_BUILD_OF_11 = 22000
VER_NT_WORKSTATION = 1
DRIVE_NO_ROOT_DIR = 1
UNKNOWN, NO_BATTERY = 255, 128
ES_SYSTEM_REQUIRED, ES_CONTINUOUS = 0x1, 0x80000000
_ENVIRONMENT = r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment"
_VERSION = r"SOFTWARE\Microsoft\Windows NT\CurrentVersion"


def _registry(path: str, name: str, root: int = winreg.HKEY_LOCAL_MACHINE) -> str:
    try:
        with winreg.OpenKey(root, path) as key:
            return str(winreg.QueryValueEx(key, name)[0])
    except OSError:
        return ""


def _subkeys(root: int, path: str) -> list[str]:
    with contextlib.suppress(OSError), winreg.OpenKey(root, path) as key:
        return [winreg.EnumKey(key, index) for index in range(winreg.QueryInfoKey(key)[0])]
    return []


def search_path() -> str:
    """The machine's PATH, without any person's own part."""
    return winreg.ExpandEnvironmentStrings(_registry(_ENVIRONMENT, "Path")) or str(places.SYSTEM)


def describe() -> dict[str, Value]:
    version = sys.getwindowsversion()
    eleven = version.product_type == VER_NT_WORKSTATION and version.build >= FIRST_BUILD_OF_11
    major = 11 if eleven else version.major
    product = _registry(_VERSION, "ProductName") or "Windows"
    architecture = os.environ.get("PROCESSOR_ARCHITECTURE", "AMD64")
    features = [name for name, key in CPU_FEATURES.items() if api.IsProcessorFeaturePresent(key)]
    return {
        "OpSys": "WINDOWS",
        "OpSysName": f"Windows{major}",
        "OpSysShortName": f"Win{major}",
        # Windows 11 still calls itself 10 in the registry.
        "OpSysLongName": product.replace("Windows 10", "Windows 11") if eleven else product,
        "OpSysMajorVer": major,
        "OpSysVer": major * 100 + version.minor,
        "OpSysAndVer": f"WINDOWS{major * 100 + version.minor}",
        "WindowsMajorVersion": version.major,
        "WindowsMinorVersion": version.minor,
        "WindowsBuildNumber": version.build,
        "KernelVersion": f"{version.major}.{version.minor}.{version.build}",
        "Arch": ARCHITECTURES.get(architecture, architecture),
        "DetectedCpus": os.cpu_count() or 1,
        "DetectedMemory": memory().ullTotalPhys // 2**20,
        **{f"has_{name}": True for name in features},
    }


def memory() -> MEMORYSTATUSEX:
    status = MEMORYSTATUSEX(dwLength=sizeof(MEMORYSTATUSEX))
    api.GlobalMemoryStatusEx(byref(status))
    return status


def busy_seconds() -> float:
    idle, kernel, user = c_uint64(), c_uint64(), c_uint64()
    api.GetSystemTimes(byref(idle), byref(kernel), byref(user))
    return (kernel.value + user.value - idle.value) / TICKS_PER_SECOND  # kernel includes idle


def affinity(cores: int | None) -> int:
    """A mask of that many cores. The first ones, which Windows favours, stay with the owner."""
    total, own, system = os.cpu_count() or 1, c_size_t(), c_size_t()
    api.GetProcessAffinityMask(api.GetCurrentProcess(), byref(own), byref(system))
    bits = [1 << bit for bit in range(64) if system.value >> bit & 1]
    # A mask spans one group of at most 64 cores, so each group gives the same part.
    return sum(bits[-max(min(cores or total, total) * len(bits) // total, 1) :])


def power() -> tuple[bool | None, int | None]:
    """Whether it runs on its battery, and how full that is."""
    status = SYSTEM_POWER_STATUS()
    try:
        api.GetSystemPowerStatus(byref(status))
    except OSError:
        return None, None
    has_level = status.BatteryFlag != NO_BATTERY and status.BatteryLifePercent != UNKNOWN
    on_battery = None if status.ACLineStatus == UNKNOWN else status.ACLineStatus == 0
    return on_battery, status.BatteryLifePercent if has_level else None


def keep_awake(awake: bool) -> None:
    """It holds as long as the calling thread lives. The screen still goes dark."""
    api.SetThreadExecutionState(ES_CONTINUOUS | (ES_SYSTEM_REQUIRED if awake else 0))


def can_keep_awake() -> bool:
    before = api.SetThreadExecutionState(ES_CONTINUOUS | ES_SYSTEM_REQUIRED)
    return bool(api.SetThreadExecutionState(before | ES_CONTINUOUS) & ES_SYSTEM_REQUIRED)


def allows_long_paths() -> bool:
    return _registry(r"SYSTEM\CurrentControlSet\Control\FileSystem", "LongPathsEnabled") == "1"


def lacks_drive(path: str) -> bool:
    drive = ntpath.splitdrive(path)[0]
    return drive.endswith(":") and api.GetDriveTypeW(f"{drive}\\") == DRIVE_NO_ROOT_DIR


def mapped_drives() -> list[tuple[str, str]]:
    """The letters and shares of the people who are signed in."""
    users = winreg.HKEY_USERS
    found = {
        (f"{letter.upper()}:", _registry(rf"{sid}\Network\{letter}", "RemotePath", users))
        for sid in _subkeys(users, "")
        for letter in _subkeys(users, rf"{sid}\Network")
        if re.fullmatch("[A-Za-z]", letter)
    }
    return sorted((letter, share[:260]) for letter, share in found if share)
