from typing import Any

from django.core.management.base import BaseCommand, CommandError

from portal.jobs import invariants


class Command(BaseCommand):
    help = "Check that batches, jobs, attempts and results agree."

    def handle(self, *args: Any, **options: Any) -> None:
        if violations := invariants.check():
            raise CommandError("\n".join(violations))
        self.stdout.write("All invariants hold.")
