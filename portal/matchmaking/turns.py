"""Whose turn it is: groups, then their users, then each user's lanes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import heapify, heappop, heappush
from itertools import count, groupby
from typing import Any

from .lanes import Lane
from .pool import Seat
from .sharing import Account


class Turns:
    """Yields a lane for each job. A lane comes again only if `again` is called for it."""

    def __init__(self, seats: Mapping[Seat, Sequence[Lane]], now: float) -> None:
        self._seats, self._now = seats, now
        self._wanting: set[Lane] = set()
        self._ties = count()

    def again(self, lane: Lane) -> None:
        self._wanting.add(lane)

    def __iter__(self) -> Iterator[Lane]:
        for nice in (False, True):
            parties: dict[Account, list[tuple[Account, Iterator[Lane]]]] = {}
            for seat, lanes in self._seats.items():
                if seat.nice == nice:
                    parties.setdefault(seat.party, []).append((seat.user, self._of_user(lanes)))
            yield from self._fairly((each, self._fairly(users)) for each, users in parties.items())

    def _fairly(self, contenders: Iterable[tuple[Account, Iterator[Lane]]]) -> Iterator[Lane]:
        heap: list[Any] = [
            (account.turn(self._now), next(self._ties), account, lanes)
            for account, lanes in contenders
        ]
        heapify(heap)
        while heap:
            _, _, account, lanes = heappop(heap)
            cores = account.cores
            for lane in lanes:
                yield lane
                if heap and account.cores != cores:
                    heappush(heap, (account.turn(self._now), next(self._ties), account, lanes))
                    break

    def _of_user(self, lanes: Sequence[Lane]) -> Iterator[Lane]:
        """By priority; within one, the batch with the fewest cores, and then the oldest."""
        for _, equals in groupby(lanes, key=lambda lane: lane.order[0]):
            served: list[Any] = []
            for lane in equals:
                if lane.waiter.batch.cores:
                    self._keep(served, lane)
                else:
                    yield from self._offer(served, lane)
            while served:
                yield from self._offer(served, heappop(served)[-1])

    def _offer(self, served: list[Any], lane: Lane) -> Iterator[Lane]:
        yield lane
        if lane.count and lane in self._wanting:
            self._wanting.discard(lane)
            self._keep(served, lane)

    def _keep(self, served: list[Any], lane: Lane) -> None:
        heappush(served, (lane.waiter.batch.cores, lane.order, next(self._ties), lane))
