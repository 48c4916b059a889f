from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from portal.audit import trail
from portal.backups import moving, reports
from portal.data_folder import DataFolder


class Command(BaseCommand):
    help = 'Moves the data of a "roost up", which may be running, into this empty portal.'
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("old", metavar="DIR", type=Path, help="The old portal's data folder.")
        parser.add_argument("--blobs", type=Path, help="Its ROOST_BLOBS, if that was set.")
        parser.add_argument(
            "--despite-damage", action="store_true", help="Moves even if some files are lost."
        )

    def handle(
        self, *, old: Path, blobs: Path | None, despite_damage: bool, **options: Any
    ) -> None:
        folder = DataFolder(old.expanduser().resolve())
        copied = moving.move(folder, blobs, despite_damage=despite_damage)
        trail.record("admin.command", "move_to_production", str(folder.path))
        if copied.lacking:
            self.stdout.write(f"Left behind, as damaged or missing: {len(copied.lacking):,} files.")
        self.stdout.write(
            f"Moved the database and {reports.amount(copied)}. Start the production services now.\n"
            f'Leave "roost up" running until every machine has connected: it sends them on to\n'
            f"{settings.ROOST_URL}"
        )
