from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from portal.accounts import actions, queries
from portal.commands import PortalCommand


class Command(PortalCommand):
    help = "Makes a link that signs a user in once. The last line is the link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")

    def handle(self, *, name: str, **options: Any) -> None:
        user = queries.user_named(name)
        link = settings.ROOST_URL + actions.create_sign_in_link(user)
        self.stdout.write(f"This link signs {user} in once, within a day:\n{link}")
