"""Many nodes share a description. Where only their macros differ, it is read once for all."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from roost.submit import shielding
from roost.submit.macros import Definition
from roost.submit.step import StepRecord

from .descriptions import moved
from .nodes import Node

# The first nodes get all the advice there is. Each later one is still tried before submit.
_READ_IN_FULL = 10
_DEPENDS_ON_MACROS = re.compile(
    r"^[ \t]*((if|elif|@?include)\b|(error|warning)[ \t]*:|queue\b([^\n]*[$\\]|.*matching))",
    re.I | re.M,
)


def macros_of(node: Node, own: Sequence[Definition]) -> list[Definition] | None:
    """None if one of them builds on an earlier value of itself."""
    found = list(own)
    for key, each in node.variables.items():
        if "$" in each.text and key.lstrip("+") in each.text.lower():
            return None
        name = f"MY.{each.name[1:]}" if each.name[0] == "+" else each.name
        found.append(Definition(name, each.text, each.place.file, each.place.line))
    return found


class Pattern:
    """Of the nodes that have one description, one folder, and macros of the same names."""

    def __init__(self, text: str) -> None:
        self._is_plain = not _DEPENDS_ON_MACROS.search(text)
        self._learnt = 0
        self._records: list[tuple[StepRecord, list[int]]] = []  # with where each macro stands
        self.reads: list[str] = []

    @property
    def is_known(self) -> bool:
        return self._is_plain and self._learnt >= _READ_IN_FULL

    def learn(self, records: Sequence[StepRecord], macros: Sequence[Definition]) -> None:
        """If the description or an override sets one of these macros itself, it stays unknown."""
        self._records, self._learnt = [], self._learnt + 1
        for record in records if self._is_plain else ():
            places = {each: place for place, each in enumerate(record.macros)}
            self._is_plain &= all(each in places for each in macros)
            self._records.append((record, [places.get(each, 0) for each in macros]))

    def fill(self, macros: Sequence[Definition], first: int) -> list[StepRecord]:
        shields, filled = any(shielding.is_shielded(each.text) for each in macros), []
        for record, places in self._records:
            own = list(record.macros)
            for place, each in zip(places, macros, strict=True):
                own[place] = each
            changed = replace(record, macros=own, shields=record.shields or shields)
            filled.append(moved(changed, first))
        return filled
