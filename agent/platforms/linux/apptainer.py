"""Apptainer needs no rights, so it runs as the job itself: its account, cgroup and processes."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from agent.platforms.base import Exit, Image, Launch
from agent.platforms.linux.job import Job
from agent.platforms.linux.runtime import SYSTEM_PATH, Runtime, mounts
from agent.platforms.linux.supervisor import Supervisor
from roost.images import Kind

ACCOUNT = "roost-job"
FUSE = "/dev/fuse"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")


class Apptainer(Runtime):
    name = "apptainer"
    kinds = frozenset(Kind)

    def job(self, supervisor: Supervisor, sandbox: str, memory_limit_mb: int | None) -> Job:
        return ApptainerJob(self.program, supervisor, sandbox, memory_limit_mb)

    def end_leftovers(self) -> None:
        """Its containers end with their jobs' processes."""


def _anyone_may_use_fuse() -> bool:
    """Without FUSE an image file cannot be mounted, and has to be unpacked."""
    return os.path.exists(FUSE) and bool(os.stat(FUSE).st_mode & stat.S_IWOTH)


class ApptainerJob(Job):
    def __init__(
        self, program: str, supervisor: Supervisor, sandbox: str, memory_limit_mb: int | None
    ) -> None:
        super().__init__(supervisor, sandbox, memory_limit_mb)
        self._program = program

    def start_in(self, image: Image, launch: Launch, on_exit: Callable[[Exit], None]) -> None:
        own = f"{image.notes}/apptainer"
        os.makedirs(own, 0o700, exist_ok=True)
        os.chmod(image.notes, 0o711)
        self.hand_over(own)
        given = launch.environment
        variables = {
            **{f"APPTAINERENV_{name}": given[name] for name in given.keys() - {"HOME"}},
            **{name: given[name] for name in given if name.lower() in PROXY_VARIABLES},
            # No cache is shared, so no job can read or replace what another has pulled.
            **{f"APPTAINER_{name}DIR": own for name in ("CACHE", "CONFIG", "TMP")},
            "HOME": own,
            "PATH": f"{os.path.dirname(self._program)}:{SYSTEM_PATH}",
            "_CONDOR_SCRATCH_DIR": self.sandbox,
        }
        argv = [*self._command(image, launch), *launch.argv]
        order = self._order(replace(launch, argv=argv, environment=variables))
        self._begin(order | {"overlays": self._name_account(image.notes)}, on_exit)

    def _command(self, image: Image, launch: Launch) -> list[str]:
        verb = "exec" if launch.argv and not image.keeps_entrypoint else "run"
        return [
            *(self._program, "--silent", verb, "--containall", "--no-eval"),
            *(f"--home={self.sandbox}", f"--pwd={self.sandbox}", *mounts(image)[:-1]),
            *(["--no-privs"] if not self.uid and os.geteuid() == 0 else []),
            *(["--nv"] if image.gpus else []),
            *([] if _anyone_may_use_fuse() else ["--unsquash"]),
            image.name,
        ]

    def _name_account(self, folder: str) -> list[tuple[str, str]]:
        """Apptainer refuses a uid that has no name. Only this job sees the files that give one."""
        if not self.uid:
            return []
        lines = {
            "passwd": f"{ACCOUNT}:x:{self.uid}:{self.uid}::{folder}/apptainer:/bin/sh\n",
            "group": f"{ACCOUNT}:x:{self.uid}:\n",
        }
        for name, line in lines.items():
            Path(folder, name).write_bytes(os.fsencode(line) + Path("/etc", name).read_bytes())
            Path(folder, name).chmod(0o644)
        return [(f"{folder}/{name}", f"/etc/{name}") for name in lines]
