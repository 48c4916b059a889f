"""What `run` and `doctor` were asked, completed from an installer's invitation."""

import os
import socket
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from agent import invitation
from agent.errors import AgentError


def tidy_address(text: str) -> str:
    try:
        parts = urlsplit(text.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise AgentError(f'"{text}" is not an address such as https://HOST:8000 or http://HOST:8000')


@dataclass(frozen=True)
class Options:
    state: Path
    portal: str | None = None
    token: str | None = None
    name: str | None = None
    config: Path | None = None
    proxy: str | None = None
    exit_when_idle: float | None = None

    def completed(self) -> Self:
        """The command line wins, then the environment, then the invitation."""
        left = invitation.read(self.state) or invitation.Invitation("")
        tokens = (self.token, os.environ.get("ROOST_JOIN_TOKEN"), left.token)
        return replace(
            self,
            portal=self.portal or (tidy_address(left.portal) if left.portal else None),
            token=next(filter(None, ((each or "").strip() for each in tokens)), None),
            name=self.name or left.name,
        )

    def address(self, remembered: str) -> str:
        if not (self.portal or remembered):
            raise AgentError("No portal is known. Give its address with --portal.")
        return self.portal or remembered

    def machine_name(self, enrolled: str | None) -> str:
        return enrolled or self.name or socket.gethostname()
