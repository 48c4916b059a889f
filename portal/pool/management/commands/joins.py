from typing import Any

from portal.commands import PortalCommand
from portal.pool import actions
from portal.pool.models import RefusedJoin


class Command(PortalCommand):
    help = "Lists the machines that wait for approval, and those that were refused."
    changing_options = ()

    def handle(self, **options: Any) -> None:
        waiting = [
            f"  {each.code}  {each.name}, from {each.address}, at {each.asked:%Y-%m-%d %H:%M} UTC"
            for each in actions.waiting().order_by("pk")
        ]
        refused = [
            f"  {each.last:%Y-%m-%d %H:%M} UTC  {each.name}, from {each.address or 'unknown'}"
            f" ({each.count}x): {each.message}"
            for each in RefusedJoin.objects.order_by("-last")
        ]
        for title, lines in (("Waiting for approval", waiting), ("Refused", refused)):
            self.stdout.write("\n".join([f"{title}:", *(lines or ["  none"])]))
