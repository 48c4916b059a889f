"""Run by an old agent, with the new agent's Python: does this one work on this machine?

Its arguments, a version and a settings file, are a promise to every earlier release.
"""

import sys
from pathlib import Path

from agent import cli, platforms, startup  # noqa: F401 (that they load is part of the trial)
from agent.errors import AgentError
from agent.settings import Configuration
from roost import __version__


def check(version: str, config: Path) -> None:
    if version != __version__:
        raise AgentError(f"The installer holds version {__version__}, and not {version}.")
    Configuration(config, "trial", platforms.native().describe())


if __name__ == "__main__":
    try:
        check(sys.argv[1], Path(sys.argv[2]))
    except AgentError as error:
        sys.exit(str(error))
