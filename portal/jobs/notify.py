"""Tells the rest of the process what has changed, once it is committed.

These are hints: listeners read the database, and the dispatcher also sweeps it.
"""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from django.db import transaction

Kind = Literal[
    "batch",  # counters, jobs or attempts; by batch id
    "log",  # a running job wrote; by job id
    "machine",  # its state, advert or use; by machine id
    "batch_order",  # a user's action, which the dispatcher must follow; by batch id
    "pool_order",  # an admin changed machines, layers, shares or limits; no ids
]


class Change(NamedTuple):
    kind: Kind
    ids: frozenset[int]


Listener = Callable[[Change], None]
_listeners: list[Listener] = []


def subscribe(listener: Listener) -> Callable[[], None]:
    """The listener runs on the committing thread, so it must only hand the change on."""
    _listeners.append(listener)
    return lambda: _listeners.remove(listener)


def publish(kind: Kind, ids: Iterable[int] = ()) -> None:
    change = Change(kind, frozenset(ids))

    def deliver() -> None:
        for listener in tuple(_listeners):
            listener(change)

    transaction.on_commit(deliver)


def batch_changed(batch: int) -> None:
    publish("batch_order", [batch])
    publish("batch", [batch])


def machine_changed(machine: int) -> None:
    publish("pool_order")
    publish("machine", [machine])


def pool_changed() -> None:
    publish("pool_order")
