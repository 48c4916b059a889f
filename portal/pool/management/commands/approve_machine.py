from argparse import ArgumentParser
from typing import Any

from django.db.models import Q

from portal.commands import PortalCommand
from portal.pool import actions
from portal.refusals import Refusal


class Command(PortalCommand):
    help = "Lets in a machine that waits for approval, or turns it away."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("which", metavar="NAME_OR_CODE")
        parser.add_argument("--deny", action="store_true", help="Turns it away.")

    def handle(self, *, which: str, deny: bool, **options: Any) -> None:
        matching = actions.waiting().filter(
            Q(name__iexact=which) | Q(credential_digest__startswith=which.lower())
        )
        # A code goes before a name, which the machine chose for itself.
        found = [each for each in matching if each.code == which.lower()] or [
            each for each in matching if each.name.lower() == which.lower()
        ]
        if len(found) != 1:
            how_many = "Several machines wait" if found else "No machine waits"
            raise Refusal(f'{how_many} as {which!r}. "roost manage joins" lists their codes.')
        if deny:
            self.stdout.write(f"Denied {actions.deny(found[0].pk)}.")
        else:
            self.stdout.write(f"Approved {actions.approve(found[0].pk)}.")
