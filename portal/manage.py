"""The entry point behind `roost manage` and `manage.py`."""

import os
import sys

from django.core.management import execute_from_command_line
from django.db import OperationalError

from portal.audit import origin
from portal.data_folder import DataFolder
from portal.refusals import Refusal


def run(argv: list[str]) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    try:
        if argv[1:2] == ["migrate"]:
            DataFolder.from_environment().create()
        with origin.acting(origin.of_command()):
            execute_from_command_line(argv)
    except Refusal as refusal:
        print(refusal.message, file=sys.stderr)
        sys.exit(2)
    except OperationalError as error:
        print(f"Cannot use the database: {str(error).strip()}", file=sys.stderr)
        sys.exit(2)
