"""What Windows needs of a file to run it, and what it means when it will not."""

import codecs
import ntpath
from pathlib import Path

from agent.platforms.windows import commands

_BY_ERROR = {
    193: "It is damaged, or is not a program for this kind of Windows.",
    216: "It was built for another processor, or for 16-bit Windows.",
    740: "It asks for an administrator's rights, which no job has.",
    1260: "AppLocker or a restriction policy must allow programs in the agent's EXECUTE folder.",
    14001: "It needs a Visual C++ runtime that this machine lacks.",
}
_BY_STATUS = {
    0xC0000005: "it read or wrote memory that is not its own (an access violation)",
    0xC0000017: "it ran out of memory",
    0xC000001D: "it used an instruction that this processor lacks",
    0xC000007B: "one of its DLLs is damaged, or mixes 32 and 64 bits",
    0xC0000094: "it divided by zero",
    0xC00000FD: "its stack overflowed",
    0xC0000135: "a DLL that it needs is missing. List the DLL in transfer_input_files",
    0xC0000139: "one of its DLLs is of the wrong version",
    0xC000013A: "it got Ctrl+C or Ctrl+Break",
    0xC0000142: "one of its DLLs could not start",
    0xC0000374: "it damaged its heap",
    0xC0000409: "it aborted, or overran a buffer",
}


def prepare_input(path: str, head: bytes) -> bool:
    """cmd.exe takes a BOM for a part of the first command."""
    mended = commands.is_batch(path) and head.startswith(codecs.BOM_UTF8)
    if mended:
        Path(path).write_bytes(Path(path).read_bytes().removeprefix(codecs.BOM_UTF8))
    return mended


def objection(program: str, head: bytes) -> str | None:
    """Why a file that begins so is not something that Windows starts."""
    if commands.is_batch(program) or head.startswith(b"MZ"):
        return None
    if commands.suffix(program) == ".py":
        return "needs Python, which this machine lacks. Require HasPython."
    if commands.suffix(program) == ".ps1":
        return "needs PowerShell, which this machine lacks. Require HasPowerShell."
    if head.startswith((b"\x7fELF", b"#!")):
        return 'is made for Linux, and this machine runs Windows. Require OpSys == "LINUX".'
    return "is not a Windows program. A script's name must end in .bat, .cmd, .ps1 or .py."


def advice(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return "Transfer it, or ask for machines that have it."
    if isinstance(error, PermissionError):
        return "The job's account must be able to read and run it, and no antivirus may block it."
    return _BY_ERROR.get(getattr(error, "winerror", 0), "")


def mapped_drive_advice(path: str) -> str:
    return (
        f"Jobs have no drive {ntpath.splitdrive(path)[0]} here. A mapped drive letter belongs to "
        r"one person's desktop, so write the share's own path, as in \\server\share."
    )


def meaning(exit_code: int) -> str:
    status = exit_code % 2**32
    cause = _BY_STATUS.get(status)
    return f"Windows ended the program with 0x{status:08X}: {cause}." if cause else ""
