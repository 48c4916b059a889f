"""What holds a job back whatever the machine. Each gate lets it pass, or gives its reason."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from roost.reasons import Reason

from .lanes import Lane, Waiter
from .pool import Budget, Clock, Pool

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
        if (most := account.max_cores) is None:
            continue
        if lack := _lack(pool, account, waiter, cores, cores, account.cores, most):
            capped = f"{most} core{'' if most == 1 else 's'}"
            return _throttled(f"An admin has capped {account.name} at {capped}: {lack}")
    return None


def _lack(
    pool: Pool, budget: Budget, waiter: Waiter, cores: int, needed: int, used: int, most: int
) -> str:
    """Why a cap or a limit has too little left, if it has."""
    kept = _earmarked(pool, budget, waiter, cores)
    if used + kept + needed <= most:
        return ""
    if needed > most:
        return f"it needs {needed}, so it waits until an admin raises that."
    in_use = f"{used} {'is' if used == 1 else 'are'} in use"
    if used + needed <= most:
        return f"{in_use}, and more is kept for a larger job that has waited longer."
    is_kept = any(_is_for(lane, waiter, cores) for lane in pool.earmarks)
    return f"{in_use}, and it needs {needed}." + (" Room is being kept for it." if is_kept else "")


def _is_for(lane: Lane, waiter: Waiter, cores: int) -> bool:
    return lane.waiter == waiter and lane.count > 0 and cores >= lane.head.request.cpus


def _earmarked(pool: Pool, budget: Budget, waiter: Waiter, cores: int) -> int:
    """For others. One earmark yields only to older ones, so no two jobs wait for each other."""
    kept = 0
    for lane, earmark in pool.earmarks.items():
        if _is_for(lane, waiter, cores):
            break
        kept += earmark.amounts.get(budget, 0)
    return kept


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
        most = limit.max_running
        if most is not None and (
            lack := _lack(pool, limit, waiter, cores, amount, limit.running, most)
        ):
            return _throttled(f'The pool\'s limit "{name}" is {most}: {lack}')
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


def waits_for_more_than_budgets(pool: Pool, waiter: Waiter, clock: Clock) -> bool:
    others = (check for check in GATES if check not in (caps, named_limits))
    return any(check(pool, waiter, 1, clock) for check in others)


def cores_allowed(pool: Pool, waiter: Waiter, cores: int) -> float:
    """To a job of at least so many `cores`."""
    left = (
        each.max_cores - each.cores - _earmarked(pool, each, waiter, cores)
        for each in waiter.accounts
        if each.max_cores is not None
    )
    return min(left, default=math.inf)


def note_start(pool: Pool, waiter: Waiter, now: float) -> None:
    if waiter.terms.max_starts_per_second:
        waiter.batch.line.pace.start(now)
    for name, _ in waiter.terms.limits:
        pool.limits[name].pace.start(now)
