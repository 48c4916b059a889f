"""Podman's and Docker's command lines. The engine has the agent's rights; the job gets none."""

import os
import resource
import shlex
import shutil
import subprocess
from abc import abstractmethod

from agent.platforms.base import Image
from agent.platforms.linux.engine_job import EngineJob
from agent.platforms.linux.job import Job
from agent.platforms.linux.kernel_files import read
from agent.platforms.linux.runtime import SYSTEM_PATH, Runtime
from agent.platforms.linux.supervisor import Supervisor
from roost.images import DOCKER, Kind, has_host

COMMAND_SECONDS = 60
DOCKER_SOCKET = "/var/run/docker.sock"
INHERITED = ("home", "xdg_runtime_dir", "http_proxy", "https_proxy", "no_proxy")
INIT_FOLDERS = "/usr/libexec/podman:/usr/lib/podman:/usr/local/libexec/podman"


class Engine(Runtime):
    kinds = frozenset({Kind.REGISTRY})
    has_init = True  # a first process that reaps orphans, so that the job's own is an ordinary one
    keeps_limits = True

    def __init__(self, program: str, agent_id: str) -> None:
        super().__init__(program, agent_id)
        self.command = [program]
        self.label = f"roost.agent={agent_id}"
        inherited = {name: text for name, text in os.environ.items() if name.lower() in INHERITED}
        # Without the agent's registry logins, which are not for every user to borrow.
        self.environment = inherited | {"PATH": SYSTEM_PATH, "DOCKER_CONFIG": "/nonexistent"}

    def job(self, supervisor: Supervisor, sandbox: str, memory_limit_mb: int | None) -> Job:
        return EngineJob(self, supervisor, sandbox, memory_limit_mb)

    def ask(self, *arguments: str) -> str:
        return subprocess.run(
            [*self.command, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=self.environment,
            cwd="/",
            timeout=COMMAND_SECONDS,
            check=True,
            errors="replace",
        ).stdout

    def end_leftovers(self) -> None:
        if found := self.ask("ps", "--all", "--quiet", f"--filter=label={self.label}").split():
            self.ask("rm", "--force", "--volumes", *found)

    @abstractmethod
    def own_options(self, image: Image) -> list[str]:
        """Those of `create` that the two engines spell differently."""

    @abstractmethod
    def image_words(self, image: Image) -> str:
        """Shell text for the words of `create` that name the image."""


class Docker(Engine):
    name = "docker"
    runs_folders = False

    @classmethod
    def locate(cls, name: str) -> str | None:
        """Many machines have the client without an engine."""
        return super().locate(name) if "/" in name or os.path.exists(DOCKER_SOCKET) else None

    def own_options(self, image: Image) -> list[str]:
        return [f'--gpus="device={",".join(image.gpus)}"'] if image.gpus else []

    def image_words(self, image: Image) -> str:
        return shlex.join(["--", image.name.removeprefix(DOCKER)])


class Podman(Engine):
    name = "podman"

    def __init__(self, program: str, agent_id: str) -> None:
        super().__init__(program, agent_id)
        self.has_init = bool(shutil.which("catatonit", path=f"{INIT_FOLDERS}:{SYSTEM_PATH}"))
        self.keeps_limits = os.geteuid() == 0
        self.command.append("--default-mounts-file=/dev/null")  # it may list the host's secrets
        if not os.path.isdir("/run/systemd/system"):
            self.command.append("--cgroup-manager=cgroupfs")
        # crun refuses a host with both versions of cgroups.
        if os.path.isdir("/sys/fs/cgroup/unified") and shutil.which("runc", path=SYSTEM_PATH):
            self.command.append("--runtime=runc")

    def own_options(self, image: Image) -> list[str]:
        # Podman would raise both, which fails where root may not. It lowers its own to pid_max.
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        bounds = (*resource.getrlimit(resource.RLIMIT_NPROC), int(read("/proc/sys/kernel/pid_max")))
        tasks = min(bound for bound in bounds if bound > 0)
        return [
            *("--cgroups=no-conmon", "--image-volume=ignore", "--http-proxy=false", "--quiet"),
            *("--systemd=false", f"--authfile={image.notes}/logins"),
            *(f"--ulimit=nofile={files}:{files}", f"--ulimit=nproc={tasks}:{tasks}"),
            *(f"--device=nvidia.com/gpu={gpu}" for gpu in image.gpus),
            *([] if os.geteuid() == 0 else ["--userns=keep-id"]),
        ]

    def image_words(self, image: Image) -> str:
        if not image.name.startswith(DOCKER):
            return shlex.join(["--rootfs", "--", image.name])
        # With docker:// before it, a name such as dir:5000/x cannot mean a file of the agent's.
        reference = image.name.removeprefix(DOCKER)
        if has_host(reference):
            return shlex.join(["--", image.name])
        # Podman would match a short name with an image that any user has pulled from anywhere.
        built_here = shlex.quote(f"localhost/{reference}")
        exists = f"{shlex.join(self.command)} image exists {built_here}"
        otherwise = shlex.quote(f"docker.io/{reference}")
        return f'-- "{DOCKER}$({exists} && echo {built_here} || echo {otherwise})"'
