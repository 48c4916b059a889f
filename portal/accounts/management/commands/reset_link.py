from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from portal.accounts import queries, resets
from portal.commands import PortalCommand


class Command(PortalCommand):
    help = "Makes a link with which a user chooses a new password. The last line is the link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")

    def handle(self, *, name: str, **options: Any) -> None:
        user = queries.user_named(name)
        link = settings.ROOST_URL + resets.create_link(user)
        self.stdout.write(f"This link lets {user} choose a password once, within a day:\n{link}")
