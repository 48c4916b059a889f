"""A workflow's nodes for one transaction: read when needed, and written once."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from portal.jobs import sql
from portal.jobs.models import PROC_MASK, job_id
from roost.dag.ancestry import Ancestry, Link
from roost.dag.nodes import ROOT, Node, Stage

from .models import Phase, Status

_SHAPE = ("name", "spec", "jobs", "scope", "category", "priority", "rank")
_PROGRESS = (
    *("phase", "waiting", "retries", "pre_code", "job_code", "exit_code"),
    *("unended", "failed", "cancelled", "status"),
)
_SELECT = f"SELECT id, name, spec, jobs, priority, rank, {', '.join(_PROGRESS)} FROM workflows_node"
_progress_of = attrgetter(*_PROGRESS)
_spec = msgspec.msgpack.Decoder(Node).decode
_spans = msgspec.json.Decoder(dict[Stage, tuple[int, int]]).decode


@dataclass(eq=False, slots=True)
class Run:
    """A node, and how far it has come. The model says what each field is."""

    number: int
    name: str
    spec: Node
    jobs: dict[Stage, range] = field(default_factory=dict)
    priority: int = 0
    rank: str = ""
    phase: str = Phase.WAITING
    waiting: int = 0
    retries: int = 0
    pre_code: int | None = None
    job_code: int | None = None
    exit_code: int | None = None
    unended: int = 0
    failed: int = 0
    cancelled: int = 0
    status: int = Status.OK

    @property
    def is_subdag(self) -> bool:
        return self.spec.kind == "subdag"

    @property
    def procs(self) -> list[int]:
        return [proc for procs in self.jobs.values() for proc in procs]

    @property
    def dag_status(self) -> int:
        return int(self.status or (Status.NODE_FAILED if self.failed else Status.OK))


def _key(category: str) -> str:
    """Its name, after those of its splices, may be too long to index."""
    return category and hashlib.blake2b(category.encode(), digest_size=12).hexdigest()


def jobs_of(stored: str) -> dict[Stage, range]:
    return {stage: range(*span) for stage, span in _spans(stored).items()}


class Nodes:
    def __init__(self, batch: int) -> None:
        self.batch = batch
        self._runs: dict[int, Run] = {}
        self._stored: dict[int, tuple[Any, ...]] = {}  # of those that may have changed

    def __getitem__(self, number: int) -> Run:
        return self._runs.get(number) or self.some([number])[0]

    def scope_of(self, run: Run) -> Run:
        return self[run.spec.scope]

    def some(self, numbers: Sequence[int]) -> list[Run]:
        unread = [job_id(self.batch, each) for each in numbers if each not in self._runs]
        for keys in sql.chunks(unread):
            self._read(f"id IN ({sql.marks(keys)})", keys)
        return [self._runs[number] for number in numbers]

    def all(self) -> list[Run]:
        return self.page(ROOT, PROC_MASK)

    def page(self, first: int, limit: int) -> list[Run]:
        keys = [job_id(self.batch, first), job_id(self.batch, PROC_MASK)]
        return self._read("id BETWEEN %s AND %s ORDER BY id LIMIT %s", [*keys, limit])

    def within(self, scope: Run) -> list[Run]:
        """The nodes that a subdag itself holds."""
        found = self._read("batch_id = %s AND scope = %s", [self.batch, scope.number])
        return sorted((run for run in found if run.number != ROOT), key=attrgetter("number"))

    def of_jobs(self, spans: Iterable[range]) -> list[Run]:
        numbers = {
            number: None
            for procs in merged(spans)
            for (number,) in sql.run(
                'SELECT node FROM jobs_step WHERE batch_id = %s AND "first" < %s AND "first" >='
                ' (SELECT MAX("first") FROM jobs_step WHERE batch_id = %s AND "first" <= %s)'
                ' ORDER BY "first"',
                [self.batch, procs.stop, self.batch, procs.start],
            )
            if number is not None
        }
        return self.some(list(numbers))

    def scopes_with(self, phase: str) -> list[Run]:
        query = "SELECT DISTINCT scope FROM workflows_node WHERE batch_id = %s AND phase = %s"
        return self.some([scope for (scope,) in sql.run(query, [self.batch, str(phase)])])

    def count(self, scope: Run, phases: Sequence[str], category: str | None = None) -> int:
        """Joins and the subdag itself are left out. Call `write` first."""
        condition, values = self._among(scope, phases, category)
        return int(sql.run(f"SELECT COUNT(*) FROM workflows_node WHERE {condition}", values)[0][0])

    def next_in_turn(self, scope: Run, phase: str, category: str | None, count: int) -> list[Run]:
        """Call `write` first."""
        condition, values = self._among(scope, [phase], category)
        return self._read(f"{condition} ORDER BY priority DESC, id LIMIT %s", [*values, count])

    def _among(
        self, scope: Run, phases: Sequence[str], category: str | None
    ) -> tuple[str, list[object]]:
        condition = f"batch_id = %s AND scope = %s AND phase IN ({sql.marks(phases)}) AND name > ''"
        values: list[object] = [self.batch, scope.number, *map(str, phases)]
        if category is not None:
            return f"{condition} AND category = %s", [*values, _key(category)]
        return condition, values

    def _read(self, condition: str, values: Sequence[object]) -> list[Run]:
        found = []
        for key, name, spec, jobs, *rest in sql.run(f"{_SELECT} WHERE {condition}", values):
            number = key & PROC_MASK
            if number not in self._runs:
                self._runs[number] = Run(number, name, _spec(spec), jobs_of(jobs), *rest)
                self._stored[number] = _progress_of(self._runs[number])
            found.append(self._runs[number])
        return found

    def write(self) -> None:
        changed = []
        for number, stored in self._stored.items():
            if (now := _progress_of(self._runs[number])) != stored:
                self._stored[number] = now
                changed.append((str(now[0]), *now[1:-1], int(now[-1]), job_id(self.batch, number)))
        columns = ", ".join(f"{column} = %s" for column in _PROGRESS)
        sql.run_many(f"UPDATE workflows_node SET {columns} WHERE id = %s", changed)

    def put(self, runs: Sequence[Run]) -> None:
        """Stores all of each, whether it is new or not."""
        self.delete(runs)
        rows = []
        for run in runs:
            self._runs[run.number], self._stored[run.number] = run, _progress_of(run)
            spans = {stage: (procs.start, procs.stop) for stage, procs in run.jobs.items()}
            phase, *counts, status = _progress_of(run)
            rows.append(
                (
                    *(job_id(self.batch, run.number), self.batch, run.name),
                    *(msgspec.msgpack.encode(run.spec), msgspec.json.encode(spans).decode()),
                    *(run.spec.scope, _key(run.spec.category), run.priority, run.rank),
                    *(str(phase), *counts, int(status)),
                )
            )
        sql.insert("workflows_node", ("id", "batch_id", *_SHAPE, *_PROGRESS), rows)

    def delete(self, runs: Sequence[Run]) -> None:
        known = [run.number for run in runs if self._runs.pop(run.number, None)]
        for number in known:
            del self._stored[number]
        keys = [(job_id(self.batch, number),) for number in known]
        sql.run_many("DELETE FROM workflows_node WHERE id = %s", keys)

    def first_free(self) -> int:
        keys = [job_id(self.batch, 0), job_id(self.batch, PROC_MASK)]
        ((last,),) = sql.run("SELECT MAX(id) FROM workflows_node WHERE id BETWEEN %s AND %s", keys)
        return int((last or 0) & PROC_MASK) + 1


def merged(spans: Iterable[range]) -> list[range]:
    found: list[range] = []
    for procs in sorted(filter(None, spans), key=attrgetter("start")):
        if found and procs.start <= found[-1].stop:
            found[-1] = range(found[-1].start, max(found[-1].stop, procs.stop))
        else:
            found.append(procs)
    return found


@lru_cache(maxsize=32)
def ancestry_of(batch: int, _shape: int) -> Ancestry:
    return Ancestry({run.number: Link.of(run.spec) for run in Nodes(batch).all()})
