"""What must be true of every workflow at every commit."""

from collections import Counter
from collections.abc import Iterator

from portal.jobs.models import PROC_MASK, Batch, Job, State, job_id
from roost.dag.nodes import ROOT

from .models import ENDED, SPOILED, Phase
from .store import Nodes, Run

_OPEN = {State.IDLE, State.RUNNING, State.HELD}


def check(batch: Batch) -> Iterator[str]:
    nodes = Nodes(batch.pk)
    runs = nodes.all()
    jobs = Job.objects.filter(pk__range=(job_id(batch.pk, 0), job_id(batch.pk, PROC_MASK)))
    states = {key & PROC_MASK: state for key, state in jobs.values_list("pk", "state")}
    steps = batch.steps.filter(gated=False).values_list("first", "count")
    ungated = {proc for first, count in steps for proc in range(first, first + count)}
    may_run = {
        proc
        for run in runs
        for stage, procs in run.jobs.items()
        if stage == run.phase
        for proc in procs
    }
    if ungated != may_run:
        yield f"The gate of job {batch.pk}.{min(ungated ^ may_run)} disagrees with its node."
    if early := [
        proc for proc, state in states.items() if state == "running" and proc not in may_run
    ]:
        yield f"Job {batch.pk}.{early[0]} runs out of its turn."
    if (nodes[ROOT].phase in ENDED) != (batch.finished is not None):
        yield f"Whether workflow {batch.pk} has ended disagrees with its jobs."
    for run in runs:
        for fault in (*_of_jobs(run, states), *_of_place(run, nodes)):
            yield f"Node {run.name or run.number} of workflow {batch.pk} {fault}."


def _of_jobs(run: Run, states: dict[int, str]) -> Iterator[str]:
    own = {states[proc] for proc in run.procs}
    if run.phase in ENDED and own & _OPEN:
        yield "has ended, and one of its jobs has not"
    if run.phase == Phase.DONE and own - {State.COMPLETED}:
        yield "is done, and one of its jobs is not completed"
    for stage, procs in run.jobs.items():
        now = {states[proc] for proc in procs}
        if stage == run.phase and (not now & _OPEN or now - _OPEN - {State.COMPLETED}):
            yield f"has missed the end of its stage {stage}"


def _of_place(run: Run, nodes: Nodes) -> Iterator[str]:
    is_due = run.number != ROOT and nodes.scope_of(run).phase == Phase.JOB and not run.spec.final
    if is_due and run.phase == Phase.WAITING:
        undone = [each for each in nodes.some(run.spec.parents) if each.phase != Phase.DONE]
        if (
            not undone
            or run.waiting != len(undone)
            or any(each.phase in SPOILED for each in undone)
        ):
            yield f"waits for {run.waiting} parents, and {len(undone)} are not done"
    if run.is_subdag and run.phase == Phase.JOB:
        phases = Counter(each.phase for each in nodes.within(run) if not each.spec.final)
        unended = phases.total() - sum(phases[phase] for phase in ENDED)
        if (run.unended, run.failed) != (unended, phases[Phase.FAILED]):
            yield "miscounts the nodes that it holds"
