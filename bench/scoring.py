"""Samples, the targets that they are held to, and how both are printed."""

import operator
import statistics
from dataclasses import dataclass, field
from typing import Literal

Bound = Literal["at least", "at most"]
_HOLDS = {"at least": operator.ge, "at most": operator.le}


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass
class Series:
    name: str
    unit: str
    samples: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        low, high, count = min(self.samples), max(self.samples), len(self.samples)
        spread = f"{shown(low)} to {shown(high)}, n={count}" if count > 1 else "run once"
        return f"{self.name:<56}{shown(self.median):>9} {self.unit:<7}({spread})"


@dataclass
class Verdict:
    """With no bound, it only states a ratio."""

    name: str
    value: float
    unit: str
    bound: Bound | None = None
    target: float = 0

    @property
    def met(self) -> bool | None:
        return bool(_HOLDS[self.bound](self.value, self.target)) if self.bound else None

    def __str__(self) -> str:
        line = f"{self.name:<56}{shown(self.value):>9} {self.unit:<7}"
        if not self.bound:
            return line.rstrip()
        return f"{line}{'MET' if self.met else 'MISSED'}: {self.bound} {self.target:g}"


class Sheet:
    """One row's results."""

    def __init__(self) -> None:
        self.series: dict[str, Series] = {}
        self.verdicts: list[Verdict] = []

    def add(self, name: str, unit: str, *samples: float) -> None:
        self.series.setdefault(name, Series(name, unit)).samples += samples

    def ratio(
        self, name: str, over: str, under: str, bound: Bound | None = None, target: float = 0
    ) -> None:
        """Of two series' medians. It is left out if either was not measured."""
        if over in self.series and under in self.series:
            value = self.series[over].median / self.series[under].median
            self.verdicts.append(Verdict(name, value, "x", bound, target))

    def limit(self, name: str, of: str, most: float) -> None:
        """No sample may be higher."""
        series = self.series[of]
        self.verdicts.append(Verdict(name, max(series.samples), series.unit, "at most", most))

    def lines(self) -> list[str]:
        return [*(f"   {s}" for s in self.series.values()), *(f"=> {v}" for v in self.verdicts)]

    def as_json(self) -> dict[str, object]:
        return {
            "series": [vars(each) | {"median": each.median} for each in self.series.values()],
            "verdicts": [vars(each) | {"met": each.met} for each in self.verdicts],
        }
