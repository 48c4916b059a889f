"""What Roost's management commands share."""

from typing import Any

from django.core.management import BaseCommand, CommandError

from portal import schema
from portal.refusals import Refusal


class PortalCommand(BaseCommand):
    """Works on an existing portal's database. A refusal exits 2, as in the CLI."""

    requires_system_checks = []  # they import every view, which doubles a command's start

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            schema.require_current()
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.message, returncode=2) from None
