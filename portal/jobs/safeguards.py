"""Tells how a batch's trial stands, whether it has stopped itself, and which machines it bars."""

from collections import Counter

from django.db.models import Count, Min

from roost.reasons import Reason
from roost.records import Remark

from .causes import NO_FAULTS
from .models import PROC_MASK, Batch, Event, Job, State, Step, Trial, job_id

STOPS = (Reason.TRIAL_FAILED, Reason.MASS_FAILURE)


def barred(batch: Batch) -> list[str]:
    return list(batch.bars.order_by("pk").values_list("machine__name", flat=True))


def remarks(batch: Batch, machines: list[str]) -> list[Remark]:
    """None of them quotes a log. `machines` are the barred ones."""
    may_be_stopped = batch.held and (batch.trial == Trial.FAILED or batch.max_failures)
    held = _stopped(batch) if may_be_stopped else Counter()
    told = [_trial(batch, held[Reason.TRIAL_FAILED])] if batch.trial else []
    if count := held[Reason.MASS_FAILURE]:
        message = (
            f"The batch stopped itself on reaching max_failures = {batch.max_failures:,}."
            f" Failed so far: {_jobs(batch.failed)}."
            f" {_are_held(count)}"
        )
        told.append(Remark("mass_failure", message, count))
    if machines:
        is_one = len(machines) == 1
        message = (
            f"{', '.join(machines)} failed jobs that other machines complete, and"
            f" {'gets' if is_one else 'get'} no more of this batch. Those jobs run elsewhere,"
            " at no cost in retries."
        )
        told.append(Remark("barred", message))
    return told


def first_held_by_hand(batch: Batch) -> int | None:
    """By a person, or by its description."""
    keys, codes = (job_id(batch.pk, 0), job_id(batch.pk, batch.total)), NO_FAULTS - set(STOPS)
    rows = Job.objects.filter(pk__range=keys, state=State.HELD, reason_code__in=codes)
    if job := rows.only("pk").order_by("pk").first():
        return job.proc
    steps = batch.steps.filter(rest_state=State.HELD, rest_reason_code__in=codes)
    return min((step.rest.start for step in steps.defer("definition") if step.rest), default=None)


def trial_states(batch: int, size: int) -> dict[str, tuple[int, int]]:
    """By state, how many of the trial's jobs are in it, and the first of them."""
    rows = Job.objects.filter(pk__gte=job_id(batch, 0), pk__lt=job_id(batch, size))
    grouped = rows.values_list("state").annotate(Count("pk"), Min("pk"))
    found = {state: (count, key & PROC_MASK) for state, count, key in grouped}
    if sum(count for count, _ in found.values()) < size:  # some have no row yet
        for step in Step.objects.filter(batch=batch, first__lt=size).defer("definition"):
            if rest := range(step.rest.start, min(step.stop, size)):
                count, first = found.get(step.rest_state, (0, rest.start))
                found[step.rest_state] = count + len(rest), min(first, rest.start)
    return found


def trial_was_removed(batch: Batch) -> bool:
    return trial_states(batch.pk, batch.trial_jobs).keys() == {State.REMOVED}


def _trial(batch: Batch, held: int) -> Remark:
    trial = f"trial of {_jobs(batch.trial_jobs)}"
    if batch.trial == Trial.RUNNING:
        message = f"A {trial} runs first. The rest start if it goes well."
        if batch.held and (stuck := trial_states(batch.pk, batch.trial_jobs).get(State.HELD)):
            message += f" Its job {batch.pk}.{stuck[1]} is held. Release or remove it."
        return Remark("trial_running", message)
    if batch.trial == Trial.FAILED:
        outcome = "was removed, and so proved nothing" if trial_was_removed(batch) else "failed"
        message = f"The {trial} {outcome}." + (f" {_are_held(held)}" if held else "")
        return Remark("trial_failed", message, held)
    events = Event.objects.filter(batch=batch, proc=None, kind="trial_passed")
    sizes = events.order_by("-pk").values_list("message", flat=True).first() or ""
    return Remark("trial_passed", f"The {trial} passed. {sizes}".strip())


def _stopped(batch: Batch) -> Counter[str]:
    keys = (job_id(batch.pk, 0), job_id(batch.pk, batch.total))
    rows = Job.objects.filter(pk__range=keys, state=State.HELD, reason_code__in=STOPS)
    held = Counter(dict(rows.values_list("reason_code").annotate(Count("pk"))))
    for step in batch.steps.filter(rest_state=State.HELD).defer("definition"):
        held[step.rest_reason_code] += len(step.rest)
    return held


def _jobs(count: int) -> str:
    return f"{count:,} job{'s' * (count != 1)}"


def _are_held(count: int) -> str:
    return f"{_jobs(count)} that had yet to run {'is' if count == 1 else 'are'} held."
