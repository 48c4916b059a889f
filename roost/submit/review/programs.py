"""Tells from a program's first bytes and its name where it can run."""

from typing import NamedTuple

from roost.submit import paths

from .platforms import ANYWHERE, ARCHITECTURES, LINUX, ON_LINUX, ON_WINDOWS, WINDOWS, Platforms, on

HEAD_BYTES = 4096

_UTF8_BOM = b"\xef\xbb\xbf"
_ELF_MACHINES = {
    3: ("X86_64", "INTEL"),
    21: ("ppc64le",),
    22: ("s390x",),
    62: ("X86_64",),
    183: ("aarch64",),
    243: ("riscv64",),
}
_PE_MACHINES = {0x8664: ("X86_64",), 0xAA64: ("aarch64",)}
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


class Program(NamedTuple):
    what: str  # completes "... is"
    platforms: Platforms
    needs: str = ""  # a machine attribute


UNKNOWN = Program("not a program that Roost knows", ANYWHERE)
MACOS = Program("a macOS program", frozenset())
_PYTHON = Program("a Python script", ANYWHERE, "HasPython")
_BY_SUFFIX = {
    "py": _PYTHON,
    "bat": Program("a Windows batch file", ON_WINDOWS),
    "cmd": Program("a Windows batch file", ON_WINDOWS),
    "ps1": Program("a PowerShell script", ON_WINDOWS, "HasPowerShell"),
    "exe": Program("a Windows program", ON_WINDOWS),
}


def suffix(path: str) -> str:
    _, dot, ending = paths.last_name(paths.forward(path)).rpartition(".")
    return ending.lower() if dot else ""


def identify(name: str, head: bytes) -> Program:
    """Content comes before the name: `job.LINUX.bat` with a #! line is a Linux script."""
    if head.startswith(b"\x7fELF"):
        machine = int.from_bytes(head[18:20], "big" if head[5:6] == b"\x02" else "little")
        return Program("a Linux program", on(LINUX, _ELF_MACHINES.get(machine, ARCHITECTURES)))
    if suffix(name) == "py":
        return _PYTHON
    if head.startswith(b"MZ") and b"\0" in head:
        start = int.from_bytes(head[0x3C:0x40], "little")
        machine = int.from_bytes(head[start + 4 : start + 6], "little")
        return Program("a Windows program", on(WINDOWS, _PE_MACHINES.get(machine, ARCHITECTURES)))
    if is_script(head):
        return Program("a #! script", ON_LINUX)
    if head.startswith(_MACH_O) and suffix(name) != "class":
        return MACOS
    return _BY_SUFFIX.get(suffix(name), UNKNOWN)


def identify_remote(path: str) -> Program:
    """A program that is already on the machines, of which only the path is known."""
    by_name = _BY_SUFFIX.get(suffix(path), UNKNOWN)
    if paths.is_windows_absolute(path):
        return Program("at a Windows path", ON_WINDOWS, by_name.needs)
    if paths.is_absolute(path):
        return Program("at a Linux path", ON_LINUX, by_name.needs)
    return by_name


def is_script(head: bytes) -> bool:
    return head.removeprefix(_UTF8_BOM).startswith(b"#!")


def is_windows_script(head: bytes) -> bool:
    """Whether this is a #! script that Linux cannot start for its CRLF line ends."""
    return is_script(head) and head.partition(b"\n")[0].endswith(b"\r")
