from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from portal.audit import trail
from portal.backups import reports, taking
from portal.commands import PortalCommand
from portal.refusals import Refusal


class Command(PortalCommand):
    help = "Adds a backup to a folder, while the portal runs. Only new files are copied."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", metavar="DIR", type=Path)
        parser.add_argument(
            "--keep", type=int, metavar="N", help="Deletes all but the newest N backups there."
        )

    def handle(self, *, folder: Path, keep: int | None, **options: Any) -> None:
        if keep is not None and keep < 1:
            raise Refusal("--keep takes a number from 1 up.")
        backup, copied = taking.take(folder, keep)
        trail.record("admin.command", "backup", str(backup.path))
        self.stdout.write(f"Backed up the database, and copied {reports.amount(copied)} anew, as")
        self.stdout.write(str(backup.path))
        reports.fail_on(
            copied.lacking,
            "The backup lacks these blobs, which are damaged or missing on the portal:",
            'Run "roost manage verify".',
        )
