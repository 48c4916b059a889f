"""The variables that Windows programs expect, and the block that hands them over."""

import ntpath
from collections.abc import Mapping

from agent.platforms.windows.commands import Refused

# They describe the machine, and so are the same for the agent and for any job.
OF_THE_MACHINE = (
    *("SystemRoot", "SystemDrive", "windir", "ComSpec", "OS", "COMPUTERNAME", "PUBLIC"),
    *("ProgramData", "ALLUSERSPROFILE", "ProgramFiles", "ProgramFiles(x86)", "ProgramW6432"),
    *("CommonProgramFiles", "CommonProgramFiles(x86)", "CommonProgramW6432"),
    *("NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE", "PROCESSOR_IDENTIFIER"),
)
PROGRAM_ENDINGS = ".COM;.EXE;.BAT;.CMD"


def defaults(agents_own: Mapping[str, str], sandbox: str, account: str) -> dict[str, str]:
    known = {name.upper(): value for name, value in agents_own.items()}
    drive, below = ntpath.splitdrive(sandbox)
    return {
        **{name: known[name.upper()] for name in OF_THE_MACHINE if name.upper() in known},
        **dict.fromkeys(("USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"), sandbox),
        "HOMEDRIVE": drive,
        "HOMEPATH": below,
        "USERNAME": account.rpartition("\\")[2] or known.get("USERNAME", ""),
        "PATHEXT": PROGRAM_ENDINGS,
        "PYTHONUTF8": "1",  # or print() fails on any letter that the machine's code page lacks
    }


def block(*layers: Mapping[str, str]) -> str:
    """Later layers win, in any letter case. Windows wants the names in order."""
    merged = {}
    for layer in layers:
        for name, value in layer.items():
            if not name or "=" in name[1:] or "\0" in name + value:
                raise Refused(f"has a variable, {name!r}, that Windows cannot pass on.")
            merged[name.upper()] = f"{name}={value}\0"
    return "".join(merged[name] for name in sorted(merged)) + "\0"
