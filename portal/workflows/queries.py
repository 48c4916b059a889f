"""A workflow and its nodes as the API and the pages show them."""

from bisect import bisect_left
from collections import Counter
from typing import Literal

from portal.jobs import sql
from portal.jobs.models import PROC_MASK, Batch, job_id
from portal.refusals import Refusal
from roost.dag.nodes import ROOT
from roost.workflow_records import NODE_STATES, NodeRow, NodeState, WorkflowDetail

from .models import STAGED, Phase, Status
from .store import Nodes, Run, jobs_of

_BY_PHASE: dict[str, NodeState] = {
    **{state: state for state in NODE_STATES},
    Phase.QUEUED: "ready",
    Phase.JOB: "running",
}


def require(batch: Batch) -> Batch:
    if not batch.workflow:
        raise Refusal(f"Batch {batch.pk} is not a workflow.", code="not_a_workflow", status=404)
    return batch


def states(batch: int, numbers: range = range(1, PROC_MASK)) -> dict[int, NodeState]:
    """Of the nodes with these numbers, joins apart."""
    rows = sql.run(
        "SELECT id, phase, CASE WHEN phase IN ('pre', 'job', 'post') THEN jobs END"
        " FROM workflows_node WHERE id >= %s AND id < %s AND name > ''",
        [job_id(batch, numbers.start), job_id(batch, numbers.stop)],
    )
    running, held = _procs(batch, "running"), _procs(batch, "held")
    found = {}
    for key, phase, jobs in rows:
        found[key & PROC_MASK] = _BY_PHASE[phase]
        procs = jobs_of(jobs).get(phase) if phase in STAGED else None
        if procs and not _any_in(running, procs):
            idle: NodeState = "ready" if phase == Phase.JOB else _BY_PHASE[phase]
            found[key & PROC_MASK] = "held" if _any_in(held, procs) else idle
    return found


def _procs(batch: int, state: str) -> list[int]:
    rows = sql.run(
        "SELECT id FROM jobs_job WHERE state = %s AND id BETWEEN %s AND %s ORDER BY id",
        [state, job_id(batch, 0), job_id(batch, PROC_MASK)],
    )
    return [key & PROC_MASK for (key,) in rows]


def _any_in(ordered: list[int], procs: range) -> bool:
    return bisect_left(ordered, procs.start) < bisect_left(ordered, procs.stop)


def detail(batch: Batch, of_nodes: dict[int, NodeState] | None = None) -> WorkflowDetail:
    root = Nodes(batch.pk)[ROOT]
    counts = Counter((states(batch.pk) if of_nodes is None else of_nodes).values())
    return WorkflowDetail(
        batch=batch.pk,
        state=_state(batch, root),
        exit_code=root.exit_code,
        dag_status=root.dag_status,
        counts={state: counts[state] for state in NODE_STATES},
    )


def _state(
    batch: Batch, root: Run
) -> Literal["running", "held", "succeeded", "failed", "aborted", "removed"]:
    if root.phase == Phase.JOB:
        return "running" if batch.idle or batch.running else "held"
    if root.status == Status.REMOVED:
        return "removed"
    if root.phase == Phase.DONE:
        return "succeeded"
    return "aborted" if root.status == Status.ABORTED else "failed"


def node_row(run: Run, state: NodeState) -> NodeRow:
    pre, post = (run.jobs[stage].start if stage in run.jobs else None for stage in ("pre", "post"))
    return NodeRow(
        name=run.name,
        state=state,
        retries=run.retries,
        exit_code=run.exit_code,
        jobs=list(run.jobs.get("job", ())),
        pre=pre,
        post=post,
    )


def telling_job(run: Run) -> int | None:
    """The one to look at first: of the stage that runs, or that made the node fail."""
    stage = run.phase
    if run.phase == Phase.FAILED:
        stage = "pre" if run.job_code is None else "post" if "post" in run.jobs else "job"
    procs = next((procs for each, procs in run.jobs.items() if each == stage), run.jobs.get("job"))
    return procs.start if procs else None


def node_rows(batch: Batch, after: int | None, limit: int) -> tuple[list[NodeRow], int | None]:
    """With the number after which the next page starts."""
    runs = Nodes(batch.pk).page(min((after or ROOT) + 1, PROC_MASK), limit + 1)
    shown = runs[:limit]
    found = states(batch.pk, range(shown[0].number, shown[-1].number + 1)) if shown else {}
    rows = [node_row(run, found[run.number]) for run in shown if run.number in found]
    return rows, shown[-1].number if len(runs) > limit else None


def awaiting_verdict(batch: int, procs: list[int]) -> set[int]:
    """Those of these jobs that a POST script is about to judge."""
    runs = Nodes(batch).of_jobs(range(proc, proc + 1) for proc in procs)
    judging = [run for run in runs if run.phase == Phase.POST]
    held = _procs(batch, "held") if judging else []
    judged = {proc for run in judging if not _any_in(held, run.jobs["post"]) for proc in run.procs}
    return judged.intersection(procs)


def node_names(batch: int, procs: list[int]) -> dict[int, str]:
    """What each of a page's jobs is to its workflow, as in "B" or "B (POST)"."""
    runs = Nodes(batch).of_jobs(range(proc, proc + 1) for proc in procs)
    return {
        proc: run.name if stage == "job" else f"{run.name} ({stage.upper()})"
        for run in runs
        for stage, own in run.jobs.items()
        for proc in procs
        if proc in own
    }
