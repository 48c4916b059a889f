"""Tells the rest of the portal what has changed, once it is committed.

These are hints: listeners read the database, and the dispatcher also sweeps it. Between
processes, orders travel by PostgreSQL's NOTIFY, so that no job waits for Redis.
"""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import msgspec
from django.conf import settings
from django.db import transaction

from . import sql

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
ORDERS = ("batch_order", "pool_order")
CHANNEL = "roost_orders"
_IDS_PER_NOTICE = 500  # one holds under 8,000 bytes
_listeners: list[Listener] = []
_relays: list[Listener] = []


def subscribe(listener: Listener) -> Callable[[], None]:
    """The listener runs on the committing thread, so it must only hand the change on."""
    _listeners.append(listener)
    return lambda: _listeners.remove(listener)


def publish(kind: Kind, ids: Iterable[int] = ()) -> None:
    change = Change(kind, frozenset(ids))
    if kind in ORDERS and settings.ROOST_REDIS_URL:
        for some in list(sql.chunks(list(change.ids), _IDS_PER_NOTICE)) or [[]]:
            notice = msgspec.json.encode((kind, some)).decode()
            sql.run("SELECT pg_notify(%s, %s)", [CHANNEL, notice])

    def committed() -> None:
        deliver(change)
        for relay in () if kind in ORDERS else _relays:
            relay(change)

    transaction.on_commit(committed)


def deliver(change: Change) -> None:
    """To this process alone."""
    for listener in tuple(_listeners):
        listener(change)


def forward_to(relay: Listener) -> None:
    """It carries this process's changes, other than orders, to the other processes."""
    _relays.append(relay)


def from_notice(payload: str) -> Change:
    return msgspec.json.decode(payload, type=Change)


def batch_changed(batch: int) -> None:
    publish("batch_order", [batch])
    publish("batch", [batch])


def machine_changed(machine: int) -> None:
    publish("pool_order")
    publish("machine", [machine])


def pool_changed() -> None:
    publish("pool_order")
