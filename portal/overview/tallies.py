"""Adds up core-seconds by what came of them, and waits by their length, as the dispatcher works."""

from bisect import bisect_left
from collections import defaultdict

from portal.jobs import sql

ATTEMPTS = "attempts"
USEFUL = "useful"
WASTES = FAILED, CUT_OFF, STOPPED = "failed", "cut_off", "stopped"
WAIT_SECONDS = (10, 60, 600, 3600, 86400)
WAITS = tuple(f"wait_{index}" for index in range(len(WAIT_SECONDS) + 1))
_HOUR = 3600
_LONGEST_SECONDS = 400 * 86400


class Tallies:
    def __init__(self) -> None:
        self._amounts: defaultdict[tuple[int, int, str], float] = defaultdict(float)

    def started(self, owner: int, wall: float, waited: float) -> None:
        self._amounts[int(wall // _HOUR), owner, WAITS[bisect_left(WAIT_SECONDS, waited)]] += 1

    def ended(self, owner: int, wall: float, what: str, cores: int, seconds: float) -> None:
        """A long attempt counts in each of the hours in which it ran."""
        start = wall - min(seconds, _LONGEST_SECONDS)
        self._amounts[int(wall // _HOUR), owner, ATTEMPTS] += 1
        for hour in range(int(start // _HOUR), int(wall // _HOUR) + 1):
            overlap = min(wall, (hour + 1) * _HOUR) - max(start, hour * _HOUR)
            self._amounts[hour, owner, what] += cores * overlap

    def write(self) -> None:
        sql.run_many(
            "INSERT INTO overview_tally (hour, owner_id, what, amount) VALUES (%s, %s, %s, %s)"
            " ON CONFLICT (hour, owner_id, what)"
            " DO UPDATE SET amount = overview_tally.amount + excluded.amount",
            [(*key, amount) for key, amount in self._amounts.items()],
        )
        self._amounts.clear()
