"""The order of Roost's releases."""

import re


def release(version: str) -> tuple[int, int, int]:
    """The three numbers that a version begins with. Anything else is older than every release."""
    found = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", version)
    return (int(found[1]), int(found[2]), int(found[3])) if found else (0, 0, 0)
