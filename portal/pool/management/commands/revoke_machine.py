from argparse import ArgumentParser
from typing import Any

from portal.commands import PortalCommand
from portal.pool import actions
from portal.refusals import Refusal


class Command(PortalCommand):
    help = "Revokes a machine's credential and frees its name."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")

    def handle(self, *, name: str, **options: Any) -> None:
        machine = actions.enrolled().filter(name__iexact=name).first()
        if machine is None:
            raise Refusal(f'There is no machine named {name!r}. "roost status" lists them.')
        actions.revoke(machine)
        self.stdout.write(f"Revoked {machine}.")
