"""Lets a batch prove itself before it takes the pool, and stops one that fails in numbers."""

import math

from django.db.models import Count, F, Max, QuerySet

from portal.jobs import ads, models, moves, safeguards
from portal.jobs.models import State as JobState
from portal.jobs.models import Trial, job_id
from portal.jobs.moves import Cause, Move
from portal.matchmaking.sizes import DEFAULT_MEMORY_MB, size_text
from roost.reasons import Reason

from .backlog import OpenBatch
from .state import State

HEADROOM = 1.5
_UNTRIED = (Reason.HELD_BY_USER, Reason.SUBMITTED_HELD)


def follow(state: State, ticks: bool) -> None:
    """Looks at the batches that this cycle has changed, and each second at every trial."""
    batches = state.backlog.batches
    for batch_id in list(batches if ticks else state.changed_batches & batches.keys()):
        batch, changed = batches[batch_id], batch_id in state.changed_batches
        if batch.queued.trial_jobs:
            look = _follow_trial
        elif changed and batch.max_failures and not batch.queued.shuns - batch.barred:
            look = _count_failures
        else:
            continue
        state.lock(batch_id)
        if batch.revision >= 0:  # or else it has been deleted
            look(state, batch)


def _jobs(batch: OpenBatch, stop: int) -> QuerySet[models.Job]:
    return models.Job.objects.filter(pk__gte=job_id(batch.id, 0), pk__lt=job_id(batch.id, stop))


def _follow_trial(state: State, batch: OpenBatch) -> None:
    size = batch.queued.trial_jobs
    jobs = _jobs(batch, size)
    ended = jobs.filter(state__in=[JobState.FAILED, JobState.HELD]).exclude(
        reason_code__in=_UNTRIED
    )
    tallies = safeguards.trial_states(batch.id, size)
    states = tallies.keys()
    if failed := ended.order_by("pk").first():
        message = f"Its trial job {failed} went wrong. {failed.reason}"
        _hold_waiting(batch, size, Cause(Reason.TRIAL_FAILED, message))
        outcome = Trial.FAILED
    elif states == {JobState.REMOVED}:
        message = "Its trial jobs were all removed, so nothing shows that the batch works."
        _hold_waiting(batch, size, Cause(Reason.TRIAL_FAILED, message))
        outcome = Trial.FAILED
    elif states <= {JobState.COMPLETED, JobState.REMOVED}:
        _size_requests(state, batch, jobs)
        outcome = Trial.PASSED
    else:
        batch.queued.trial_held = tallies[JobState.HELD][1] if JobState.HELD in states else None
        return
    models.Batch.objects.filter(pk=batch.id).update(trial=outcome)
    state.changed_batches.add(batch.id)
    state.read(batch.id)


def _size_requests(state: State, batch: OpenBatch, jobs: QuerySet[models.Job]) -> None:
    """A measured size is matched but not enforced, and a stated request wins over it."""
    results = models.Attempt.objects.filter(job__in=jobs, number=F("job__result"))
    peaks = results.aggregate(
        memory=Max("peak_memory_kb", default=0), disk=Max("used_disk_kb", default=0)
    )
    slots = [slot.total for machine in state.pool.machines.values() for slot in machine.slots]
    memory_mb = max(DEFAULT_MEMORY_MB, math.ceil(peaks["memory"] * HEADROOM / 1024))
    memory_mb = min(memory_mb, max((slot.memory_mb for slot in slots), default=memory_mb))
    disk_kb = math.ceil(peaks["disk"] * HEADROOM)
    disk_kb = min(disk_kb, max((slot.disk_kb for slot in slots), default=disk_kb))
    for step in batch.steps:
        measured = {"MeasuredMemory": str(memory_mb)}
        if disk_kb > step.definition.facts.default_disk_kb:
            measured["MeasuredDisk"] = str(disk_kb)
        models.Step.objects.filter(pk=step.row.pk).update(
            edits=ads.overlaid(step.row.edits, measured)
        )
    message = (
        f"It used up to {size_text(peaks['memory'])} of memory and {size_text(peaks['disk'])} of"
        f" disk. Jobs that state no request now ask for {size_text(memory_mb * 1024)} and"
        f" {size_text(disk_kb)}."
    )
    moves.record(batch.id, [None], "trial_passed", Cause(message=message))


def _count_failures(state: State, batch: OpenBatch) -> None:
    """Only failures since the last stop count, so that a release lets it try again."""
    row = models.Batch.objects.only("failed", "idle", "total", "failed_at_stop").get(pk=batch.id)
    if row.failed < row.failed_at_stop:  # some were rerun
        models.Batch.objects.filter(pk=batch.id).update(failed_at_stop=row.failed)
    if row.failed - row.failed_at_stop < batch.max_failures or not row.idle:
        return
    failed = _jobs(batch, row.total).filter(state=JobState.FAILED)
    cause, _ = failed.values_list("cause").annotate(jobs=Count("pk")).order_by("-jobs")[0]
    # No count of failures, which would go stale: jobs that machines hold still run.
    message = f"The batch reached max_failures = {batch.max_failures:,}. {cause}"
    _hold_waiting(batch, 0, Cause(Reason.MASS_FAILURE, message))
    models.Batch.objects.filter(pk=batch.id).update(failed_at_stop=row.failed)
    state.read(batch.id)


def _hold_waiting(batch: OpenBatch, first: int, cause: Cause) -> None:
    batch.make_rows(range(first))
    held = moves.apply_to_rest(Move.HOLD_WAITING, batch.id, cause)
    procs = range(first, batch.steps[-1].row.stop)
    if moves.apply(Move.HOLD_WAITING, batch.id, procs, cause, events=False) or held:
        moves.record(batch.id, [None], Move.HOLD.event, cause)
