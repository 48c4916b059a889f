"""Starts the follower, now and at the next sign-in. It outlives the terminal that it came from."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import places

_LOG_BYTES = 2**20
_STARTING = "starting"


def start(home: Path) -> None:
    """Does nothing while another is on its way, or a loop of submits would start dozens."""
    log = home / places.LOG
    with _sole_start(home / _STARTING) as stdin:
        if stdin is None:
            return
        is_long = log.exists() and log.stat().st_size > _LOG_BYTES
        with log.open("wb" if is_long else "ab") as output:
            process = _detached(_command(home), stdin, output.fileno())
    # A notebook lives on, and would otherwise collect dead children.
    threading.Thread(target=process.wait, daemon=True).start()


def _command(home: Path) -> list[str]:
    """-P keeps a folder named "roost", where it starts, from being taken for the package."""
    flags = ["-I"] * sys.flags.isolated + ["-B"] * sys.flags.dont_write_bytecode
    return [_python(), "-P", *flags, "-m", "roost.follower", str(home)]


if sys.platform == "win32":
    import time
    import winreg

    _RUN_KEY, _NAME = r"Software\Microsoft\Windows\CurrentVersion\Run", "Roost follower"
    _SLOWEST_START_SECONDS = 30

    @contextmanager
    def _sole_start(sign: Path) -> Iterator[int | None]:
        """No lock passes to a child here, so a recent file is the sign."""
        with suppress(FileNotFoundError):
            if abs(time.time() - sign.stat().st_mtime) < _SLOWEST_START_SECONDS:
                yield None
                return
        sign.touch()
        yield subprocess.DEVNULL

    def has_started(home: Path) -> None:
        with suppress(OSError):
            (home / _STARTING).unlink()

    def _python() -> str:
        windowless = Path(sys.executable).with_name("pythonw.exe")
        return str(windowless) if windowless.exists() else sys.executable

    def _detached(command: list[str], stdin: int, output: int) -> subprocess.Popen[bytes]:
        def spawn(flags: int) -> subprocess.Popen[bytes]:
            flags |= subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
            return subprocess.Popen(
                command,
                stdin=stdin,
                stdout=output,
                stderr=output,
                cwd=os.environ.get("SYSTEMROOT"),
                creationflags=flags,
            )

        try:  # an SSH session ends all that is in its Job Object
            return spawn(subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:
            return spawn(0)

    def start_at_sign_in(home: Path, wanted: bool) -> None:
        command = subprocess.list2cmdline(_command(home))
        with suppress(OSError), winreg.CreateKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
            if wanted:
                winreg.SetValueEx(key, _NAME, 0, winreg.REG_SZ, command)
            else:
                winreg.DeleteValue(key, _NAME)

else:
    import re

    import platformdirs

    from roost import locks

    @contextmanager
    def _sole_start(sign: Path) -> Iterator[int | None]:
        """The child inherits the lock with its standard input."""
        with sign.open("a+b") as file:
            yield file.fileno() if locks.take(file.fileno()) else None

    def has_started(home: Path) -> None:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)

    def _python() -> str:
        return sys.executable

    def _detached(command: list[str], stdin: int, output: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command,
            stdin=stdin,
            stdout=output,
            stderr=output,
            cwd="/",
            start_new_session=True,
        )

    def start_at_sign_in(home: Path, wanted: bool) -> None:
        entry = platformdirs.user_config_path("autostart") / f"roost-{home.name}.desktop"
        with suppress(OSError):
            if not wanted:
                entry.unlink()
                return
            entry.parent.mkdir(parents=True, exist_ok=True)
            command = " ".join(map(_desktop_word, _command(home)))
            text = f"[Desktop Entry]\nType=Application\nName=Roost follower\nExec={command}\n"
            entry.write_bytes(os.fsencode(f"{text}NoDisplay=true\n"))

    def _desktop_word(word: str) -> str:
        """Quoted for the command line, and then escaped for the file."""
        quoted = re.sub(r'["`$\\]', r"\\\g<0>", word)
        return '"' + quoted.replace("\\", "\\\\").replace("\n", "\\n").replace("%", "%%") + '"'
