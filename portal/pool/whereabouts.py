"""Where machines can find the portal, today and after a move."""

import time
from functools import lru_cache

from django.conf import settings
from django.http import HttpRequest

from portal.data_folder import DataFolder
from portal.pages.addresses import portal_address
from portal.tls import authority
from roost import protocol
from roost.addresses import is_loopback

LISTENING = "other_addresses"  # a value in the data folder, which each `roost up` writes
_ANNOUNCED = "announced_addresses"


def public_address(request: HttpRequest | None = None) -> str:
    """The address to give to another machine. "" if none is known."""
    seen = portal_address(request) if request else ""
    return seen if seen and not is_loopback(seen) else settings.ROOST_URL or seen


def announced() -> list[str]:
    return DataFolder(settings.ROOST_DATA).recall(_ANNOUNCED).split()


def announce(addresses: list[str]) -> None:
    DataFolder(settings.ROOST_DATA).store(_ANNOUNCED, "\n".join(addresses))


def addresses() -> list[str]:
    others = DataFolder(settings.ROOST_DATA).recall(LISTENING).split()
    known = dict.fromkeys(filter(None, [settings.ROOST_URL, *announced(), *others]))
    return list(known)[: protocol.MAX_ADDRESSES]


def for_agents() -> protocol.Whereabouts:
    """At most a second old, since every heartbeat asks."""
    return _read(int(time.monotonic()))


@lru_cache(maxsize=1)
def _read(_second: int) -> protocol.Whereabouts:
    return protocol.Whereabouts(authority=authority.current().certificate, addresses=addresses())
