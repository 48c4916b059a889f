"""When a changed ad is worth sending. Hundreds of machines report to one portal."""

import random
from collections.abc import Iterable, Mapping

from agent.sensing import SENSED
from roost.classad import Ad, Expr, Value, tree
from roost.classad.operators import COMPARISONS

DRIFT_SECONDS = 30  # between adverts that only keep the portal's figures roughly right
BURST = 20  # adverts for probes' values, which are earned back one in every
EARNING_SECONDS = 5
AT_THE_DESK_SECONDS = 60
_TESTS = (*COMPARISONS, "=?=", "=!=")


def turning_points(ad: Ad, probed: Iterable[str] = ()) -> list[Expr]:
    """The parts of Start and Rank that a sensed or probed value can turn, whatever the job."""
    changing = SENSED.union(map(str.lower, probed))
    parts = [start] if (start := ad.lookup("start")) else []
    for name in sorted(ad.closure(("start", "rank"))):
        if isinstance(expression := ad.find(name), Expr):
            nodes = (node for level in tree.levels(expression.node) for node in level)
            parts += [
                Expr(n) for n in nodes if isinstance(n, tree.Chain) and n.operators[0] in _TESTS
            ]
    return [part for part in parts if not changing.isdisjoint(ad.closure(part.references.all))]


def _drifted(old: Mapping[str, Value], new: Mapping[str, Value]) -> bool:
    def pair(name: str) -> tuple[float, float]:
        was, now = (each.get(name, 0) for each in (old, new))
        assert isinstance(was, int | float)
        assert isinstance(now, int | float)
        return was, now

    loads = map(pair, ("LoadAvg", "ForeignLoadAvg"))
    at_desk = {idle < AT_THE_DESK_SECONDS for idle in pair("KeyboardIdle")}
    return len(at_desk) > 1 or any(abs(now - was) > max(0.5, was / 4) for was, now in loads)


class Pacer:
    def __init__(self, now: float) -> None:
        self._answers: list[Value] = []
        self._sensed: Mapping[str, Value] = {}
        self._sent_at = self._earned_at = now
        self._credit: float = BURST
        self._spread = 1.0
        self.owed = False  # a probe's value has changed since the last advert

    def sent(self, answers: list[Value], sensed: Mapping[str, Value], now: float) -> None:
        self._answers, self._sensed, self._sent_at, self.owed = answers, sensed, now, False
        self._spread = random.uniform(0.9, 1)  # machines that started together drift apart

    def due(
        self, answers: list[Value], sensed: Mapping[str, Value], now: float, interval: float
    ) -> bool:
        """`answers` are those at the turning points."""
        self._credit = min(BURST, self._credit + (now - self._earned_at) / EARNING_SECONDS)
        self._earned_at, age = now, now - self._sent_at
        if answers != self._answers or age >= interval * self._spread:
            return True
        if self.owed and self._credit >= 1:
            self._credit -= 1
            return True
        return age >= DRIFT_SECONDS and _drifted(self._sensed, sensed)
