"""Notes which jobs each move touched, for the event feed: one row, however many they are.

Callers hold the batch's lock. So one batch's entries commit in the order of their ids, though
those of different batches do not. That is why a reader keeps a cursor for each batch.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from . import sql

Span = tuple[int, int, int]  # the first proc, how many follow on from it, and their attempt or 0
_INSERT = (
    "INSERT INTO jobs_feedentry (batch_id, at, kind, jobs, reason_code, reason_subcode, message)"
    " VALUES (%s, %s, %s, %s, %s, %s, %s)"
)


def spans(jobs: Iterable[tuple[int, int]]) -> list[Span]:
    """From pairs of proc and attempt."""
    found: list[Span] = []
    for proc, attempt in sorted(jobs):
        if found and (last := found[-1])[0] + last[1] == proc and last[2] == attempt:
            found[-1] = last[0], last[1] + 1, attempt
        else:
            found.append((proc, 1, attempt))
    return found


def note(
    batch: int,
    at: Any,
    kind: str,
    jobs: list[Span],
    code: str = "",
    message: str = "",
    subcode: int = 0,
) -> None:
    if jobs:
        told = "" if kind == "failed" and jobs[0][2] else message  # that of an exit is long
        listed = msgspec.json.encode(jobs).decode()
        sql.run(_INSERT, [batch, at, kind, listed, str(code), subcode, told])
