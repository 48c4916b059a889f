"""Keeps a part of a cap or of a named limit for a large job that small ones keep overtaking."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from .gates import waits_for_more_than_budgets
from .lanes import Lane, Waiter
from .machines import Slot
from .pool import Budget, Clock, Earmark, Pool
from .starvation import could_run, loses_patience, may_add_to


class _Need(NamedTuple):
    budget: Budget
    amount: int
    used: int
    most: int


def _needs(pool: Pool, waiter: Waiter, cores: int) -> Iterator[_Need]:
    for account in waiter.accounts:
        if account.max_cores is not None:
            yield _Need(account, cores, account.cores, account.max_cores)
    for name, amount in waiter.terms.limits:
        if (limit := pool.limits[name]).max_running is not None:
            yield _Need(limit, amount, limit.running, limit.max_running)


def too_tight(pool: Pool, lane: Lane) -> set[Budget]:
    """Those that have room for a smaller job than the lane's first, and not yet for that."""
    return {
        need.budget
        for need in _needs(pool, lane.waiter, lane.head.request.cpus)
        if 0 < need.most - need.used < need.amount <= need.most
    }


def overtake(
    pool: Pool, passed: Lane, tight: set[Budget], taker: Waiter, slot: Slot, clock: Clock
) -> bool:
    """A job is about to start on `slot`. Whether it must leave its part to `passed` instead."""
    if passed in pool.earmarks or tight.isdisjoint(need.budget for need in _needs(pool, taker, 1)):
        return False
    if not passed.count or not loses_patience(passed, clock.now):
        return False
    # While it waits for other machines anyway, an earmark would only leave the budget unused.
    request, shape = passed.head.request, passed.waiter.terms.shape
    for each in chain([slot], (each for each in pool.open_slots if each.fits(request, shape))):
        if earmark := _earmark(pool, passed, each, clock):
            pool.earmarks[passed] = earmark
            return True
    passed.overtaken = 0
    return False


def review(pool: Pool, clock: Clock) -> None:
    """Ends those whose jobs would not start even so."""
    for lane, (slot, _) in list(pool.earmarks.items()):
        if earmark := lane.count and _earmark(pool, lane, slot, clock):
            pool.earmarks[lane] = earmark
        else:
            del pool.earmarks[lane]


def _earmark(pool: Pool, lane: Lane, slot: Slot, clock: Clock) -> Earmark | None:
    machine = slot.machine
    if not machine.available or machine.advert.max_jobs == 0 or slot not in machine.slots:
        return None
    if not could_run(lane, slot, clock.now) or not may_add_to(lane, machine):
        return None
    cores = slot.total.cpus if slot.static else lane.head.request.cpus
    needs = list(_needs(pool, lane.waiter, cores))
    if not needs or any(need.amount > need.most for need in needs):
        return None
    if waits_for_more_than_budgets(pool, lane.waiter, clock):
        return None
    return Earmark(slot, {need.budget: need.amount for need in needs})
