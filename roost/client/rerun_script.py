"""Runs a job's attempt again, here: python run.py [WRAPPER...]

It needs only Python. attempt.json holds the command line and the environment, and sandbox/ the
inputs. Any words go before the command, as in: python run.py gdb --args
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

# Windows programs do not start without these.
SYSTEM_VARIABLES = ("PATH", "PATHEXT", "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC")


def environment_of(attempt: dict[str, Any], sandbox: str) -> dict[str, str]:
    variables = {name: os.environ[name] for name in SYSTEM_VARIABLES if name in os.environ}
    variables.update(attempt["defaults"])
    for name, path in attempt["places"].items():
        variables[name] = os.path.normpath(os.path.join(sandbox, path))
    variables.update(attempt["environment"])
    return variables


def command_of(attempt: dict[str, Any], directory: str, search_path: str | None) -> list[str]:
    name = attempt["executable"]
    program = os.path.normpath(os.path.join(directory, name))
    if not attempt["executable_transferred"] and not os.path.exists(program):
        program = shutil.which(name, path=search_path) or name
    suffix = os.path.splitext(program)[1].lower()
    through = []
    if suffix == ".py":
        through = [sys.executable]
    elif suffix == ".ps1":
        shell = shutil.which("pwsh") or "powershell"
        through = [shell, "-NoProfile", "-ExecutionPolicy", "Bypass", "-File"]
    return [*through, program, *attempt["arguments"]]


def main(wrapper: list[str]) -> int:
    here = Path(__file__).resolve().parent
    attempt = json.loads((here / "attempt.json").read_text(encoding="utf-8"))
    sandbox = str(here / "sandbox")
    directory = attempt["directory"] or sandbox
    environment = environment_of(attempt, sandbox)
    command = wrapper + command_of(attempt, directory, environment.get("PATH"))
    source = os.path.join(directory, attempt["stdin"]) if attempt["stdin"] else os.devnull
    try:
        with open(source, "rb") as stdin:
            given = None if wrapper and not attempt["stdin"] else stdin  # a debugger needs the keys
            start = os.path.join(directory, attempt["enters"])
            status = subprocess.call(command, cwd=start, env=environment, stdin=given)
    except OSError as error:
        print(f"Cannot run {error.filename or command[0]}: {error.strerror}.", file=sys.stderr)
        return 127
    except KeyboardInterrupt:
        return 130
    if status < 0:
        print(f"Signal {-status} ended it.", file=sys.stderr)
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
