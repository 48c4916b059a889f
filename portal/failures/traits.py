"""What failed jobs' parameters have in common, that the completed jobs' do not."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from roost.failure_records import Trait

MAX_TRAITS = 4
MAX_NAMES = 40
_MAX_VALUES = 3
_MAX_VALUE_LENGTH = 200
_MOST = 0.9  # of a group, for a value to be common to it
_LEAST_CONTRAST = 0.25
_CHANCE = 0.02  # a set or a range that luck gives more often than this says nothing
Row = Mapping[str, str]


class _Column:
    def __init__(self, rows: Sequence[Row], name: str) -> None:
        self.counts = Counter(row[name] for row in rows if name in row)

    @cached_property
    def numbers(self) -> list[tuple[float, str]]:
        """In order, each as often as it occurs."""
        found = []
        for text, count in self.counts.items():
            try:
                number = float(text)
            except ValueError:
                continue
            if math.isfinite(number):
                found += [(number, text)] * count
        return sorted(found)

    def within(self, low: float, high: float) -> int:
        def value(pair: tuple[float, str]) -> float:
            return pair[0]

        numbers = self.numbers
        return bisect_right(numbers, high, key=value) - bisect_left(numbers, low, key=value)

    def is_beyond(self, low: float, high: float) -> bool:
        numbers = self.numbers
        return bool(numbers) and (low > numbers[-1][0] or high < numbers[0][0])


class Baseline:
    """The completed jobs' rows, counted once for all groups."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._columns: dict[str, _Column] = {}

    def traits(self, rows: Sequence[Row]) -> list[Trait]:
        """The most telling first."""

        def contrast(trait: Trait) -> float:
            return trait.jobs / len(rows) - trait.completed / max(1, len(self._rows))

        found = []
        for name in list(rows[0] if rows else ())[:MAX_NAMES]:
            if name not in self._columns:
                self._columns[name] = _Column(self._rows, name)
            rare = filter(self._is_mostly_lacked, self._candidates(name, rows))
            best = max(rare, key=contrast, default=None)
            if best and contrast(best) >= _LEAST_CONTRAST:
                found.append(best)
        # Beside one that explains it all, a weaker one is most likely chance.
        whole = [trait for trait in found if contrast(trait) == 1]
        return (whole or sorted(found, key=contrast, reverse=True))[:MAX_TRAITS]

    def _candidates(self, name: str, rows: Sequence[Row]) -> Iterator[Trait]:
        own, size = _Column(rows, name), len(rows)
        ranked = own.counts.most_common(_MAX_VALUES)
        if ranked[0][1] >= _MOST * size:
            yield self._of_values(name, ranked[:1])
        if not self._rows or len(own.counts) == 1:
            return
        if len(own.counts) <= min(_MAX_VALUES, size / 2):
            trait = self._of_values(name, ranked)
            if self._is_unlikely(trait):
                yield trait
        if len(own.numbers) == size:
            (low, least), (high, greatest) = own.numbers[0], own.numbers[-1]
            inside = self._columns[name].within(low, high)
            bounds = _cut([least, greatest])
            trait = Trait(name=name, values=bounds, is_range=True, jobs=size, completed=inside)
            # Two neighbours have nothing between them by luck, so a pair must lie beyond the rest.
            if self._is_unlikely(trait) and (size > 2 or self._columns[name].is_beyond(low, high)):
                yield trait

    def _of_values(self, name: str, counted: list[tuple[str, int]]) -> Trait:
        return Trait(
            name=name,
            values=_cut(sorted(value for value, _ in counted)),
            jobs=sum(count for _, count in counted),
            completed=sum(self._columns[name].counts[value] for value, _ in counted),
        )

    def _is_mostly_lacked(self, trait: Trait) -> bool:
        return 2 * trait.completed < max(1, len(self._rows))

    def _is_unlikely(self, trait: Trait) -> bool:
        """That so many jobs, picked at random, would fall in so small a part of the batch."""
        share = trait.completed / len(self._rows)
        return trait.jobs * share ** (trait.jobs - 1) < _CHANCE


def _cut(values: Iterable[str]) -> list[str]:
    return [value[:_MAX_VALUE_LENGTH] for value in values]
