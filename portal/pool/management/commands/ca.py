from argparse import ArgumentParser
from typing import Any

from portal.commands import PortalCommand
from portal.pool import actions
from portal.refusals import Refusal
from portal.tls import authority
from roost.addresses import fingerprint


class Command(PortalCommand):
    help = "Prints the certificate of the portal's own CA, or replaces that CA."
    changing_options = ("new", "forget_old")

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--new", action="store_true", help="Makes a new CA, for which the old one vouches.")
        add("--forget-old", action="store_true", help="Stops serving under earlier CAs.")
        add("--force", action="store_true", help="Forgets them though machines rely on them.")

    def handle(self, *, new: bool, forget_old: bool, force: bool, **options: Any) -> None:
        if new and forget_old:
            raise Refusal("Give --new first, and --forget-old once the machines have learnt of it.")
        own = authority.replace() if new else authority.current()
        if forget_old:
            if own.predecessors and not force:
                _require_all_told(own)
            own = authority.forget_predecessors()
        self.stdout.write(f"SHA-256 fingerprint: {fingerprint(own.certificate)}")
        self.stdout.write(f"Pin: {own.pin}")
        self.stdout.write(f"Earlier CAs that still vouch for it: {len(own.predecessors)}")
        self.stdout.write(own.certificate)


def _require_all_told(own: authority.Authority) -> None:
    behind = actions.enrolled().exclude(told_pin=own.pin).values_list("name", flat=True)
    if names := sorted(behind):
        raise Refusal(
            f"{len(names):,} of the machines have not learnt of the new CA: "
            f"{', '.join(names[:20])}. Wait until they have connected, or add --force and start "
            "each with a new join token."
        )
