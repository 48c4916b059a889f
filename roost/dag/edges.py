"""The edges among the nodes of one subdag. Their number stays linear in the text."""

from collections.abc import Sequence

from roost.submit.findings import DescriptionError

from .nodes import Node, Place

_SHOWN_OF_A_CYCLE = 12


class Edges:
    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        self._places: dict[tuple[int, int], Place] = {}

    def add(self, parents: Sequence[int], children: Sequence[int], place: Place) -> None:
        if len(parents) > 1 and len(children) > 1:
            parents = [self.gather(parents, place)]
        for parent in parents:
            for child in children:
                if (parent, child) not in self._places:
                    self._places[parent, child] = place
                    self._nodes[parent].children.append(child)
                    self._nodes[child].parents.append(parent)

    def gather(self, parents: Sequence[int], place: Place) -> int:
        """A node that ends when all of these have."""
        if len(parents) == 1:
            return parents[0]
        self.add(parents, [join := self._join(place)], place)
        return join

    def spread(self, children: Sequence[int], place: Place) -> int:
        """A node after which all of these start."""
        if len(children) == 1:
            return children[0]
        self.add([join := self._join(place)], children, place)
        return join

    def _join(self, place: Place) -> int:
        self._nodes.append(Node("", "join", place))
        return len(self._nodes) - 1

    def set_depths(self) -> None:
        """Raises DescriptionError for a cycle."""
        nodes = self._nodes
        waiting = [len(node.parents) for node in nodes]
        ready = [number for number, count in enumerate(waiting) if not count]
        for number in ready:
            for child in nodes[number].children:
                nodes[child].depth = max(nodes[child].depth, nodes[number].depth + 1)
                waiting[child] -= 1
                if not waiting[child]:
                    ready.append(child)
        if len(ready) < len(nodes):
            raise self._cycle(waiting)

    def _cycle(self, waiting: list[int]) -> DescriptionError:
        """Each node that still waits has a parent that does, so going up must come round."""
        number, way = next(each for each, count in enumerate(waiting) if count), dict[int, int]()
        while number not in way:
            way[number] = len(way)
            number = next(each for each in self._nodes[number].parents if waiting[each])
        cycle = list(way)[way[number] :][::-1]
        order = {edge: position for position, edge in enumerate(self._places)}
        edges = list(zip(cycle, [*cycle[1:], cycle[0]], strict=True))
        closing = max(edges, key=order.__getitem__)
        start = cycle.index(closing[1])
        names = [name for each in cycle[start:] + cycle[:start] if (name := self._nodes[each].name)]
        if len(names) > _SHOWN_OF_A_CYCLE:
            names[_SHOWN_OF_A_CYCLE // 2 : -_SHOWN_OF_A_CYCLE // 2] = ["..."]
        message = (
            f"This line closes a cycle: {' -> '.join([*names, names[0]])}."
            " None of these nodes could ever start. Remove one of the dependencies."
        )
        return DescriptionError(self._places[closing].error("cycle", message))
