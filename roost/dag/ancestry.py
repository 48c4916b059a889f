"""Which nodes come before which, and so whose files a node may see."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .nodes import ROOT, STAGES, Node, Stage

_LAST = 0xFFFFFF
_MAX_REMEMBERED = 500_000


class Link(NamedTuple):
    scope: int
    parents: frozenset[int]
    depth: int  # a FINAL node is the deepest

    @classmethod
    def of(cls, node: Node) -> "Link":
        return cls(node.scope, frozenset(node.parents), _LAST if node.final else node.depth)


def rank_of(node: Node, rank_of_scope: str) -> str:
    """Ranks sort as text, each after those of all that must end before it."""
    return f"{at_stage(rank_of_scope, 'job')}{Link.of(node).depth:06x}"


def at_stage(rank: str, stage: Stage) -> str:
    return f"{rank}{STAGES.index(stage)}"


class Ancestry:
    def __init__(self, links: Mapping[int, Link]) -> None:
        self._links = links
        self._inner: dict[int, list[int]] = {}
        for number, link in links.items():
            if number != ROOT:
                self._inner.setdefault(link.scope, []).append(number)
        self._known: set[tuple[int, int]] = set()  # pairs of ancestor and descendant

    def precedes(self, earlier: int, node: int) -> bool:
        """Also true of a subdag and a node within it, both ways: ranks tell those apart."""
        theirs, own = self.enclosing(earlier), self.enclosing(node)
        for one, other in zip(theirs, own, strict=False):
            if one != other:
                return self._reaches(one, other)
        return True

    def enclosing(self, number: int) -> list[int]:
        """From the outermost subdag that holds it down to itself."""
        found = []
        while number != ROOT:
            found.append(number)
            number = self._links[number].scope
        return found[::-1]

    def _reaches(self, ancestor: int, node: int) -> bool:
        """Each way that is found is remembered, so the next node soon meets a known one."""
        links, depth = self._links, self._links[ancestor].depth
        if links[node].depth == _LAST:
            return True
        pending, below = [node], {node: node}
        for number in pending:
            parents = links[number].parents
            if ancestor in parents or (ancestor, number) in self._known:
                if len(self._known) > _MAX_REMEMBERED:
                    self._known.clear()
                while number != node:
                    self._known.add((ancestor, number))
                    number = below[number]
                self._known.add((ancestor, node))
                return True
            above = [each for each in parents if each not in below and links[each].depth > depth]
            below |= dict.fromkeys(above, number)
            pending += above
        return False

    def among(self, candidates: Iterable[int], node: int) -> set[int]:
        """Those that precede the node. Many are found by one walk."""
        wanted = set(candidates)
        if len(wanted) < 10:
            return {each for each in wanted if self.precedes(each, node)}
        return wanted.intersection(self.related(node))

    def related(self, node: int) -> Iterator[int]:
        """All of which `precedes` is true."""
        enclosing = self.enclosing(node)
        yield from enclosing[:-1]
        pending = [node, *(each for number in enclosing for each in self._above([number]))]
        for number in pending:
            yield number
            pending += self._inner.get(number, ())

    def overtaken(self, writers: Iterable[int]) -> set[int]:
        """Those that end before another of them starts. It ignores what holds what."""
        ways = {writer: self.enclosing(writer) for writer in writers}
        steps = {number for way in ways.values() for number in way}
        floor: dict[int, int] = {}
        for link in map(self._links.__getitem__, steps):
            floor[link.scope] = min(link.depth, floor.get(link.scope, link.depth))
        above = self._above(steps, floor)
        return {writer for writer, way in ways.items() if not above.isdisjoint(way)}

    def _above(self, nodes: Iterable[int], floor: Mapping[int, int] | None = None) -> set[int]:
        """Their ancestors within their own subdags, down to each subdag's `floor` of depth."""
        pending, found = list(nodes), set[int]()
        for number in pending:
            link = self._links[number]
            if floor and link.depth <= floor[link.scope]:
                continue
            if link.depth == _LAST:
                found.update(each for each in self._inner[link.scope] if each != number)
            else:
                pending += link.parents - found
                found |= link.parents
        return found
