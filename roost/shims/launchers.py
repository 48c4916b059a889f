"""Writes the commands into a folder. They run this Python, with the options that it runs with."""

import io
import os
import shlex
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

from . import COMMANDS

_CALL = "from roost.shims import main"


def write(folder: Path) -> list[Path]:
    """Raises OSError, and FileExistsError before it would replace another program."""
    is_windows = sys.platform == "win32"
    files = {name: folder / (f"{name}.exe" if is_windows else name) for name in COMMANDS}
    for path in files.values():
        if path.is_symlink() or (path.exists() and _CALL.encode() not in path.read_bytes()):
            reason = "Roost did not write this program, and leaves it. Name another folder"
            raise FileExistsError(0, reason, str(path))
    folder.mkdir(parents=True, exist_ok=True)
    # -P keeps a job folder's own modules from standing in for Python's.
    options = ["-I" if sys.flags.isolated else "-P", *["-B"] * sys.dont_write_bytecode]
    for name, path in files.items():
        code = f'{_CALL}; raise SystemExit(main("{name}"))'
        path.write_bytes(_program(options, code) if is_windows else _script(options, code))
        path.chmod(0o755)
    return list(files.values())


def _script(options: list[str], code: str) -> bytes:
    command = shlex.join([sys.executable, *options, "-c", code])
    return os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n')


def _program(options: list[str], code: str) -> bytes:
    """As pip makes them. A .cmd would pass a constraint's && and quotes through cmd.exe."""
    script = io.BytesIO()
    with zipfile.ZipFile(script, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), code)
    interpreter = f'#!"{sys.executable}" {" ".join(options)}\n'
    return _launcher() + interpreter.encode() + script.getvalue()


def _launcher() -> bytes:
    """pip's. The installers' runtime has no pip, but its own roost.exe begins with the same."""
    pip = find_spec("pip")
    if pip and pip.origin:
        return (Path(pip.origin).parent / "_vendor" / "distlib" / "t64.exe").read_bytes()
    program = (Path(sys.prefix).parent / "bin" / "roost.exe").read_bytes()
    return program[: program.rindex(b"#!<launcher_dir>")]
