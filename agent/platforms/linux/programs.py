"""What Linux needs of a file to run it."""

import errno
import os
import shutil
from pathlib import Path

HEAD_BYTES = 256  # as much of a #! line as the kernel reads
BOM = b"\xef\xbb\xbf"


def _head(path: str) -> bytes:
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(HEAD_BYTES)
    except OSError:
        pass
    return b""


def _interpreter(head: bytes) -> list[str]:
    line = head[2:].partition(b"\n")[0] if head.startswith(b"#!") else b""
    return os.fsdecode(line).split()


def prepare_input(path: str, head: bytes, executable: bool) -> bool:
    script = head.removeprefix(BOM).startswith(b"#!")
    # A script whose first line ends in LF may have its reasons for a CR further down.
    mended = script and (head.startswith(BOM) or head.partition(b"\n")[0].endswith(b"\r"))
    if mended:
        _mend(Path(path))
    if executable or script or head.startswith(b"\x7fELF"):
        os.chmod(path, 0o755)
    return mended


def _mend(path: Path) -> None:
    with path.open("rb") as source, path.open("r+b") as target:
        if source.read(len(BOM)) != BOM:
            source.seek(0)
        while block := source.read(2**20):
            while block.endswith(b"\r") and (more := source.read(1)):
                block += more
            target.write(block.replace(b"\r\n", b"\n"))
        target.truncate()


def command(program: str, arguments: list[str], search_path: str, python: str | None) -> list[str]:
    if python and program.lower().endswith(".py") and not _names_its_python(program, search_path):
        return [python, program, *arguments]
    return [program, *arguments]


def _names_its_python(program: str, search_path: str) -> bool:
    """Whether its #! line picks an installed interpreter, by path or from the job's own PATH."""
    match _interpreter(_head(program)):
        case [env, *_, name] if os.path.basename(env) == "env":
            return bool(shutil.which(name, path=search_path))
        case [path, *_]:
            return os.path.isabs(path) and os.path.isfile(path)
    return False


def explain(program: str, number: int) -> str:
    if number not in (errno.ENOENT, errno.ENOEXEC):
        advice = {
            errno.EACCES: " The job's account must be able to reach and execute it.",
            errno.E2BIG: " Pass long lists in a file instead of as arguments or variables.",
            errno.EINVAL: " An argument or a variable holds a character that Linux cannot pass on.",
        }
        return f"cannot be started: {os.strerror(number)}.{advice.get(number, '')}"
    if not os.path.exists(program):
        return "does not exist on this machine. Transfer it, or ask for machines that have it."
    head = _head(program)
    if head.startswith(b"#!") and head.partition(b"\n")[0].endswith(b"\r"):
        return "has Windows line ends, and is not a copy that can be mended. Save it with LF."
    if interpreter := _interpreter(head):
        return (
            f"needs the interpreter {interpreter[0]}, which this machine lacks. "
            "Change its #! line, or ask for machines that have it."
        )
    if head.startswith(b"\x7fELF"):
        lacking = "loader" if number == errno.ENOENT else "processor type"
        return f"was built for a {lacking} that this {os.uname().machine} Linux machine lacks."
    if head.startswith(b"MZ"):
        return 'is a Windows program, and this machine runs Linux. Require OpSys == "WINDOWS".'
    if program.lower().endswith(".py"):
        return "needs Python, which this machine lacks. Require HasPython."
    return 'is not a Linux program and has no #! line. Begin a script with one, as in "#!/bin/sh".'
