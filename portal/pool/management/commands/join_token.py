from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from portal.accounts import queries
from portal.commands import PortalCommand
from portal.pool import actions
from portal.refusals import Refusal

MAX_DAYS = 3650


class Command(PortalCommand):
    help = "Makes a token with which machines enrol. The last line is the token."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--owner", metavar="NAME", help="Who owns the machines. Default: the first admin.")
        add("--uses", type=int, default=actions.DEFAULT_USES, help="Default: %(default)s.")
        add("--days", type=float, default=actions.DEFAULT_DAYS, help="Default: %(default)s.")
        add("--group", default="", metavar="NAME", help="The group that the machines join.")
        add("--approve", action="store_true", help="Each machine waits for an admin's approval.")

    def handle(
        self,
        *,
        owner: str | None,
        uses: int,
        days: float,
        group: str,
        approve: bool,
        **options: Any,
    ) -> None:
        user = queries.first_admin() if owner is None else queries.user_named(owner)
        if user is None:
            raise Refusal('There is no admin yet. Run "roost manage add_user NAME --admin".')
        if not 0 < days <= MAX_DAYS:
            raise Refusal(f"--days must be above 0 and at most {MAX_DAYS}.")
        expires = timezone.now() + timedelta(days=days)
        _, secret = actions.create_join_token(
            user, expires=expires, max_uses=uses, machine_group=group, needs_approval=approve
        )
        self.stdout.write(
            f"Owner: {user}. Uses: {uses}. Expires: {expires:%Y-%m-%d %H:%M} UTC. To join:\n"
            f"  roost-agent run --portal {settings.ROOST_URL or 'URL'} --token TOKEN --state DIR\n"
            f"where TOKEN is:\n{secret}"
        )
