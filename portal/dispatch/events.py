"""What goes into the dispatcher, and what comes out. It touches no socket itself."""

from typing import NamedTuple

from portal.jobs.notify import Change
from roost import protocol


class Connected(NamedTuple):
    machine: int
    session: str
    hello: protocol.Hello


class Received(NamedTuple):
    machine: int
    session: str
    message: protocol.Heartbeat | protocol.Advert | protocol.Reports


class Disconnected(NamedTuple):
    machine: int
    session: str


class Undelivered(NamedTuple):
    """Claims that never left the portal."""

    attempts: list[str]


class Close(NamedTuple):
    code: int
    reason: str


class Send(NamedTuple):
    """To be done once the cycle is durable."""

    session: str
    message: protocol.FromPortal | protocol.Claims | Close


Event = Connected | Received | Disconnected | Undelivered | Change
CLOSE_TRY_AGAIN = 1013
