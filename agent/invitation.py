"""What an installer leaves in the state folder: where the portal is, and how to enrol there."""

import os
from pathlib import Path

import msgspec

from agent.errors import AgentError
from agent.files import private

FILE = "join.json"


class Invitation(msgspec.Struct, omit_defaults=True):
    portal: str
    token: str | None = None
    name: str | None = None


def read(state: Path) -> Invitation | None:
    try:
        return msgspec.json.decode((state / FILE).read_bytes(), type=Invitation)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (msgspec.DecodeError, ValueError):
        raise AgentError(
            f"{state / FILE} is damaged. Write it anew with "
            "`roost-agent-setup join --portal URL --token TOKEN`."
        ) from None


def save(state: Path, invitation: Invitation) -> None:
    fresh = state / f"{FILE}.new"
    with open(fresh, "wb", opener=private) as file:
        file.write(msgspec.json.encode(invitation))
        file.flush()
        os.fsync(file.fileno())
    fresh.replace(state / FILE)


def erase_token(state: Path) -> None:
    if (invitation := read(state)) and invitation.token:
        save(state, msgspec.structs.replace(invitation, token=None))
