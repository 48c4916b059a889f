"""How people name a batch ("7") and a job ("7.3")."""

import re

MAX_AT_ONCE = 10_000
_ID = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?")


def parse(text: str | float) -> tuple[int, int | None]:
    """The batch, and the job's number within it if one is named. Raises ValueError."""
    # As a number, 7.10 is 7.1.
    match = None if isinstance(text, float) else _ID.fullmatch(str(text).strip())
    if match is None:
        raise ValueError(
            f'{str(text)[:40]!r} is not an ID. Write a batch as "7", and a job as "7.3".'
        )
    return int(match[1]), None if match[2] is None else int(match[2])
