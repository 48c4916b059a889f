from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from portal.audit import trail
from portal.backups import reports, restoring
from portal.backups.folder import Backup


class Command(BaseCommand):
    help = "Fills an empty portal from a backup."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "folder", metavar="DIR", type=Path, help="One backup, or a folder of them: its newest."
        )

    def handle(self, *, folder: Path, **options: Any) -> None:
        backup = Backup.find(folder)
        copied = restoring.restore(backup)
        trail.record("admin.command", "restore", str(backup.path))
        self.stdout.write(f"Restored the database and {reports.amount(copied)} from {backup.path}.")
        reports.fail_on(
            copied.lacking,
            "These blobs are damaged or missing in the backup:",
            'If another folder has them, run "roost manage verify --repair-from DIR".',
        )
        self.stdout.write("Start the portal now.")
