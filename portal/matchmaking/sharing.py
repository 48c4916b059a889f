"""Fair share: users and groups pay for their cores by what they have used lately."""

import math
from dataclasses import dataclass

HALF_LIFE_SECONDS = 24 * 3600
_DECAY = math.log(2) / HALF_LIFE_SECONDS
_LEAST_PRICE = 0.5  # in cores, so that a first minute of use is no great difference


def decayed(usage: float, seconds: float) -> float:
    return usage * math.exp(-_DECAY * max(0, seconds))


@dataclass(eq=False)
class Account:
    """A user's or a group's standing."""

    name: str
    weight: float = 1
    max_cores: int | None = None
    usage: float = 0  # core-seconds, as of `settled`
    settled: float = 0
    cores: int = 0
    lanes: int = 0
    newcomer: bool = False  # it had nothing in the pool, and has not been served since
    served: float = -math.inf
    unsaved: bool = False  # it has used cores since its usage was stored
    may_run_local_jobs: bool = False
    groups: tuple["Account", ...] = ()

    def settle(self, now: float) -> None:
        if now > self.settled:
            kept = decayed(1, now - self.settled)
            self.usage = self.usage * kept + self.cores * (1 - kept) / _DECAY
        self.settled = now

    def charge(self, cores: int, now: float) -> None:
        self.settle(now)
        self.cores += cores
        self.unsaved = True

    def turn(self, now: float) -> tuple[bool, float, float]:
        """The lowest goes first. Under steady demand, cores follow the weights."""
        self.settle(now)
        lately = self.usage * _DECAY / self.weight
        return not self.newcomer, self.cores / self.weight * (lately + _LEAST_PRICE), lately

    def group_for(self, named: str) -> "Account | None":
        """The one of its groups that a job names, or else its first."""
        wanted = named.removeprefix("group_")
        for group in self.groups:
            if group.name.lower() in (named, wanted):
                return group
        return self.groups[0] if self.groups else None
