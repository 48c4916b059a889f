"""Computes something of a job's ad once for all jobs that agree on what it reads."""

from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

from roost.classad import UNDEFINED, Ad, Expr

T = TypeVar("T")
Attribute = Callable[[int, str], str | None]  # a proc and a lower-cased name -> its text
_MAX_REMEMBERED = 20_000


class Projection(Generic[T]):
    """`base` is what a step's jobs share; `attribute` gives the `varying` rest."""

    def __init__(
        self,
        base: Ad,
        varying: frozenset[str],
        attribute: Attribute,
        roots: Iterable[str],
        compute: Callable[[Ad], T],
    ) -> None:
        self._base, self._varying, self._attribute = base, varying, attribute
        self._compute = compute
        self._known: dict[tuple[tuple[str, str], ...], T] = {}
        self._read(Ad(dict.fromkeys(varying, UNDEFINED), base).closure(roots))

    def _read(self, names: frozenset[str]) -> None:
        self.reads = names
        self._differing = sorted(names & self._varying)

    @property
    def uniform(self) -> bool:
        """Whether it is the same for every job that has nothing of its own."""
        return not self._differing

    def of(self, proc: int, own: Mapping[str, str] | None = None) -> T:
        """`own`, by lower-cased name, wins over the step's attributes."""
        texts = {
            name: text
            for name in self._differing
            if (text := self._attribute(proc, name)) is not None
        }
        if own:
            texts.update((name, text) for name, text in own.items() if name in self.reads)
        key = tuple(texts.items())
        if key in self._known:
            return self._known[key]
        ad = Ad.from_text(texts, self._base)
        if any(isinstance(ad.find(name), Expr) for name in texts):
            further = Ad(dict.fromkeys(self._varying - texts.keys(), UNDEFINED), ad).closure(texts)
            if not further <= self.reads:
                self._read(self.reads | further)
                return self.of(proc, own)
        if len(self._known) >= _MAX_REMEMBERED:
            self._known.clear()
        self._known[key] = result = self._compute(ad)
        return result
