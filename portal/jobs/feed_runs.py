"""Gives the feed's events the figures and the results of their attempts."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from roost.feed_records import JobEvent, Run
from roost.protocol import Outcome
from roost.reasons import Reason

from . import results
from .models import PROC_MASK, Attempt, Batch, Job, job_id

_OWN = (
    *("number", "claimed", "started", "exit_code", "signal", "cpus", "memory_mb", "disk_kb"),
    *("run_seconds", "cpu_seconds", "peak_memory_kb", "used_disk_kb"),
)


def attach(batch: Batch, events: Sequence[tuple[JobEvent, int]], only_current: bool) -> None:
    """From events and their attempts' numbers. `only_current` passes over a superseded exit."""
    wanted = {(event.proc, attempt) for event, attempt in events if attempt}
    if not wanted:
        return
    keys = list({job_id(batch.pk, proc) for proc, _ in wanted})
    if only_current:
        wanted &= _as_they_stand(keys, [event for event, _ in events])
    runs = _runs(keys, wanted)
    ends = [
        (event, run)
        for event, attempt in events
        if (run := runs.get((event.proc, attempt))) and event.kind not in ("running", "suspended")
    ]
    exits = {(event.proc, run.number) for event, run in ends if run.exited}
    brought = defaultdict(list)
    for result in results.with_replaced_inputs(batch, results.of_attempts(batch, exits)):
        brought[result.proc, result.attempt].append(result)
    for event, attempt in events:
        event.run = runs.get((event.proc, attempt))
    for event, run in ends:
        event.run = replace(run, results=brought[event.proc, run.number])


def _as_they_stand(keys: Sequence[int], events: Sequence[JobEvent]) -> set[tuple[int, int]]:
    """Mends the failures that a workflow has excused. Returns the attempts that count."""
    rows = Job.objects.filter(pk__in=keys).values_list("pk", "result", "reason_code", "reason")
    excused = {key & PROC_MASK: why for key, _, code, why in rows if code == Reason.EXCUSED}
    for event in events:
        if event.proc in excused:
            event.kind, event.message = "completed", excused[event.proc]
            event.reason_code, event.reason_subcode = str(Reason.EXCUSED), 0
    return {(key & PROC_MASK, attempt) for key, attempt, _, _ in rows}


def _runs(keys: Sequence[int], wanted: set[tuple[int, int]]) -> dict[tuple[int, int], Run]:
    attempts = Attempt.objects.filter(job__in=keys).order_by("job_id", "number")
    rows = attempts.values_list("job_id", "machine__name", "slot_name", "outcome", *_OWN)
    cpu_seconds: defaultdict[int, float] = defaultdict(float)
    runs = {}
    for key, machine, slot, outcome, *rest in rows:
        proc, own = key & PROC_MASK, dict(zip(_OWN, rest, strict=True))
        cpu_seconds[proc] += own["cpu_seconds"]
        if (proc, own["number"]) in wanted:
            runs[proc, own["number"]] = Run(
                machine=machine,
                slot=slot,
                exited=outcome == Outcome.EXITED,
                total_cpu_seconds=cpu_seconds[proc],
                **own,
            )
    return runs
