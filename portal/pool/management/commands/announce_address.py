from argparse import ArgumentParser
from typing import Any

from portal import environment
from portal.commands import PortalCommand
from portal.pool import whereabouts
from portal.refusals import Refusal

MAX_ANNOUNCED = 8


class Command(PortalCommand):
    help = "Tells the agents of an address that the portal will move to. Without one, lists all."
    changing_options = ("url", "withdraw")

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url", metavar="URL", nargs="?")
        parser.add_argument("--withdraw", action="store_true", help="Takes the address back.")

    def handle(self, *, url: str | None, withdraw: bool, **options: Any) -> None:
        if url is not None:
            whereabouts.announce(_changed(whereabouts.announced(), _origin(url), withdraw))
        self.stdout.write(
            "Agents learn these addresses within 20 seconds, or when they next connect:"
        )
        for address in whereabouts.addresses():
            self.stdout.write(address)


def _origin(url: str) -> str:
    try:
        return environment.origin(url.strip())
    except ValueError:
        raise Refusal(f"{url!r} is not an address like https://roost.example.org:8000.") from None


def _changed(announced: list[str], url: str, withdraw: bool) -> list[str]:
    others = [each for each in announced if each != url]
    if withdraw and others == announced:
        raise Refusal(f"{url} was not announced.")
    if not withdraw and len(others) >= MAX_ANNOUNCED:
        raise Refusal(f"{MAX_ANNOUNCED} addresses are announced already. --withdraw one first.")
    return others if withdraw else [url, *others]
