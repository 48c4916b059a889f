"""A job in a container of Podman's or Docker's.

Its first process is a script that makes the container, stays attached to it, and removes it. The
container's processes may be a daemon's children, but they have the job's uid, so the agent finds
them by the first one's pid, and then measures and signals them as it does any job's.
"""

import asyncio
import contextlib
import errno
import os
import re
import shlex
import signal
import subprocess
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.files import private
from agent.platforms.base import Exit, Image, Launch, StartFailure
from agent.platforms.linux import processes
from agent.platforms.linux.job import Job, signal_named
from agent.platforms.linux.processes import Process
from agent.platforms.linux.runtime import Runtime, mounts
from agent.platforms.linux.supervisor import Supervisor
from agent.platforms.linux.tally import Reaped
from agent.threads import in_thread

if TYPE_CHECKING:
    from agent.platforms.linux.engines import Engine

SCRIPT = """
cd {notes} || exit
if {engine} create {options} {image} "$@" </dev/null >/dev/null 2>complaint; then
    : >made
    {engine} start --attach --interactive {name}
    {engine} inspect --format {state} {name} >state 2>complaint
    {engine} rm --force --volumes {name} >/dev/null 2>&1 && : >removed
fi
"""
STATE = "{{.State.Status}} {{.State.ExitCode}} {{.State.OOMKilled}}"
NO_MORE_RIGHTS = (
    *("--cap-drop=ALL", "--security-opt=no-new-privileges", "--security-opt=label=disable"),
    *("--network=host", "--no-healthcheck", "--log-driver=none", "--stop-timeout=0"),
)
MIN_MEMORY_MB = 16  # engines refuse or cannot start in much less; the agent's checks cover the rest
NEVER_STARTED = ("created", "configured", "initialized")
_FITS_A_LINE = re.compile(r"[A-Za-z_]\w*=[^\r\n\ud800-\udfff]{0,10000}", re.ASCII)


