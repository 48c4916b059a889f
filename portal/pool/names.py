"""The names of groups and limits, which also stand in lists, expressions and addresses."""

import re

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
