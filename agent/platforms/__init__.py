"""Everything that depends on the operating system, behind `base.Platform`."""

import sys

from agent.errors import AgentError
from agent.platforms.base import Platform


def native() -> type[Platform]:
    if sys.platform == "linux":
        from agent.platforms.linux.system import Linux

        return Linux
    raise AgentError(f"The agent runs on Linux, and this system is {sys.platform}.")
