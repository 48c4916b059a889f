from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from portal import schema
from portal.audit import trail
from portal.backups import reports, verifying
from portal.backups.folder import Backup


class Command(BaseCommand):
    help = "Checks the database and every file of the portal, which may be running, or of a backup."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        either = parser.add_mutually_exclusive_group()
        either.add_argument("backup", metavar="BACKUP", type=Path, nargs="?")
        either.add_argument(
            "--repair-from",
            type=Path,
            metavar="DIR",
            help="Replaces the portal's damaged files from a backup folder or a data folder.",
        )

    def handle(self, *, backup: Path | None, repair_from: Path | None, **options: Any) -> None:
        if backup:
            verdict = verifying.of_backup(Backup.find(backup))
            advice = "Delete the damaged files under blobs/, and back up again."
        else:
            schema.require_current()
            verdict = verifying.of_portal(repair_from)
            advice = "--repair-from DIR takes damaged blobs from a backup."
        if verdict.repaired:
            trail.record("admin.command", "verify", f"repaired: {verdict.repaired}")
            self.stdout.write(f"Repaired: {verdict.repaired:,}.")
        reports.fail_on(verdict.faults, f"Blobs checked: {verdict.checked:,}. Faults:", advice)
        self.stdout.write(f"Blobs checked: {verdict.checked:,}. All is sound.")
