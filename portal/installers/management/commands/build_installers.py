from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from portal.installers.building import msi
from portal.installers.building.build import build
from portal.installers.building.parts import Store
from portal.installers.shelf import Shelf
from portal.refusals import Refusal


class Command(BaseCommand):
    help = "Builds the agent's installers for Windows and Linux. It needs no database."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--out",
            type=Path,
            metavar="DIR",
            help="where they go (default: the data folder, from which the portal offers them)",
        )

    def handle(self, *, out: Path | None, **options: Any) -> None:
        shelf = Shelf(out) if out else Shelf.of_portal()
        try:
            if not out:
                settings.ROOST_DATA.mkdir(mode=0o700, parents=True, exist_ok=True)
            built = build(shelf, Store(channel=settings.ROOST_CONDA_CHANNEL), self.stdout.write)
        except Refusal as refusal:
            raise CommandError(refusal.message, returncode=2) from None
        except OSError as error:
            message = f"Cannot build the installers in {shelf.path}: {error}"
            raise CommandError(message, returncode=2) from None
        for installer in built:
            self.stdout.write(f"{installer.size / 1e6:5.1f} MB  {shelf.path / installer.file}")
        if missing := msi.missing_packages():
            raise CommandError(
                f"All but the MSI are built. It needs the package {' and '.join(missing)}: run "
                f'"{msi.how_to_install(missing)}", and build again.',
                returncode=2,
            )
