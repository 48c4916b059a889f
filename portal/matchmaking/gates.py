"""What holds a job back whatever the machine. Each gate lets it pass, or gives its reason."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from roost.reasons import Reason

from .lanes import Waiter
from .pool import Clock, Pool

_LAST_DATE = 250_000_000_000


class Gate(NamedTuple):
    reason: Reason
    message: str
    opens_at: float = math.inf  # where time alone opens it


def local_jobs(pool: Pool, waiter: Waiter, cores: int, clock: Clock) -> Gate | None:
    if waiter.terms.shape.local and not waiter.batch.owner.may_run_local_jobs:
        message = "It is a local job. An admin must first allow its owner to run those."
        return Gate(Reason.NOT_TRUSTED, message)
    return None


def trial(pool: Pool, waiter: Waiter, cores: int, clock: Clock) -> Gate | None:
    if waiter.after_trial:
        batch = waiter.batch
        message = f"It waits for the batch's trial: the first {batch.trial_jobs:,} of its jobs."
        if batch.trial_held is not None:
            message += f" Job {batch.id}.{batch.trial_held} is held. Release or remove it."
        return Gate(Reason.TRIAL, message)
    return None


def deferral(pool: Pool, waiter: Waiter, cores: int, clock: Clock) -> Gate | None:
    due = waiter.terms.not_before
    if due is None or due <= clock.wall:
        return None
    date = datetime.fromtimestamp(min(due, _LAST_DATE), UTC)
    message = f"Its deferral_time is {date:%Y-%m-%d %H:%M:%S} UTC."
    return Gate(Reason.DEFERRED, message, clock.now + due - clock.wall)


def caps(pool: Pool, waiter: Waiter, cores: int, clock: Clock) -> Gate | None:
    for account in waiter.accounts:
        if account.max_cores is not None and account.cores + cores > account.max_cores:
            return Gate(
                Reason.THROTTLED,
                f"An admin has capped {account.name} at {account.max_cores} cores:"
                f" {account.cores} are in use, and it needs {cores}.",
            )
    return None


def batch_limits(pool: Pool, waiter: Waiter, cores: int, clock: Clock) -> Gate | None:
    batch, terms = waiter.batch, waiter.terms
    if terms.max_running and batch.line.running >= terms.max_running:
        return _throttled(f"max_running lets {terms.max_running:g} of these jobs run at once.")
    if terms.max_materialize and batch.line.running + batch.held_after_running >= (
        terms.max_materialize
    ):
        limit = f"{terms.max_materialize:g}"
        return _throttled(f"max_materialize lets {limit} of these jobs run or be held at once.")
    if terms.max_idle and waiter.untried and batch.held_after_running >= terms.max_idle:
        held = batch.held_after_running
        return _throttled(f"Held jobs ({held}) fill max_idle. Release or remove them.")
    if rate := terms.max_starts_per_second:
        batch.line.pace.set_rate(rate)
        if (ready := batch.line.pace.ready_at()) > clock.now:
            return _throttled(f"max_starts_per_second starts {rate:g} jobs a second.", ready)
    return None


def named_limits(pool: Pool, waiter: Waiter, cores: int, clock: Clock) -> Gate | None:
    for name, amount in waiter.terms.limits:
        limit = pool.limits[name]
        if limit.max_running is not None and limit.running + amount > limit.max_running:
            return _throttled(
                f'The pool\'s limit "{name}" is {limit.max_running}:'
                f" {limit.running} are in use, and it needs {amount}."
            )
        if (ready := limit.pace.ready_at()) > clock.now:
            rate = f"{limit.max_starts_per_second:g}"
            return _throttled(f'The pool\'s limit "{name}" starts {rate} jobs a second.', ready)
    return None


def _throttled(message: str, opens_at: float = math.inf) -> Gate:
    return Gate(Reason.THROTTLED, message, opens_at)


GATES: tuple[Callable[[Pool, Waiter, int, Clock], Gate | None], ...] = (
    local_jobs,
    trial,
    deferral,
    caps,
    batch_limits,
    named_limits,
)


def closed_gate(pool: Pool, waiter: Waiter, cores: int, clock: Clock) -> Gate | None:
    for check in GATES:
        if gate := check(pool, waiter, cores, clock):
            return gate
    return None


def cores_allowed(waiter: Waiter) -> float:
    capped = (each.max_cores - each.cores for each in waiter.accounts if each.max_cores is not None)
    return min(capped, default=math.inf)


def note_start(pool: Pool, waiter: Waiter, now: float) -> None:
    if waiter.terms.max_starts_per_second:
        waiter.batch.line.pace.start(now)
    for name, _ in waiter.terms.limits:
        pool.limits[name].pace.start(now)
