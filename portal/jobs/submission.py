"""Turns a description and an uploaded folder into a batch, all of it or nothing."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec
from django.db import IntegrityError

from portal import prepared
from portal.accounts.models import User
from portal.db import write
from portal.notices import wishes
from portal.pool.fit import Fit, fit
from portal.refusals import Refusal
from portal.space import quotas
from portal.storage import folders
from portal.storage.models import Folder
from portal.workflows import actions as workflows
from roost.dag.planning import WorkflowPlan
from roost.languages import plan, review
from roost.reasons import Reason
from roost.submit.findings import DescriptionError, Finding
from roost.submit.planning import Plan
from roost.submit.review import Review
from roost.submit.samples import samples
from roost.submit.source import Source
from roost.submit.step import Step as Definition

from . import moves, notify
from .models import Batch, State, Step, Trial
from .moves import Cause, Move

MAX_NAME_LENGTH = 200  # it is indexed, and PostgreSQL's index takes 2,700 bytes
_SUBMITTED_HELD = Cause(Reason.SUBMITTED_HELD, "Submitted on hold. Release it to let it run.")
_BY_KEY = prepared.Lookup(
    Batch, "owner_id = %s AND idempotency_key = %s AND NOT (idempotency_key = '')"
)


class Checked(NamedTuple):
    findings: list[Finding]
    # All three are None if the description cannot be read.
    plan: Plan | None = None
    review: Review | None = None
    machines: Fit | None = None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "error"]


def check(owner: User, folder: Folder, source: Source) -> Checked:
    """All that submit would say. It stores nothing, and never raises for the user's mistakes."""
    files = folders.view(folder.pk)
    try:
        planned = plan(source, files)
        reviewed = review(planned, files)
        machines = fit(owner, samples(planned.runnable(reviewed.steps)))
    except DescriptionError as error:
        return Checked(error.findings)
    mail = wishes.check(owner, _leading(reviewed.steps)) if reviewed.steps else ()
    findings = [*reviewed.findings, *machines.findings, *mail]
    return Checked(findings, planned, reviewed, machines)


def submit(owner: User, folder: Folder, source: Source, name: str = "", key: str = "") -> Batch:
    """The batch is durable on return. A repeated idempotency `key` gives the same batch."""
    if folder.owner_id != owner.pk:
        raise Refusal("That folder is not yours.", code="no_such_folder", status=404)
    stored = msgspec.json.encode(source).decode()
    if earlier := _repeated(owner, folder, stored, key):
        return earlier
    quotas.check_submit(owner.pk)
    checked = check(owner, folder, source)
    if checked.errors or not checked.plan or not checked.review:
        raise refusal(checked.findings)
    steps = [step for step in checked.review.steps if step.count]
    chosen = name or checked.plan.batch_name
    batch = Batch(
        owner=owner,
        name=(chosen or _default_name(source, steps[0]))[:MAX_NAME_LENGTH],
        named=bool(chosen),
        source=stored,
        findings=msgspec.to_builtins(checked.findings),
        idempotency_key=key,
        total=checked.plan.count,
    )
    leading = _leading(steps)
    _set_safeguards(batch, leading)
    batch.notification, batch.notify_user = wishes.read(leading)
    try:
        if isinstance(checked.plan, WorkflowPlan):
            _store_workflow(batch, folder, checked.plan)
        else:
            _store(batch, folder, checked.plan, steps)
    except DescriptionError as error:
        raise refusal(error.findings) from None
    except IntegrityError:
        if earlier := _repeated(owner, folder, stored, key):
            return earlier
        raise
    return batch


def refusal(findings: list[Finding]) -> Refusal:
    message = str(DescriptionError(*findings))
    return Refusal(message, "bad_description", extra={"findings": msgspec.to_builtins(findings)})


def _repeated(owner: User, folder: Folder, source: str, key: str) -> Batch | None:
    earlier = _BY_KEY.first(owner.pk, key) if key else None
    if earlier and (
        _wording(earlier.source) != _wording(source)
        or not earlier.steps.filter(folder__digest=folder.digest).exists()
    ):
        raise Refusal(
            f"That idempotency key made batch {earlier.pk}, from another description or folder."
            " Use a new key for a new batch.",
            code="key_reused",
            status=409,
        )
    return earlier


def _wording(stored: str) -> tuple[object, ...]:
    """What a repeat has in common with the original: its random seed may differ."""
    source = msgspec.json.decode(stored, type=Source)
    return source.text, list(source.overrides), source.fields, source.variables


def _leading(steps: Sequence[Definition]) -> Definition:
    """The step whose commands count for the whole batch. A workflow's scripts have none."""
    filled = (step for step in steps if step.count)
    return next((it for it in filled if not it.attribute(1, it.first, "dagnodescript")), steps[0])


def _set_safeguards(batch: Batch, first: Definition) -> None:
    def limit(attribute: str) -> int:
        text = first.attribute(1, first.first, attribute) or ""
        return int(text) if text.isdecimal() and int(text) < batch.total else 0

    batch.trial_jobs, batch.max_failures = limit("trialjobs"), limit("maxfailures")
    batch.trial = Trial.RUNNING if batch.trial_jobs else ""


def _default_name(source: Source, step: Definition) -> str:
    path = source.name if source.is_workflow else step.job(1, step.first).executable
    return PurePosixPath(path.replace("\\", "/")).name


def _store_workflow(batch: Batch, folder: Folder, planned: WorkflowPlan) -> None:
    batch.workflow, batch.total, batch.trial, batch.trial_jobs = True, 0, "", 0
    with write():
        folders.pin(folder.pk)
        prepared.insert(batch)
        moves.record(batch.pk, [None], "submit", Cause(actor=batch.owner.username))
        workflows.begin(batch, folder.pk, planned)
        notify.batch_changed(batch.pk)


def _store(batch: Batch, folder: Folder, planned: Plan, definitions: Sequence[Definition]) -> None:
    # Before the transaction, since a `hold` that varies is expanded for every job.
    holds = [definition.held() for definition in definitions]
    steps = [
        Step(folder=folder, first=each.first, count=each.count, definition=each.to_bytes())
        for each in definitions
    ]
    for step, held in zip(steps, holds, strict=True):
        if held is True:
            step.rest_state = State.HELD
            step.rest_reason_code, step.rest_reason = _SUBMITTED_HELD[:2]
            batch.held += step.count
    batch.idle = batch.total - batch.held
    batch.lingers = any(each.attribute(1, each.first, "leavejobinqueue") for each in definitions)
    submitted_held = _SUBMITTED_HELD._replace(actor=batch.owner.username)
    with write():
        folders.pin(folder.pk)
        prepared.insert(batch)
        if batch.name == planned.batch_name != planned.name_as(batch.pk):
            batch.name = planned.name_as(batch.pk)[:MAX_NAME_LENGTH]
            batch.save(update_fields=["name"])
        for step in steps:
            step.batch = batch
            prepared.insert(step)
        moves.record(batch.pk, [None], "submit", Cause(actor=batch.owner.username))
        for step, held in zip(steps, holds, strict=True):
            if held and held is not True:
                moves.make_rows(step.pk, max(held) + 1)
                moves.apply(Move.HOLD, batch.pk, held, submitted_held, events=False)
                batch.refresh_from_db(fields=["idle", "held"])
        notify.batch_changed(batch.pk)
