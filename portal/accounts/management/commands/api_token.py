from argparse import ArgumentParser
from typing import Any

from portal.accounts import actions, queries
from portal.commands import PortalCommand


class Command(PortalCommand):
    help = "Makes another API token for a user. The last line is the token."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")

    def handle(self, *, name: str, **options: Any) -> None:
        user = queries.user_named(name)
        _, secret = actions.create_token(user, "roost manage api_token")
        self.stdout.write(f"A new API token for {user}:\n{secret}")