class EngineJob(Job):
    def __init__(
        self, engine: "Engine", supervisor: Supervisor, sandbox: str, memory_limit_mb: int | None
    ) -> None:
        super().__init__(supervisor, sandbox, memory_limit_mb)
        self._engine = engine
        self._image: Image | None = None  # None while it runs a plain program, such as a download
        self._name = ""
        self._first: Process | None = None
        self._inside: list[Process] = []
        self._task: asyncio.Task[None] | None = None

    def _take_cgroup(self) -> None:
        """The engine makes one for the container, and must not itself be held to its limit."""

    def start_in(self, image: Image, launch: Launch, on_exit: Callable[[Exit], None]) -> None:
        engine, self._image, self._name = self._engine, image, f"roost-{uuid.uuid4().hex}"
        for name in ("made", "state", "removed", "oom"):
            Path(image.notes, name).unlink(missing_ok=True)
        Path(image.notes, "logins").write_text("{}")
        argv, options = launch.argv, [*self._options(image), *_variables(launch, image.notes)]
        if argv and not image.keeps_entrypoint:
            options.append("--entrypoint=")
        script = SCRIPT.format(
            notes=shlex.quote(image.notes),
            engine=shlex.join(engine.command),
            options=shlex.join(options),
            image=engine.image_words(image),
            name=self._name,
            state=shlex.quote(STATE),
        )
        variables = engine.environment | {"_CONDOR_SCRATCH_DIR": self.sandbox}
        order = self._order(replace(launch, argv=["/bin/sh", "-c", script, "sh", *argv]))
        farewell = [*engine.command, "rm", "--force", "--volumes", self._name], engine.environment
        self._begin(order | {"environment": variables, "farewell": farewell}, on_exit)
        self._task = asyncio.create_task(self._find_first(image))

    def _options(self, image: Image) -> list[str]:
        engine, accounts = self._engine, self.supervisor.accounts
        return [
            *(f"--name={self._name}", f"--label={engine.label}", "--interactive", *NO_MORE_RIGHTS),
            f"--user={self.uid or os.geteuid()}:{self.uid or os.getegid()}",
            *(f"--group-add={group}" for group in (accounts.groups if accounts else ())),
            f"--pull={'always' if image.pull_always else 'missing'}",
            *(*mounts(image), f"--workdir={self.sandbox}", *engine.own_options(image)),
            *(["--init"] if engine.has_init else []),
            *(self._limits() if engine.keeps_limits else ()),
        ]

    def _limits(self) -> list[str]:
        restraint, options = self.supervisor.restraint, []
        if self.memory_limit_mb:
            size = max(self.memory_limit_mb, MIN_MEMORY_MB)
            options += [f"--memory={size}m", f"--memory-swap={size}m"]
        if restraint.cpus:
            options.append(f"--cpuset-cpus={','.join(map(str, restraint.cpus))}")
        if restraint.nice:
            options.append("--cpu-shares=2")
        return options

    async def _find_first(self, image: Image) -> None:
        while not os.path.exists(f"{image.notes}/made"):
            await asyncio.sleep(0.1)
        pause = 0.1
        while not self._first:
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, 30)
            with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
                question = ("inspect", "--format", "{{.State.Pid}}", self._name)
                self._first = self._if_its_own(int(await in_thread(self._engine.ask, *question)))
        self.supervisor.restraint.lower([process.pid for process in self._roll()])
        if self.suspended:
            self.suspend()

    def _if_its_own(self, pid: int) -> Process | None:
        """An engine in another pid namespace gives a number that may be a stranger's here."""
        process = processes.look_up(pid)
        is_new = process and process.born + 1 / processes.TICKS >= self.born
        return process if is_new and processes.uid_of(pid) == (self.uid or os.geteuid()) else None

    def take_roll(self, family: list[Process], table: processes.Table) -> None:
        first = self._first
        roots = [p for p in table.processes if first and (p.pid, p.born) == (first.pid, first.born)]
        self._inside = list(table.families(roots))
        super().take_roll(family + self._inside, table)

    def workers(self, family: list[Process]) -> list[Process]:
        """Never the engine's own: halted while they hold its locks, they would halt all others."""
        return self._inside if self._image else family

    def _roll(self) -> list[Process]:
        return self.workers(self.supervisor.census()[self])

    def interrupt(self, signal_name: str) -> None:
        if not self._image:
            super().interrupt(signal_name)
        elif inside := self._roll():
            self.resume()
            # The init would pass its signal on, and the program would get two.
            for process in inside[1:] if self._engine.has_init else inside:
                processes.send(process, signal_named(signal_name))
        elif not os.path.exists(f"{self._image.notes}/made"):
            self.kill()
        elif self.key in self.supervisor.jobs:
            asyncio.get_running_loop().call_later(0.1, self.interrupt, signal_name)

    def kill(self) -> None:
        if inside := self._roll() if self._image else []:
            for process in inside:
                processes.send(process, signal.SIGKILL)
            self.resume()
        else:
            super().kill()

    def kill_rest(self, family: list[Process]) -> bool:
        return super().kill_rest(family + self._inside)

    def count(self, reaped: Reaped, uid: int | None = None) -> None:
        """Podman's monitor ends as an orphan, with the container's time and its own size."""
        if not self._image:
            super().count(reaped, uid)
        elif uid == os.geteuid():
            self.tally.add(Reaped(reaped.cpu_seconds, 0, 0))

    def conclude(self, exit: Exit) -> None:
        if self._task:
            self._task.cancel()
        if image := self._image:
            self._image, self._first, self._inside = None, None, []
            exit.cpu_seconds = self.tally.cpu_seconds()
            self._task = asyncio.create_task(self._finish(image, exit))
        else:
            super().conclude(exit)

    async def _finish(self, image: Image, exit: Exit) -> None:
        if not os.path.exists(f"{image.notes}/removed"):
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                await in_thread(self._engine.ask, "rm", "--force", "--volumes", self._name)
        if not (exit.failure or exit.lost or exit.signal):
            _read_state(self._engine, image, exit)
        self.on_exit(exit)


def _variables(launch: Launch, notes: str) -> list[str]:
    """They go by a file where they can, because anyone can read a command line."""
    entries = [f"{name}={text}" for name, text in launch.environment.items()]
    with open(f"{notes}/variables", "w", encoding="utf-8", opener=private) as file:
        file.writelines(f"{entry}\n" for entry in entries if _FITS_A_LINE.fullmatch(entry))
    others = (f"--env={entry}" for entry in entries if not _FITS_A_LINE.fullmatch(entry))
    return ["--env-file=variables", *others]  # a full path would be split at its commas


def _note(image: Image, name: str) -> str:
    path = Path(image.notes, name)
    return path.read_text(errors="replace").strip() if path.exists() else ""


def _read_state(engine: Runtime, image: Image, exit: Exit) -> None:
    exit.code = None  # the script's own says nothing
    match _note(image, "state").split():
        case [status, *_] if status in NEVER_STARTED:
            why = f"{engine.name} could not start the container. Its reason is in the job's stderr."
            exit.failure = StartFailure("image", errno.EIO, why)
        case ["exited" | "stopped", code, out_of_memory]:
            exit.code = int(code)
            # Some of Podman's monitors tell only by a file in the folder that they started in.
            exit.out_of_memory = out_of_memory == "true" or Path(image.notes, "oom").exists()
        case _ if os.path.exists(f"{image.notes}/made"):
            exit.lost = True
        case _:
            exit.failure = StartFailure(
                "image",
                errno.ENOENT,
                f'{engine.name} could not get the image "{image.name}" ready. Check its name, and '
                f"that it is public.\n{_note(image, 'complaint')[-1500:]}",
            )
