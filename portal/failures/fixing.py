"""Fix and rerun: some jobs of a batch get other requests, files or a description, and run again.

Their earlier attempts keep the version that they ran.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from django.db.models import Q, QuerySet

from portal.accounts.models import User
from portal.jobs import access, actions, ads, definitions, moves, sql, submission
from portal.jobs.models import (
    PROC_MASK,
    Batch,
    Job,
    State,
    Step,
    StepVersion,
    Trial,
    Version,
    job_id,
)
from portal.jobs.moves import Cause, Move
from portal.jobs.safeguards import STOPS, trial_was_removed
from portal.refusals import Refusal
from portal.storage import folders
from roost.failure_records import Changes, Fixed, FixOrder
from roost.submit.edits import is_editable
from roost.submit.findings import Finding
from roost.submit.rewriting import REQUESTS, key_of
from roost.submit.source import Source
from roost.submit.step import Step as Definition

from . import groups, workflows
from .amending import Amended, amend

_JOBS_PER_TRANSACTION = 5000
_AT_FAULT = Q(cause__gt="")
_WAITING = Q(state=State.IDLE) | Q(state=State.HELD, cause="")
_ENDED = Q(state__in=[State.FAILED, State.HELD, State.COMPLETED, State.REMOVED])


class _Mended(NamedTuple):
    """A version that has passed the check, and is not stored yet."""

    amended: Amended
    steps: list[Definition]
    findings: list[Finding]


def fix(user: User, batch: Batch, order: FixOrder) -> Fixed:
    """Nothing changes unless the changes pass all that submit would check."""
    batch = access.owned_batch(user, batch.pk)
    requests = {name: text for name, text in order.settings.items() if is_editable(name)}
    others = {name: text for name, text in order.settings.items() if name not in requests}
    others |= _also_variables(batch, requests, order.rest)
    edits = actions.checked_edits(requests) if requests else {}
    changes = Changes(settings=others, files=order.files, text=order.text)
    run, (which, procs) = _Fix(user, batch, edits), _chosen(batch, order)
    if batch.workflow and (procs or batch.completed < batch.total):
        return workflows.fix(user, batch, procs, edits, changes)
    if not procs and not (order.rest and (batch.idle or batch.held)):
        raise Refusal(f"No job of batch {batch.pk} has gone wrong.", code="nothing_to_fix")
    findings = []
    if others or order.files or order.text is not None:
        findings = run.add_versions(procs, order.rest, changes)
    run.record(len(procs))
    rerun = sum(run.rerun(some, which) for some in sql.chunks(procs, _JOBS_PER_TRANSACTION))
    return Fixed(rerun=rerun, released=run.go_on() if order.rest else 0, findings=findings)


def _also_variables(batch: Batch, requests: Mapping[str, str], rest: bool) -> dict[str, str]:
    """A column may be named `rank`. Of the waiting jobs' requests, the edit alone takes care."""
    edited = REQUESTS if rest or batch.workflow else ()
    if all(key_of(name) in edited for name in requests):
        return {}
    steps = batch.steps.defer("definition")
    keys = {key_of(name) for step in steps for name in definitions.of(step).context.columns}
    keys -= set(edited)
    return {name: text for name, text in requests.items() if key_of(name) in keys}


def _chosen(batch: Batch, order: FixOrder) -> tuple[Q, list[int]]:
    """With the condition that each job must still meet when its turn comes."""
    if order.procs is None:
        which = Q(cause=groups.cause_of(batch, order.cause)) if order.cause else _AT_FAULT
        return which, groups.procs_of(batch, order.cause)
    if order.cause:
        raise Refusal("Name a cause or jobs, not both.", code="invalid")
    for proc in order.procs:
        access.check_proc(batch, proc)
    actions.make_rows(batch, order.procs)
    ended = _jobs(batch, order.procs).filter(_ENDED).order_by("pk").values_list("pk", flat=True)
    return _ENDED, [key & PROC_MASK for key in ended]


def _jobs(batch: Batch, procs: Sequence[int]) -> QuerySet[Job]:
    return Job.objects.filter(pk__in=[job_id(batch.pk, proc) for proc in procs])


