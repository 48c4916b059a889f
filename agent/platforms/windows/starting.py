"""From a launch to a suspended process, with every path opened by the job's own rights."""

import contextlib
import errno
import msvcrt
import ntpath
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Literal

from agent.platforms.base import Launch, Sink, StartFailure
from agent.platforms.windows import (
    api,
    commands,
    environment,
    helper,
    host,
    paths,
    places,
    processes,
    programs,
    security,
)
from agent.platforms.windows.accounts import Logon

assert sys.platform == "win32"

ERROR_PRIVILEGE_NOT_HELD = 1314
Step = Literal["container", "account", "directory", "stdin", "logs", "program"]
_FAILED: dict[Step, str] = {
    "container": "The machine could not set up the job's Job Object",
    "account": "The agent may not start programs under another account",
    "directory": 'The job cannot enter its folder "{}"',
    "stdin": 'The job cannot read its input "{}"',
    "logs": 'The job cannot write to "{}"',
    "program": '"{}" cannot be started',
}


class CannotStart(Exception):
    def __init__(self, failure: StartFailure) -> None:
        self.failure = failure


@contextlib.contextmanager
def step(name: Step, path: str = "") -> Iterator[None]:
    try:
        yield
    except commands.Refused as refusal:
        detail = f'"{ntpath.basename(path)}" {refusal}'
        raise CannotStart(StartFailure(name, errno.EINVAL, detail)) from None
    except OSError as error:
        raise CannotStart(_failure(name, path, error)) from None
    except ValueError as error:
        raise CannotStart(_failure(name, path, OSError(errno.EINVAL, str(error)))) from None


def _failure(name: Step, path: str, error: OSError) -> StartFailure:
    if error.winerror == ERROR_PRIVILEGE_NOT_HELD:
        name = "account"
    if host.lacks_drive(path):
        advice = programs.mapped_drive_advice(path)
    elif paths.is_unc(path) and not isinstance(error, FileNotFoundError):
        advice = "A job's local account is a stranger to file servers. See JOB_ACCOUNT."
    else:
        advice = programs.advice(error) if name == "program" else ""
    detail = f"{_FAILED[name].format(path)}: {error.strerror}. {advice}".rstrip()
    return StartFailure(name, error.errno or errno.EIO, detail)


def start(launch: Launch, sandbox: str, job: api.Handle, logon: Logon | None) -> processes.Process:
    token = logon.token if logon else None
    with step("directory", launch.directory), security.acting_as(token):
        os.scandir(paths.extended(launch.directory)).close()
    with contextlib.ExitStack() as files:
        streams = _open_streams(launch, token, files)
        program = ntpath.join(launch.directory, launch.argv[0])
        argv = [program, *launch.argv[1:]]
        with step("program", program):
            command = commands.prepare(argv, launch.directory, str(places.SYSTEM))
            if "%" in command.variables.get(commands.LINE_VARIABLE, "") and cmd_expands_arguments():
                raise commands.Refused(commands.PERCENT_REFUSED)
        with step("program", program), security.acting_as(token):
            _check_program(program)
            usual = environment.defaults(os.environ, sandbox, logon.name if logon else "")
            block = environment.block(usual, launch.environment, command.variables)
            return processes.start_suspended(command, block, job, token, streams)


@cache
def cmd_expands_arguments() -> bool:
    """Microsoft's cmd.exe leaves a % alone once it is within an argument, and Wine's does not."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "percent.bat")
        script.write_text("@echo %~1\n")
        command = commands.prepare([str(script), "%INNER%"], folder, str(places.SYSTEM))
        done = subprocess.run(
            command.line,
            env={"SystemRoot": str(places.WINDOWS), "INNER": "x", **command.variables},
            input=b"",
            capture_output=True,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )
    return done.stdout.strip() != b"%INNER%"


def _check_program(program: str) -> None:
    with open(paths.extended(program), "rb") as file:
        if reason := programs.objection(program, file.read(4)):
            raise commands.Refused(reason)


def _open_streams(
    launch: Launch, token: api.Handle | None, files: contextlib.ExitStack
) -> list[int]:
    def opened(name: Step, path: str | None, flags: int, as_job: bool) -> int:
        path = ntpath.join(launch.directory, path) if path and path != os.devnull else ""
        with step(name, path), security.acting_as(token if as_job else None):
            file = os.open(paths.extended(path) if path else os.devnull, flags | os.O_BINARY)
            files.callback(os.close, file)
            if path and flags & os.O_APPEND:  # only this process's C library knows that flag
                os.lseek(file, 0, os.SEEK_END)
            os.set_inheritable(file, True)
            return msvcrt.get_osfhandle(file)

    def sink(to: Sink) -> int:
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if to.append else os.O_TRUNC)
        return opened("logs", to.path, flags, to.as_job)

    stdin, stdout = opened("stdin", launch.stdin, os.O_RDONLY, True), sink(launch.stdout)
    return [stdin, stdout, sink(launch.stderr) if launch.stderr else stdout]


def start_helper(
    arguments: list[str], job: api.Handle | None, token: api.Handle | None, desktop: str = ""
) -> processes.Process:
    system = str(places.SYSTEM)
    argv = [sys.executable, "-I", "-S", helper.__file__, *arguments]
    block = environment.block({"SystemRoot": str(places.WINDOWS), "PATH": system})
    command = commands.prepare(argv, system, system)
    process = processes.start_suspended(command, block, job, token, desktop=desktop)
    process.run()
    return process
