"""Bounds what live logs write to the database. What is skipped arrives with the whole log."""

from collections import defaultdict
from dataclasses import dataclass

JOB_BYTES_PER_SECOND = 16 * 2**10  # so a quiet job is never skipped for a loud one
USER_BYTES_PER_SECOND = 4 * 2**20  # beyond that, for all of a user's jobs together
_SAVED_SECONDS = 8
_LEAST_BYTES = 512  # what a row costs, however short


@dataclass(slots=True)
class Allowance:
    rate: int
    _spent_until: float = float("-inf")

    def take(self, size: int, now: float) -> bool:
        until = max(self._spent_until, now - _SAVED_SECONDS) + size / self.rate
        if until <= now:
            self._spent_until = until
        return until <= now


def for_a_job() -> Allowance:
    return Allowance(JOB_BYTES_PER_SECOND)


class LogRate:
    def __init__(self) -> None:
        self._users: dict[int, Allowance] = defaultdict(lambda: Allowance(USER_BYTES_PER_SECOND))

    def admits(self, user: int, job: Allowance, size: int, now: float) -> bool:
        size = max(size, _LEAST_BYTES)
        return job.take(size, now) or self._users[user].take(size, now)
