"""What Podman, Docker and Apptainer have in common."""

import shutil
from abc import ABC, abstractmethod
from typing import ClassVar

from agent.platforms.base import Image
from agent.platforms.linux.job import Job
from agent.platforms.linux.supervisor import Supervisor
from roost.images import Kind

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Runtime(ABC):
    name: ClassVar[str]
    kinds: ClassVar[frozenset[Kind]]  # of the images that jobs may name
    runs_folders: ClassVar[bool] = True  # and so can be tried without an image

    def __init__(self, program: str, agent_id: str) -> None:
        self.program, self.agent_id = program, agent_id

    @classmethod
    def locate(cls, name: str) -> str | None:
        return shutil.which(name) or shutil.which(name, path=SYSTEM_PATH)

    @abstractmethod
    def job(self, supervisor: Supervisor, sandbox: str, memory_limit_mb: int | None) -> Job: ...

    @abstractmethod
    def end_leftovers(self) -> None:
        """Remove the containers of this agent's earlier runs. It blocks, and raises on a fault."""


def mounts(image: Image) -> list[str]:
    """Each folder keeps its path, so the job's variables hold inside as they are."""

    def mount(path: str, *more: str) -> str:
        escaped = path.replace('"', '""')  # the option is a row of CSV
        return ",".join(("--mount=type=bind", f'"src={escaped}"', f'"dst={escaped}"', *more))

    return [*(mount(folder, "readonly") for folder in image.folders), mount(image.sandbox)]
