"""The entry point behind `roost manage` and `manage.py`."""

import os

from django.core.management import execute_from_command_line


def run(argv: list[str]) -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    execute_from_command_line(argv)
