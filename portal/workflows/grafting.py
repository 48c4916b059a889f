"""Stores a plan's nodes and steps: at submit, once a late file is read, and after a correction.

A node that the plan names again keeps its progress, and its jobs keep their numbers if there are as
many as before. Otherwise new jobs are added at the batch's end, and the old ones are retired.
"""

import secrets
from collections.abc import Iterator, Sequence

from django.db.models import F
from django.utils import timezone
from msgspec.structs import replace

from portal.jobs import journal, moves, sql
from portal.jobs.models import Batch, State, Step, StepVersion, Version, job_id
from portal.jobs.moves import Cause, Move
from roost.dag import limits
from roost.dag.ancestry import rank_of
from roost.dag.descriptions import moved
from roost.dag.nodes import ROOT, STAGES, Stage
from roost.dag.planning import Planned, WorkflowPlan
from roost.reasons import Reason
from roost.submit.findings import DescriptionError
from roost.submit.step import Step as Definition
from roost.submit.step import stored_form

from .folder import Folder
from .ledger import Ledger
from .models import Phase, Workflow
from .store import Nodes, Run

_RETIRED = Cause(
    Reason.SKIPPED, "Other jobs have taken its place, now that its file has been read."
)
_STEPS = (
    'SELECT id, "count" FROM jobs_step WHERE batch_id = %s AND "first" >= %s AND "first" < %s'
    ' ORDER BY "first"'
)
_HELD = Cause(Reason.SUBMITTED_HELD, "Submitted on hold. Release it to let it run.")


