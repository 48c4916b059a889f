"""Sorts a pool's slots by what keeps a shape off each, clause by clause."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from roost.classad import Expr

from .filters import answer, trust, universe
from .machines import Machine, Slot
from .shapes import Shape
from .sizes import Request, amounts, size_text
from .why import Clause


class Demand(NamedTuple):
    """One thing that a job asks of a machine."""

    text: str
    command: str
    expression: Expr | None = None


@dataclass
class Kind:
    """Slots that look alike to the shape, and have one size."""

    unmet: frozenset[Demand]
    trusting: bool
    slots: list[Slot] = field(default_factory=list)


LOCAL = Demand("a local job runs on the machine that an admin names", "universe")
_COMMANDS = {"requirements": "requirements", "platformrequirements": "executable"}


def machines_of(kinds: Iterable[Kind]) -> set[Machine]:
    return {slot.machine for kind in kinds for slot in kind.slots}


class Survey:
    """Of the slots as they would be if empty."""

    def __init__(self, machines: Iterable[Machine], shape: Shape, now: float) -> None:
        self.shape, refusals = shape, shape.effort.refusals
        self.clauses = [Demand(each.text, _COMMANDS[name], each) for name, each, _ in shape.clauses]
        kinds: dict[object, Kind] = {}
        for slot in (slot for machine in machines for slot in machine.slots):
            met = [bool(answer(part, shape, slot, now, empty=True)) for _, _, part in shape.clauses]
            met.append(not universe(shape, slot, now, True))
            trusting = not trust(shape, slot, now, True)
            key = (*met, trusting, slot.total, slot if slot.devices else None)
            if key not in kinds:
                demands = zip([*self.clauses, LOCAL], met, strict=True)
                kinds[key] = Kind(frozenset(each for each, holds in demands if not holds), trusting)
            kinds[key].slots.append(slot)
        self.complete = shape.effort.refusals == refusals
        self.kinds = list(kinds.values())
        self.total = len(machines_of(self.kinds))
        self.names_amounts = True  # or else its words must hold for a whole `size_class`
        self._last_request: Request | None = None
        self._last_unmet: list[tuple[Kind, frozenset[Demand]]] = []
        totals = (kind.slots[0].total.basics for kind in self.kinds)
        self._sizes = [sorted(set(each)) for each in zip(*totals, strict=True)]

    def size_class(self, request: Request) -> object:
        """Equal for requests that the same slots could hold."""
        return *map(bisect_left, self._sizes, request.basics), request.extras, request.flexible

    def demands(self, request: Request) -> list[Demand]:
        sizes = [] if request.flexible else list(_size_demands(request).values())
        flexible = [_FLEXIBLE] if request.flexible else []
        return [*sizes, *flexible, *self.clauses, *([LOCAL] if self.shape.local else [])]

    def unmet(self, request: Request) -> list[tuple[Kind, frozenset[Demand]]]:
        """One answer asks this several times, and a pool may have a kind for each machine."""
        if request != self._last_request:
            sizes, self._last_request = _size_demands(request), request
            self._last_unmet = [
                (kind, kind.unmet | self._lacks(kind.slots[0], request, sizes))
                for kind in self.kinds
            ]
        return self._last_unmet

    def _lacks(self, slot: Slot, request: Request, sizes: dict[str, Demand]) -> set[Demand]:
        if request.flexible:
            return set() if slot.could_hold(request, self.shape) else {_FLEXIBLE}
        wanted = amounts(request)
        return {each for name, each in sizes.items() if self.has(slot, name) < wanted[name]}

    def has(self, slot: Slot, name: str) -> int:
        if name in slot.devices:
            return len(slot.suitable_devices(name, self.shape, empty=True))
        return amounts(slot.total).get(name, 0)

    def table(self, request: Request) -> list[Clause]:
        """The demands that remove a machine, and the user's own in any case."""
        unmet = self.unmet(request)
        rows = []
        for demand in self.demands(request):
            meeting = machines_of(kind for kind, failed in unmet if demand not in failed)
            if len(meeting) < self.total or demand.command == "requirements":
                rows.append(Clause(demand.text, self.total - len(meeting), demand.command))
        return rows


_FLEXIBLE = Demand("its request_cpus, request_memory and request_disk", "request_memory")


def amount_text(name: str, amount: int) -> str:
    if name in ("memory", "disk"):
        return size_text(amount * 1024 if name == "memory" else amount)
    return str(amount)


def _size_demands(request: Request) -> dict[str, Demand]:
    return {
        name: Demand(f"request_{name} = {amount_text(name, amount)}", f"request_{name}")
        for name, amount in amounts(request).items()
    }
