"""What Roost's management commands share."""

from typing import Any

from django.core.management import BaseCommand, CommandError

from portal import schema
from portal.audit import origin, trail
from portal.refusals import Refusal


class PortalCommand(BaseCommand):
    """Works on an existing portal's database. A refusal exits 2, as in the CLI."""

    requires_system_checks = []  # they import every view, which doubles a command's start

    # Every run is in the audit log, unless this names the only options that change something.
    changing_options: tuple[str, ...] | None = None

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            schema.require_current()
            with origin.acting(origin.of_command()) as source:
                output = super().execute(*args, **options)
                given = [name for name in self.changing_options or () if options.get(name)]
                if not source.recorded and (given or self.changing_options is None):
                    details = "; ".join(f"{name}: {options[name]}" for name in given)
                    trail.record("admin.command", self.__module__.rpartition(".")[2], details)
            return output
        except Refusal as refusal:
            raise CommandError(refusal.message, returncode=2) from None
