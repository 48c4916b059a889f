"""How long a batch has left, if its jobs go on as its latest did and it keeps its slots."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from django.db.models import F
from django.utils import timezone

from .misfits import has_misfits
from .models import LIVE, Attempt, Batch, Job, State, job_id

_SAMPLES = 200
_OVERRUN = 0.25  # a job that has outlasted all others is given this much of its time again


def seconds_left(batch: Batch) -> float | None:
    """None until a job has ended, while none runs, and while one fits no machine.

    Held jobs do not count.
    """
    if not batch.running or not (batch.completed or batch.failed):
        return None
    if batch.idle and has_misfits(batch.pk):
        return None
    keys = job_id(batch.pk, 0), job_id(batch.pk, batch.total)
    state = State.COMPLETED if batch.completed else State.FAILED
    ended = Job.objects.filter(state=state, pk__range=keys, tries__number=F("result"))
    spans = ended.order_by("-pk").values_list("tries__claimed", "tries__ended")[:_SAMPLES]
    taken = [max(0.0, (end - start).total_seconds()) for start, end in spans if start and end]
    claims = Attempt.objects.filter(LIVE, job__gte=keys[0], job__lt=keys[1])
    now = timezone.now()
    ages = [max(0.0, (now - at).total_seconds()) for at in claims.values_list("claimed", flat=True)]
    return round(predict(taken, ages, batch.idle), 1) if taken and ages else None


def predict(taken: Sequence[float], ages: Sequence[float], waiting: int) -> float:
    """From the time that ended jobs held a slot, and the time that running ones have so far."""
    taken = sorted(taken)
    sums = [0.0, *accumulate(taken)]

    def rest(age: float) -> float:
        outlasted = bisect_right(taken, age)
        if outlasted == len(taken):
            return age * _OVERRUN
        return (sums[-1] - sums[outlasted]) / (len(taken) - outlasted) - age

    free_at, mean = sorted(map(rest, ages)), sums[-1] / len(taken)
    rounds, extra = divmod(waiting, len(free_at))
    return max(free_at[-1], free_at[extra - 1] + mean if extra else 0) + rounds * mean
