"""Finds out, as a job would, which interpreters and container runtimes there are."""

import shutil
import sys
from typing import NamedTuple

from agent import errands
from agent.platforms.base import Platform
from agent.workspace import Workspace
from roost.classad import Value

PRINT_PYTHON_VERSION = (
    "import sys; assert sys.version_info >= (3, 6); print(sys.version.split()[0])"
)


class Interpreters(NamedTuple):
    python: str | None
    attributes: dict[str, Value]


async def find_interpreters(chosen: str, platform: Platform, workspace: Workspace) -> Interpreters:
    """`chosen` is the only Python to try, unless it is empty."""

    def on_path(*names: str) -> list[str]:
        return [path for name in names if (path := shutil.which(name, path=platform.job_path))]

    python, found = None, dict[str, Value]()
    usual = [*on_path(*platform.python_names), sys.executable]
    for each in (on_path(chosen) or [chosen]) if chosen else usual:
        argv = [each, "-I", "-S", "-c", PRINT_PYTHON_VERSION]
        answer = await errands.probe(argv, platform, workspace)
        if answer.exit.code == 0:
            python, found["PythonVersion"] = each, answer.output[-40:]
            break
    for shell in on_path(*platform.powershell_names)[:1]:
        # Not 0, with which Wine's stand-in ends whatever it is told.
        answer = await errands.probe(
            [shell, "-NoProfile", "-Command", "exit 7"], platform, workspace
        )
        found["HasPowerShell"] = answer.exit.code == 7
    return Interpreters(python, found | await platform.find_runtimes())
