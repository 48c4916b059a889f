"""Which machines hold which large inputs. It is only a hint, by which a job may save a download."""

from collections import Counter
from collections.abc import Iterable, Mapping

from .machines import Machine, Slot

Inputs = Mapping[str, int]  # a large file's `protocol.cache_key` -> its size


class Caches:
    def __init__(self) -> None:
        self._held: dict[Machine, set[str]] = {}
        self._holders: dict[str, dict[Machine, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._holders)

    def add(self, machine: Machine, keys: Iterable[str]) -> None:
        for key in keys:
            self._held.setdefault(machine, set()).add(key)
            self._holders.setdefault(key, {})[machine] = None

    def replace(self, machine: Machine, keys: Iterable[str]) -> None:
        for key in self._held.pop(machine, ()):
            del self._holders[key][machine]
            if not self._holders[key]:
                del self._holders[key]
        self.add(machine, keys)

    def savings(self, inputs: Inputs, slots: list[Slot]) -> Counter[Slot]:
        """The bytes that each would spare. For a rare file it names other slots too."""
        saved: Counter[Slot] = Counter()
        for key, size in inputs.items():
            holders = self._holders.get(key, {})
            if len(holders) < len(slots):
                holding = [slot for machine in holders for slot in machine.slots]
            else:
                holding = [slot for slot in slots if slot.machine in holders]
            saved.update(dict.fromkeys(holding, size))
        return saved
