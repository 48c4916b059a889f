from argparse import ArgumentParser
from typing import Any

from portal.accounts import actions
from portal.commands import PortalCommand
from portal.db import write


class Command(PortalCommand):
    help = "Adds a user. The last line is their API token."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("--admin", action="store_true", help="Makes the user an admin.")

    def handle(self, *, name: str, admin: bool, **options: Any) -> None:
        with write():
            user = actions.add_user(name, is_admin=admin)
            _, secret = actions.create_token(user, "First token")
        self.stdout.write(
            f"Added the {'admin' if admin else 'user'} {user}. "
            f'For the browser, run "roost manage sign_in_link {user}". API token:\n{secret}'
        )
