"""The names of groups and limits, which also stand in lists, expressions and addresses."""

import re

from portal.pool.models import ConfigLayer, Machine, Standing
from portal.refusals import Refusal
from roost.submit.findings import shown

MAX_LENGTH = 64
_NAME = re.compile(rf"\w[\w.-]{{0,{MAX_LENGTH - 1}}}", re.ASCII)


def checked(name: str, of: str) -> str:
    if not _NAME.fullmatch(name := name.strip()):
        raise Refusal(
            f"{shown(name)} cannot be a {of}'s name. Use up to {MAX_LENGTH} letters (A to Z), "
            "digits and . _ -, starting with a letter or a digit.",
            code="bad_name",
        )
    return name


def machine_groups() -> list[str]:
    """A group of machines exists while it has a machine or a layer."""
    holders = (
        Machine.objects.exclude(standing=Standing.REVOKED),
        ConfigLayer.objects.exclude(text=""),
    )
    found = {name for each in holders for name in each.values_list("group", flat=True).distinct()}
    return sorted(found - {""}, key=str.lower)


def machine_group(name: str) -> str:
    """As it is spelt already, so that "Lab" and "lab" are never two groups."""
    name = checked(name, "group")
    return next((each for each in machine_groups() if each.lower() == name.lower()), name)
