"""Which container runtimes work on this machine."""

import asyncio
import logging
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from agent.errors import AgentError
from agent.platforms.base import Exit, Image, Launch, Sink
from agent.platforms.linux.apptainer import Apptainer
from agent.platforms.linux.engines import Docker, Podman
from agent.platforms.linux.runtime import Runtime
from agent.platforms.linux.supervisor import Supervisor
from agent.threads import in_thread
from roost import images
from roost.classad import Value

log = logging.getLogger(__name__)
RUNTIMES: dict[str, type[Runtime]] = {
    "podman": Podman,
    "docker": Docker,
    "apptainer": Apptainer,
    "singularity": Apptainer,
}
TRIAL_SECONDS = 30
TRIAL_MEMORY_MB = 64
SYSTEM_FOLDERS = ("/usr", "/bin", "/lib", "/lib64")


class Runtimes:
    def __init__(self, wanted: tuple[str, ...], agent_id: str, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._installed: list[Runtime] = []
        self._working: list[Runtime] | None = None
        for name in wanted:
            if not (kind := RUNTIMES.get(os.path.basename(name).lower())):
                raise AgentError(
                    f'CONTAINER_RUNTIMES lists "{name}". '
                    f"Write {', '.join(RUNTIMES)}, or the full path of one of them."
                )
            if program := kind.locate(name if "/" in name else name.lower()):
                self._installed.append(kind(program, agent_id))

    def for_image(self, name: str) -> Runtime | None:
        kind = images.kind_of(name)
        return next((each for each in self._working or () if kind in each.kinds), None)

    async def find(self) -> dict[str, Value]:
        if self._working is None:
            self._working = [each for each in self._installed if await self._works(each)]
        names = [each.name for each in self._working]
        kinds = {kind for each in self._working for kind in each.kinds}
        return {
            "ContainerRuntimes": ", ".join(names),
            "HasContainer": bool(names),
            "HasDocker": "docker" in names or "podman" in names,
            "HasSingularity": "apptainer" in names,
            **{str(kind): kind in kinds for kind in images.Kind},
        }

    async def _works(self, runtime: Runtime) -> bool:
        try:
            await in_thread(runtime.end_leftovers)
            complaint = await self._try(runtime) if runtime.runs_folders else None
        except subprocess.CalledProcessError as error:
            complaint = error.stderr
        except (OSError, subprocess.TimeoutExpired) as error:
            complaint = str(error)
        if complaint is not None:
            log.warning("%s runs no container here. %s", runtime.program, complaint.strip()[-500:])
        return complaint is None

    async def _try(self, runtime: Runtime) -> str | None:
        """Runs a job in an image that borrows the host's programs. Returns what went wrong."""
        top = Path(tempfile.mkdtemp(prefix="roost-trial-"))
        borrowed = [each for each in SYSTEM_FOLDERS if os.path.isdir(each)]
        sandbox, output = str(top / "sandbox"), top / "output"
        try:
            _lay_out(top, borrowed)
            job = runtime.job(self._supervisor, sandbox, TRIAL_MEMORY_MB)
            job.hand_over(sandbox)
            image = Image(str(top / "image"), sandbox, str(top / "notes"), borrowed)
            ended: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
            launch = Launch(["/bin/true"], {}, sandbox, Sink(str(output)), None, image=image)
            job.start(launch, ended.set_result)
            if not (await asyncio.wait([ended], timeout=TRIAL_SECONDS))[0]:
                job.kill()
            exit = await ended
            job.close()
            if exit.code == 0:
                return None
            failure = exit.failure and (exit.failure.detail or os.strerror(exit.failure.errno))
            return (output.exists() and output.read_text(errors="replace")) or failure or ""
        finally:
            # This fails, and nothing more is removed, should the host's folders still be mounted.
            for folder in borrowed:
                os.rmdir(f"{top}/image{folder}")
            shutil.rmtree(top)


def _lay_out(top: Path, borrowed: list[str]) -> None:
    usual = ("/dev", "/etc", "/proc", "/sys", "/tmp", "/var/tmp", f"{top}/sandbox")
    for folder in (*borrowed, *usual):
        os.makedirs(f"{top}/image{folder}", exist_ok=True)
    for folder, _, _ in os.walk(top):
        os.chmod(folder, 0o755)
    for name in ("sandbox", "notes"):
        (top / name).mkdir(0o700)
