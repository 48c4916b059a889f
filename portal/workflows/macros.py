"""The macros whose values are known only when a node's job or script is about to start."""

from collections import Counter
from collections.abc import Callable

from roost.dag.nodes import Stage
from roost.dag.scripts import macro_of
from roost.submit.shielding import shield
from roost.submit.values import NodeFrame

from .ledger import Ledger
from .models import Phase
from .store import Nodes, Run

_LONGEST = 5000


def of_jobs(nodes: Nodes, run: Run) -> dict[str, object]:
    scope = nodes.scope_of(run)
    return {"retry": run.retries, "dag_status": scope.dag_status, "failed_count": scope.failed}


def of_stage(nodes: Nodes, ledger: Ledger, run: Run, stage: Stage) -> dict[str, object]:
    script = run.spec.script(stage)
    if script is None:
        return of_jobs(nodes, run)
    values = _script_values(nodes, ledger, run)
    names = filter(None, (macro_of(word, stage) for word in script.words[1:]))
    return {
        name: shield(str(values[name.removeprefix("script_")]())[:_LONGEST]) or "-"
        for name in names
    }


def _script_values(nodes: Nodes, ledger: Ledger, run: Run) -> dict[str, Callable[[], object]]:
    scope, procs = nodes.scope_of(run), run.jobs.get("job", range(1))
    cluster = NodeFrame(procs.start, "").cluster(nodes.batch)

    def count(*phases: str) -> int:
        nodes.write()
        return nodes.count(scope, phases)

    def codes() -> Counter[int]:
        found = [run.job_code] if run.is_subdag else ledger.exit_codes(procs)
        return Counter(sorted(code for code in found if code is not None))

    return {
        "job": lambda: run.spec.name,
        "node": lambda: run.spec.name,
        "retry": lambda: run.retries,
        "max_retries": lambda: run.spec.retries,
        "dag_status": lambda: scope.dag_status,
        "failed_count": lambda: scope.failed,
        "dagid": lambda: nodes.batch,
        "node_count": lambda: count(*Phase),
        "queued_count": lambda: count(Phase.JOB),
        "done_count": lambda: count(Phase.DONE),
        "futile_count": lambda: count(Phase.CANCELLED),
        "jobid": lambda: f"{cluster}.{len(procs) - 1}",
        "clusterid": lambda: cluster,
        "return": lambda: run.job_code,
        "pre_script_return": lambda: -1 if run.pre_code is None else run.pre_code,
        "success": lambda: run.job_code == 0,
        "job_count": lambda: len(procs),
        "job_abort_count": lambda: len(procs) - codes().total(),
        "exit_codes": lambda: ",".join(map(str, codes())),
        "exit_code_counts": lambda: ",".join(f"{code}:{jobs}" for code, jobs in codes().items()),
    }