def _jobs_of(batch: int, first: int, count: int) -> QuerySet[Job]:
    return Job.objects.filter(pk__gte=job_id(batch, first), pk__lt=job_id(batch, first + count))


class _Fix:
    def __init__(self, user: User, batch: Batch, edits: dict[str, str]) -> None:
        self._user, self._batch, self._edits = user, batch, edits
        self._cause = Cause(actor=user.username)
        self._successors: dict[int, int] = {}

    def _steps(self) -> list[Step]:
        return list(self._batch.steps.defer("definition").order_by("first"))

    # Versions

    def _versions_of(self, procs: Sequence[int], rest: bool) -> set[int]:
        """The changes are laid over each job's own version, so that an earlier fix stays."""
        own: set[int | None] = set()
        if rest:
            waiting = _jobs_of(self._batch.pk, 0, self._batch.total).filter(_WAITING)
            own = {None, *waiting.values_list("version", flat=True).distinct()}
        for some in sql.chunks(procs, _JOBS_PER_TRANSACTION):
            own.update(_jobs(self._batch, some).values_list("version", flat=True).distinct())
        shared = {step.version for step in self._steps()} if None in own else set()
        return shared | {number for number in own if number is not None}

    def add_versions(self, procs: Sequence[int], rest: bool, changes: Changes) -> list[Finding]:
        bases = self._versions_of(procs, rest)
        mended = {base: self._mend(base, changes) for base in sorted(bases)}
        if rest:
            for each in mended.values():
                _refuse_variables(each.amended.source, changes)
        with actions.ordering(self._batch):
            self._successors = {base: self._store(each) for base, each in mended.items()}
        return list(dict.fromkeys(found for each in mended.values() for found in each.findings))

    def _mend(self, base: int, changes: Changes) -> _Mended:
        amended = amend(self._user, self._batch, base, changes)
        checked = submission.check(self._user, amended.folder, amended.source)
        if checked.errors or not checked.review:
            raise submission.refusal(checked.findings)
        about_files = amended.about_files(checked.review)
        if any(finding.level == "error" for finding in about_files):
            raise submission.refusal(about_files)
        steps = [step for step in checked.review.steps if step.count]
        before, after = [step.count for step in self._steps()], [step.count for step in steps]
        if before != after:
            raise Refusal(
                f"The batch has {_layout(before)}, and with these changes it would have"
                f" {_layout(after)}. A fix keeps each job's number. Resubmit to make a new batch.",
                code="other_jobs",
            )
        told = msgspec.convert(self._batch.findings, list[Finding])
        news = [each for each in checked.findings if each not in told]
        return _Mended(amended, steps, [*about_files, *news])

    def _store(self, mended: _Mended) -> int:
        folders.pin(mended.amended.folder.pk)
        version = Version.objects.create(
            batch=self._batch,
            number=definitions.newest(self._batch) + 1,
            folder=mended.amended.folder,
            source=msgspec.json.encode(mended.amended.source).decode(),
        )
        StepVersion.objects.bulk_create(
            StepVersion(version=version, step=step, definition=definition.to_bytes())
            for step, definition in zip(self._steps(), mended.steps, strict=True)
        )
        return version.number

    # Jobs

    def record(self, jobs: int) -> None:
        """The batch's history gets one event, and each job's own names the changes too."""
        told = [f"{name} = {text}" for name, text in self._edits.items()]
        told += [f"version {each} of the batch" for each in self._successors.values()]
        if told:
            self._cause = self._cause._replace(message=f"With {', '.join(told)}.")
            cause = self._cause._replace(message=f"{_layout([jobs])}. {self._cause.message}")
            with actions.ordering(self._batch):
                moves.record(self._batch.pk, [None], "fix", cause)

    def rerun(self, procs: Sequence[int], which: Q) -> int:
        with actions.ordering(self._batch):
            jobs = _jobs(self._batch, procs).filter(which).order_by("pk")
            rows = list(jobs.values_list("pk", "version", "edits"))
            if self._edits or self._successors:
                self._change(rows)
            still = [key & PROC_MASK for key, *_ in rows]
            for move in (Move.RERUN, Move.RELEASE):
                moves.apply(move, self._batch.pk, still, self._cause)
        return len(still)

    def _change(self, rows: Sequence[tuple[int, int | None, dict[str, str] | None]]) -> None:
        steps, changed = iter(self._steps()), []
        step = next(steps)
        for key, version, own in rows:
            proc, edits = key & PROC_MASK, own or {}
            while proc >= step.stop:
                step = next(steps)
            base = step.version if version is None else version
            if base in self._successors:
                version = self._successors[base]
                edits = ads.overlaid(edits, self._restated(step, base, proc, step.edits | edits))
            edits = ads.overlaid(edits, self._edits)
            changed.append((version, json.dumps(edits) if edits else None, key))
        sql.run_many("UPDATE jobs_job SET version = %s, edits = %s WHERE id = %s", changed)

    def _restated(
        self, step: Step, base: int, proc: int, edits: Mapping[str, str]
    ) -> dict[str, str]:
        """An earlier edit must not hide what the new description says differently."""
        old, new = definitions.of(step, base), definitions.of(step, self._successors[base])
        return {
            name: text
            for name in edits
            if (text := new.attribute(self._batch.pk, proc, name.lower())) is not None
            and text != old.attribute(self._batch.pk, proc, name.lower())
        }

    def go_on(self) -> int:
        """The jobs that have yet to run take the changes, and those that were stopped go on."""
        batch = self._batch
        with actions.ordering(batch):
            for step in self._steps():
                self._change_rest(step)
            # The trial is repeated, so that a fix that is none costs no more than the first.
            if batch.trial and not trial_was_removed(batch):
                Batch.objects.filter(pk=batch.pk, trial=Trial.FAILED).update(trial=Trial.RUNNING)
            stopped = batch.steps.filter(rest_state=State.HELD, rest_reason_code__in=STOPS)
            by_hand = batch.steps.filter(rest_state=State.HELD).exclude(rest_reason_code__in=STOPS)
            kept = [step.rest.stop - 1 for step in by_hand.defer("definition") if step.rest]
            released = 0
            if stopped.exists():
                actions.make_rows(batch, kept)
                released = moves.apply_to_rest(Move.RELEASE, batch.pk, self._cause)
            held = _jobs_of(batch.pk, 0, batch.total).filter(
                state=State.HELD, reason_code__in=STOPS
            )
            procs = [key & PROC_MASK for key in held.values_list("pk", flat=True)]
            released += len(moves.apply(Move.RELEASE, batch.pk, procs, self._cause, events=False))
            if released:
                moves.record(batch.pk, [None], Move.RELEASE.event, self._cause)
        return released

    def _change_rest(self, step: Step) -> None:
        jobs, edits = _jobs_of(step.batch_id, step.first, step.count), step.edits
        own = jobs.filter(_WAITING, Q(edits__isnull=False) | Q(version__isnull=False)).order_by(
            "pk"
        )
        self._change(list(own.values_list("pk", "version", "edits")))
        version = self._successors.get(step.version, step.version)
        if version != step.version:
            jobs.filter(~_WAITING, version=None, attempts__gt=0).update(version=step.version)
            restated = self._restated(step, step.version, step.first, edits)
            edits = {name: text for name, text in edits.items() if name not in restated}
        Step.objects.filter(pk=step.pk).update(
            version=version, edits=ads.overlaid(edits, self._edits)
        )


def _refuse_variables(source: Source, changes: Changes) -> None:
    """One value for all the waiting rows would silently undo the sweep."""
    for name in changes.settings:
        if key_of(name) in source.variables:
            raise Refusal(
                f"Each job has its own {name}, and this would overwrite it in all that have yet to"
                " run. Set it without the rest and then release those, or mend the rows.",
                code="bad_edit",
            )


def _layout(counts: list[int]) -> str:
    jobs = f"{sum(counts):,} job{'s' * (sum(counts) != 1)}"
    shares = " + ".join(f"{count:,}" for count in counts[:10])
    return f"{jobs} ({shares})" if len(counts) > 1 else jobs