class Graft:
    """`version` is the batch's newest, and `folder` that version's."""

    def __init__(self, nodes: Nodes, ledger: Ledger, folder: str, version: int) -> None:
        self._nodes, self._ledger, self._folder, self._version = nodes, ledger, folder, version
        self._batch = nodes.batch
        self._start = self._next = Batch.objects.values_list("total", flat=True).get(pk=nodes.batch)
        self._new_steps: dict[int, tuple[Step, Definition]] = {}
        self._rewritten: dict[int, bytes] = {}
        self._done_before: list[int] = []
        self.unsettled: list[Run] = []  # new nodes, and unfinished ones that have other jobs now

    def apply(self, top: Run, plan: WorkflowPlan, whole: bool) -> None:
        """The plan's root is `top`. Raises DescriptionError, before it has changed anything."""
        added = sum(step.count for step in plan.steps) if self._start else 0
        if self._start + added > limits.JOBS * (2 if whole else 1):
            message = f"With these, the workflow would have over {limits.JOBS:,} jobs."
            raise DescriptionError(top.spec.place.error("too-large", message))
        runs, gone = self._match(top, plan)
        own = plan.nodes[ROOT].node
        top.spec = replace(top.spec, reads=own.reads, max_jobs=own.max_jobs)
        top.spec.always_run_post = own.always_run_post
        top.priority = plan.nodes[ROOT].priority
        self._place(top, plan.nodes[ROOT], "job")
        for run, planned in zip(runs[1:], plan.nodes[1:], strict=True):
            self._update(run, planned, runs)
        self._write(top, runs, gone)

    def _match(self, top: Run, plan: WorkflowPlan) -> tuple[list[Run], list[Run]]:
        """The run of each planned node, and the runs that have no place any more."""
        runs, free = [top], self._nodes.first_free()
        unmatched = self._held_by(top)
        for planned in plan.nodes[1:]:
            node = planned.node
            run = unmatched.pop((runs[node.scope].number, node.kind, node.name, 0), None)
            if run is None:
                run, free = Run(free, "", node), free + 1
                self.unsettled += [run] * (node.kind != "join")
            elif not planned.stands_in:
                unmatched |= self._held_by(run)
            runs.append(run)
        gone = list(unmatched.values())
        for run in gone:
            gone += self._held_by(run).values()
        return runs, gone

    def _held_by(self, scope: Run) -> dict[tuple[int, str, str, int], Run]:
        """Joins have no name, and are made anew."""
        held = self._nodes.within(scope) if scope.is_subdag else []
        return {
            (scope.number, run.spec.kind, run.spec.name, 0 if run.name else run.number): run
            for run in held
        }

    def _update(self, run: Run, planned: Planned, runs: Sequence[Run]) -> None:
        node, scope = planned.node, runs[planned.node.scope]
        before = dict(run.jobs), run.spec.noop
        is_kept = planned.stands_in and bool(run.name)  # what it had read serves until its turn
        run.spec = replace(
            node,
            scope=scope.number,
            parents=[runs[each].number for each in node.parents],
            children=[runs[each].number for each in node.children],
            late=node.late or (is_kept and not node.skipped),
        )
        run.name = f"{scope.name}/{node.name}" if scope.name and node.name else node.name
        run.priority, run.rank = planned.priority, rank_of(node, scope.rank)
        for stage in STAGES:
            if stage != "job" or not is_kept:
                self._place(run, planned, stage)
        if (run.jobs, node.noop) != before and run.phase not in (Phase.DONE, Phase.WAITING):
            self.unsettled.append(run)

    def _place(self, run: Run, planned: Planned, stage: Stage) -> None:
        steps, old = planned.steps.get(stage, []), run.jobs.get(stage, range(0))
        stored = sql.run(_STEPS, [self._batch, old.start, old.stop]) if old and steps else []
        run.spec.may_change |= bool(self._start)  # they were checked under other numbers
        if steps and [count for _, count in stored] == [step.count for step in steps]:
            keys = (key for key, _ in stored)
            self._rewritten.update(zip(keys, _stored(steps, old.start), strict=True))
            self._ledger.changed.append(old)
            return
        self._retire(run.jobs.pop(stage, range(0)))
        if not steps:
            return
        run.jobs[stage] = procs = range(self._next, self._next + sum(each.count for each in steps))
        for step, definition in zip(steps, _stored(steps, procs.start), strict=True):
            row = Step(batch_id=self._batch, folder_id=self._folder, definition=definition)
            row.first, row.count, row.rows = self._next, step.count, step.count
            row.node, row.gated, row.version = run.number, True, self._version
            row.rest_state = State.COMPLETED  # it has no jobs without a row, so no move applies
            self._new_steps[row.first], self._next = (row, step), self._next + step.count
        self._done_before += procs if run.phase == Phase.DONE else ()

    def _retire(self, procs: range) -> None:
        if procs:
            steps = Step.objects.filter(first__gte=procs.start, first__lt=procs.stop)
            steps.filter(batch=self._batch).update(node=None)
            self._ledger.close(procs)
            if self._ledger.outcome(procs) is None:
                self._ledger.move(Move.REMOVE, self._running(procs), _RETIRED)
            self._ledger.move(Move.SKIP, procs, _RETIRED)

    def _running(self, procs: range) -> list[int]:
        return [proc for proc in self._ledger.having(moves.RUNNING) if proc in procs]

    def _write(self, top: Run, runs: list[Run], gone: list[Run]) -> None:
        for procs in (procs for run in gone for procs in run.jobs.values()):
            self._retire(procs)
        self._nodes.delete(gone)
        self._nodes.put(runs)
        self._add_jobs()
        self._rewrite()
        if top.is_subdag:
            folder = Folder(self._batch)
            folder.forget(gone)
            folder.rerank(self._kept_within(runs) if self._start else [])
            Workflow.objects.filter(pk=self._batch).update(shape=secrets.randbits(62))

    def _kept_within(self, runs: list[Run]) -> list[Run]:
        """With the nodes of subdags that have not been read again, whose ranks follow theirs."""
        subdags, kept = [run for run in runs[1:] if run.is_subdag and run.spec.late], list[Run]()
        for subdag in subdags:
            for run in self._nodes.within(subdag):
                run.rank = rank_of(run.spec, subdag.rank)
                kept.append(run)
                subdags += [run] * run.is_subdag
        self._nodes.put(list(dict.fromkeys(kept)))
        return [*runs, *kept]

    def _add_jobs(self) -> None:
        batch, added = self._batch, range(self._start, self._next)
        if not added:
            return
        Step.objects.bulk_create((row for row, _ in self._new_steps.values()), batch_size=500)
        sql.run(
            "WITH RECURSIVE wanted(id) AS"
            " (SELECT CAST(%s AS bigint) UNION ALL SELECT id + 1 FROM wanted WHERE id < %s)"
            " INSERT INTO jobs_job (id, state, changed, reason_code, reason)"
            " SELECT id, 'idle', %s, '', '' FROM wanted",
            [job_id(batch, added[0]), job_id(batch, added[-1]), sql.moment(timezone.now())],
        )
        Batch.objects.filter(pk=batch).update(
            total=F("total") + len(added), idle=F("idle") + len(added), finished=None
        )
        journal.note(batch, sql.moment(timezone.now()), "submitted", [(added.start, len(added), 0)])
        self._ledger.changed.append(added)
        self._ledger.move(Move.HOLD, self._submitted_held(), _HELD)
        self._ledger.move(
            Move.SKIP, self._done_before, _RETIRED._replace(message="Its node is done.")
        )

    def _submitted_held(self) -> Iterator[int]:
        for row, step in self._new_steps.values():
            held = "hold" in step.context.spellings and step.held()
            procs = range(step.first, step.first + step.count) if held is True else held or ()
            yield from (proc - step.first + row.first for proc in procs)

    def _rewrite(self) -> None:
        if not self._version:
            rows = [(definition, key) for key, definition in self._rewritten.items()]
            sql.run_many("UPDATE jobs_step SET definition = %s WHERE id = %s", rows)
            return
        version = Version.objects.only("pk").get(batch=self._batch, number=self._version)
        for keys in sql.chunks(list(self._rewritten)):
            StepVersion.objects.filter(version=version, step__in=keys).delete()
        rewritten = self._rewritten.items()
        StepVersion.objects.bulk_create(
            (StepVersion(version=version, step_id=key, definition=each) for key, each in rewritten),
            batch_size=500,
        )


def _stored(steps: Sequence[Definition], first: int) -> Iterator[bytes]:
    return (stored_form(moved(step.record, first)) for step in steps)
