"""The submitter's machine. The command line asks it; the portal only replays its answers."""

import contextlib
import os
import platform
import re
import time
from fnmatch import fnmatchcase
from pathlib import Path

from . import limits
from .findings import Mistake, shown
from .lines import decode
from .quoting import split_arguments
from .source import Answers

_CLOCK = {"year": "%Y", "month": "%m", "day": "%d"}
_SYSTEM = ("arch", "opsys", "opsysver", "opsysmajorver", "opsysandver", "islinux", "iswindows")
CLOCK_MACROS = frozenset((*_CLOCK, "submit_time"))
MACROS = frozenset((*CLOCK_MACROS, *_SYSTEM))
# A wildcard must not hand the submitter's own credentials to every machine of the pool.
_CREDENTIALS = ("ROOST_TOKEN", "ROOST_JOIN_TOKEN")


class Submitter:
    def __init__(self, answers: Answers, *, local: bool = False) -> None:
        self.answers = answers
        self.local = local

    def _must_be_local(self, what: str, instead: str) -> None:
        if not self.local:
            raise Mistake(
                "needs-command-line",
                f"{what} on your own machine, which the portal cannot reach. "
                f'{instead}, or submit with "roost submit".',
            )

    def variable(self, name: str, *, optional: bool) -> str | None:
        if name not in self.answers.environment:
            if not optional:
                self._must_be_local(f"$ENV({name[:60]}) reads a variable", "Write its value here")
            value = os.environ.get(name) if self.local else None
            self.answers.environment[name] = value and _storable(value)
        return self.answers.environment[name]

    def imports(self, patterns: str) -> dict[str, str]:
        """The variables that `getenv` names."""
        if patterns not in self.answers.imports:
            self._must_be_local("getenv copies variables", 'List them in "environment"')
            self.answers.imports[patterns] = _matching_variables(patterns)
        return self.answers.imports[patterns]

    def macro(self, name: str) -> str:
        known = self.answers.macros
        if name not in known and name in _SYSTEM:
            self._must_be_local(f"$({name.upper()}) describes the system", "Define it here")
            known |= _system_macros()
        elif name not in known:
            now = time.time()
            known["submit_time"] = str(int(now))
            known |= {key: time.strftime(form, time.localtime(now)) for key, form in _CLOCK.items()}
        return known[name]

    def output(self, command: str, cache: str | None = None) -> tuple[str, int]:
        """What a command prints, and its exit code."""
        status = 0
        if command not in self.answers.commands:
            self._must_be_local(f"{shown(command)} is a command to run", "Upload its output")
            data, status = _run(command, self.answers.directory)
            self.answers.commands[command] = decode(data)
            if cache and status == 0:
                with contextlib.suppress(OSError):  # the command then runs again next time
                    Path(self.answers.directory, cache).write_bytes(data)
        return self.answers.commands[command], status


def _storable(value: str) -> str:
    return value.encode(errors="replace").decode()


def _matching_variables(patterns: str) -> dict[str, str]:
    words = re.findall(r"[^,;\s]+", patterns.upper().replace("[", "[[]"))
    unwanted = [word[1:] for word in words if word[0] == "!"]
    unwanted += [name for name in _CREDENTIALS if name not in words]
    wanted = [word for word in words if word[0] != "!"] or ["*"]
    return {
        _storable(name): _storable(value)
        for name, value in os.environ.items()
        if any(fnmatchcase(name.upper(), each) for each in wanted)
        and not any(fnmatchcase(name.upper(), each) for each in unwanted)
    }


def _system_macros() -> dict[str, str]:
    system = platform.system().upper().replace("DARWIN", "macOS")
    name, version = system, platform.release()
    with contextlib.suppress(OSError):
        release = platform.freedesktop_os_release()
        name, version = release["ID"].capitalize(), release.get("VERSION_ID", "")
    major, minor = map(int, [*re.findall(r"\d+", version), "0", "0"][:2])
    machine = platform.machine().lower()
    return {
        "arch": {"x86_64": "X86_64", "amd64": "X86_64", "arm64": "aarch64"}.get(machine, machine),
        "opsys": system,
        "opsysver": str(major * 100 + minor),
        "opsysmajorver": str(major),
        "opsysandver": f"{name}{major}",
        "islinux": str(int(system == "LINUX")),
        "iswindows": str(int(system == "WINDOWS")),
    }


def _run(command: str, directory: str) -> tuple[bytes, int]:
    import subprocess

    words = split_arguments(command) if command.startswith('"') else command.split()
    if not words:
        raise Mistake("command-failed", 'A command is missing before the "|".')
    try:
        process = subprocess.Popen(
            words, cwd=directory or None, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )
    except OSError as error:
        message = f"The command {shown(command)} cannot be run: {error.strerror}."
        raise Mistake("command-failed", message) from None
    with process:
        assert process.stdout
        data = process.stdout.read(limits.ITEM_BYTES + 1)
        if len(data) > limits.ITEM_BYTES:
            process.kill()
            most = limits.ITEM_BYTES // limits.MB
            raise limits.TooLarge(f"The command {shown(command)} prints more than {most} MB.")
    return data, process.returncode
