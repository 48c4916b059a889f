"""The agent as a service of its machine: setting it up, and upgrading it."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent.installation.base import System


def native() -> "System":
    if sys.platform == "win32":
        from agent.installation.windows import Windows

        return Windows()
    from agent.installation.linux import Linux

    return Linux()
