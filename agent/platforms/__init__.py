"""Everything that depends on the operating system, behind `base.Platform`."""

import sys

from agent.errors import AgentError
from agent.platforms.base import Platform


def native() -> type[Platform]:
    if sys.platform == "linux":
        from agent.platforms.linux.system import Linux

        return Linux
    if sys.platform == "win32":
        from agent.platforms.windows.system import Windows

        return Windows
    raise AgentError(f"The agent runs on Linux and Windows, and this system is {sys.platform}.")
