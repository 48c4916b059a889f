from typing import Any

from django.core.management import CommandParser
from django.core.management.commands import migrate

from portal.backups import taking
from portal.schema import Schema


class Command(migrate.Command):
    help = "Makes or upgrades the database, after backing it up into the data folder."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--no-backup", action="store_true", help="Upgrades without a backup.")

    def handle(self, *args: Any, **options: Any) -> None:
        schema = Schema()
        if not any(options[name] for name in ("no_backup", "plan", "check_unapplied")):
            taking.take_before_upgrade(schema)
        super().handle(*args, **options)
