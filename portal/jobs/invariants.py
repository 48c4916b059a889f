"""What must be true of the database at every commit."""

from collections import Counter
from collections.abc import Iterator

from django.db.models import Count, Exists, F, OuterRef, Q, Sum

from portal.db import snapshot
from portal.storage.models import Blob
from portal.workflows import invariants as workflows
from roost.reasons import Reason

from .models import LIVE, Attempt, AttemptState, Batch, Job, Output, OutputKind, State, job_id

OPEN_STATES = (State.IDLE, State.RUNNING, State.HELD)


def check() -> list[str]:
    """A sentence for each violation."""
    with snapshot():
        batches = list(Batch.objects.order_by("pk").defer("source"))
        found = [fault for batch in batches for fault in _batch(batch)]
        return [*found, *_attempts(), *_devices(), *_blobs()]


def _batch(batch: Batch) -> Iterator[str]:
    counted: Counter[str] = Counter()
    expected_first = 0
    for step in batch.steps.defer("definition").order_by("first"):
        if step.first != expected_first:
            yield f"Batch {batch.pk} has a gap before job {step.first}."
        expected_first = step.stop
        start = job_id(batch.pk, step.first)
        rows = Job.objects.filter(pk__gte=start, pk__lt=start + step.count)
        states = Counter(dict(rows.values_list("state").annotate(Count("pk"))))
        if states.total() != step.rows or rows.filter(pk__gte=start + step.rows).exists():
            yield f"The rows of the {step} are not its first {step.rows}."
        counted += states + Counter({step.rest_state: len(step.rest)})
    for state in State.values:
        if getattr(batch, state) != counted[state]:
            said = getattr(batch, state)
            yield f"Batch {batch.pk} counts {said} jobs as {state}, and has {counted[state]}."
    if (batch.finished is None) != any(counted[state] for state in OPEN_STATES):
        yield f"Whether batch {batch.pk} is finished disagrees with its jobs."
    if batch.workflow:
        yield from workflows.check(batch)


def _attempts() -> Iterator[str]:
    jobs = Job.objects.annotate(
        live=Count("tries", filter=Q(tries__ended=None, tries__number=F("attempts"))),
        kept=Count("tries"),
    )
    for job in jobs.filter(state=State.RUNNING).exclude(live=1):
        yield f"Job {job} is running, and its newest attempt is not live."
    for job in jobs.exclude(kept=F("attempts")):
        yield f"Job {job} counts {job.attempts} attempts, and has {job.kept}."
    for attempt in Attempt.objects.filter(LIVE).exclude(job__state=State.RUNNING):
        yield f"Attempt {attempt} is live, and its job is not running."
    ended = Q(state=AttemptState.ENDED)
    for attempt in Attempt.objects.filter((LIVE & ended) | (~LIVE & ~ended)):
        yield f"Attempt {attempt} disagrees with itself on whether it has ended."
    results = Attempt.objects.filter(job=OuterRef("pk"), number=OuterRef("result"), reported=True)
    finished = Job.objects.filter(state__in=[State.COMPLETED, State.FAILED])
    never_ran = Q(reason_code__in=[Reason.SKIPPED, Reason.EXCUSED, Reason.BAD_DESCRIPTION])
    for done in finished.exclude(never_ran).exclude(Exists(results)):
        yield f"Job {done} is {done.state}, and has no result."


def _devices() -> Iterator[str]:
    live = Attempt.objects.filter(LIVE)
    shared = live.values_list("machine", "slot_name").annotate(holders=Sum(1)).filter(holders__gt=1)
    for machine, slot_name, _ in shared:
        yield f"{slot_name} of machine {machine} has two attempts."
    held = Counter(
        (machine, name, device)
        for machine, devices in live.values_list("machine", "devices")
        for name, ids in (devices or {}).items()
        for device in ids
    )
    for (machine, _, device), holders in held.items():
        if holders > 1:
            yield f"{device} of machine {machine} has {holders} attempts."


def _blobs() -> Iterator[str]:
    def stored(column: str) -> Exists:
        return Exists(Blob.objects.filter(pk=OuterRef(column)))

    for output in Output.objects.exclude(kind=OutputKind.DIRECTORY).exclude(stored("sha256")):
        yield f"The output {output} of attempt {output.attempt_id} has no blob."
    for column in ("stdout_sha256", "stderr_sha256"):
        for attempt in Attempt.objects.exclude(**{column: ""}).exclude(stored(column)):
            yield f"A log of attempt {attempt} has no blob."
