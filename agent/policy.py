"""What the owner's policy wants done with a running job. No I/O, so it holds offline too."""

import math
import time
from typing import NamedTuple

from agent import events as e
from agent.runner import Attempt, State
from roost.classad import Ad, Value
from roost.protocol import Outcome

PREEMPTED = "The machine's PREEMPT policy evicted the job."


class Case(NamedTuple):
    """An attempt at one moment, with the ads that the policy is evaluated over."""

    attempt: Attempt
    now: float
    slot: Ad
    job: Ad

    def ad(self, activity: str | None = None) -> Ad:
        """With an `activity`, the slot as it would be on entering that."""
        attempt, now = self.attempt, self.now
        # The timers run on the monotonic clock, so a jump of time() moves these along with it.
        epoch = int(time.time())
        began = epoch - int(now - (now if attempt.began is None else attempt.began))
        values: dict[str, Value] = {
            "State": "Preempting" if attempt.state is State.STOPPING else "Claimed",
            "Activity": activity or _activity(attempt),
            "EnteredCurrentActivity": epoch - (0 if activity else int(now - attempt.entered)),
            "EnteredCurrentState": began,
            "JobStart": began,
            "TotalJobRunTime": int(attempt.run_seconds(now)),
            "TotalJobSuspendTime": int(attempt.suspended_seconds(now)),
            "TotalSuspensions": attempt.suspensions,
        }
        if attempt.state is State.STOPPING:
            values["EnteredCurrentState"] = values["EnteredCurrentActivity"]
        return Ad(values, self.slot)

    def holds(self, name: str, activity: str | None = None) -> bool:
        ad = self.ad(activity)
        expression = ad.lookup(name)
        return expression is not None and expression.holds(ad, self.job)

    def wants_suspension(self, activity: str | None = None) -> bool:
        return self.holds("WANT_SUSPEND", activity) and self.holds("SUSPEND", activity)

    def max_grace(self) -> float:
        return _seconds(self.ad().evaluate("MachineMaxVacateTime", self.job), math.inf)

    def retirement(self) -> float:
        """The run time that the job is promised. It may ask for less."""
        ad = self.ad()
        promised = _seconds(ad.evaluate("MaxJobRetirementTime", self.job), 0)
        return min(promised, _seconds(self.job.evaluate("MaxJobRetirementTime", ad), math.inf))


def _seconds(value: Value, otherwise: float) -> float:
    return max(value, 0) if isinstance(value, int | float) else otherwise


def _activity(attempt: Attempt) -> str:
    if attempt.state is State.STOPPING:
        return "Vacating" if attempt.polite else "Killing"
    if attempt.state is State.SUSPENDED:
        return "Suspended"
    return "Retiring" if attempt.retiring else "Busy"


def is_lenient(slot: Ad) -> bool:
    """Whether the slot's policy leaves every job alone."""
    return slot.find("suspend") is False and slot.find("preempt") is False


def rule(case: Case, paused: bool) -> e.Ruling | None:
    """The next step, in the order of HTCondor's startd."""
    attempt, name = case.attempt, case.attempt.claim.attempt
    if attempt.state is State.STOPPING:
        kill = attempt.polite and attempt.retiring and case.holds("KILL")
        return e.Halt(name, Outcome.EVICTED, force=True) if kill else None
    if attempt.state not in (State.RUNNING, State.SUSPENDED):
        return None
    suspended = attempt.state is State.SUSPENDED
    if attempt.retiring:
        if attempt.run_seconds(case.now) >= case.retirement():
            return e.Halt(name, Outcome.EVICTED, attempt.retiring, not case.holds("WANT_VACATE"))
    elif (suspended or not case.holds("WANT_SUSPEND")) and case.holds("PREEMPT"):
        return e.Retire(name, PREEMPTED)
    if not suspended:
        by_policy = case.wants_suspension()
        return e.Suspend(name, by_policy) if by_policy or paused else None
    if paused or (attempt.by_policy and not case.holds("CONTINUE")):
        return None
    # A job that would be suspended again at once stays so, where HTCondor would flap.
    return None if case.wants_suspension("Busy") else e.Continue(name)
