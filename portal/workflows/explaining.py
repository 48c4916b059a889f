"""Why a gated job waits."""

from collections.abc import Iterable, Iterator

from portal.matchmaking.why import Why
from roost.dag.nodes import ROOT, STAGES
from roost.reasons import Reason
from roost.submit.findings import shown

from .models import Phase
from .store import Nodes, Run

_NAMED = 3
_DOING = {Phase.PRE: "PRE script", Phase.JOB: "jobs", Phase.POST: "POST script"}


class Gates:
    """Of one workflow. Many jobs wait behind one join, so its answer is kept."""

    def __init__(self, batch: int) -> None:
        self._nodes = Nodes(batch)
        self._told: dict[tuple[int, ...], str] = {}

    def why(self, node: int) -> Why:
        run = self._nodes[node]
        if run.phase == Phase.QUEUED:
            limit, category = run.spec.category_limit, shown(run.spec.category)
            message = f"MAXJOBS lets {limit:,} of the nodes in category {category} run at once."
            return Why(Reason.THROTTLED, message)
        if run.phase == Phase.READY:
            if not (limit := self._nodes.scope_of(run).spec.max_jobs):
                return Why(Reason.STARTING, "Its description is about to be read.")
            return Why(Reason.THROTTLED, f"Its workflow lets {limit:,} of its nodes run at once.")
        return Why(Reason.PARENT, f"It waits for {self._awaited(run)}.")

    def _awaited(self, run: Run) -> str:
        scope = self._nodes.scope_of(run)
        if run.phase in STAGES:
            return f"the {_DOING[Phase(run.phase)]} of its node {shown(run.name)}"
        if scope.phase != Phase.JOB and scope.number != ROOT:
            is_throttled = scope.phase in (Phase.QUEUED, Phase.READY)
            return (
                f"room for its subdag {shown(scope.name)}" if is_throttled else self._awaited(scope)
            )
        if run.spec.final:
            return f"all other nodes, since {shown(run.name)} is the FINAL node"
        if (parents := tuple(run.spec.parents)) not in self._told:
            self._told[parents] = _listed(self._undone_parents(run))
        return self._told[parents]

    def _undone_parents(self, run: Run) -> Iterator[Run]:
        below, seen = [run], set[Run]()
        for each in below:
            for parent in self._nodes.some(each.spec.parents):
                if parent.phase != Phase.DONE and parent not in seen:
                    seen.add(parent)
                    below += [] if parent.name else [parent]
                    yield from [parent] if parent.name else []


def _listed(runs: Iterable[Run]) -> str:
    awaited = list(runs)
    names = [shown(run.name) for run in awaited[:_NAMED]]
    if len(awaited) > _NAMED:
        names.append(f"{len(awaited) - _NAMED:,} more")
    if len(names) < 2:
        return f"node {names[0]}" if names else "its turn"
    return f"nodes {', '.join(names[:-1])} and {names[-1]}"
