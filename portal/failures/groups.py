"""A batch's failed and held jobs, counted by cause. It reads only the index of causes."""

import hashlib
from collections.abc import Iterable

from portal.jobs import sql
from portal.jobs.models import PROC_BITS, PROC_MASK, Batch, job_id
from portal.refusals import Refusal
from roost.failure_records import FailureGroup

MAX_GROUPS = 1000
OTHERS = "others"  # the id of what lies past the limit
# Spelled as in the index, or the database would not use it.
OF_BATCH = f"FROM jobs_job WHERE cause > '' AND (id >> {PROC_BITS}) = %s"
_COUNTS = "COUNT(*), COUNT(*) FILTER (WHERE state = 'held')"


def id_of(cause: str) -> str:
    return hashlib.sha256(cause.encode()).hexdigest()[:8]


def counted(batch: Batch, limit: int = MAX_GROUPS, is_owner: bool = True) -> list[FailureGroup]:
    """The largest first. If there are more than `limit`, a last group sums the others."""
    if not (batch.failed or batch.held):
        return []
    rows = sql.run(
        f"SELECT cause, {_COUNTS}, MIN(id) {OF_BATCH} GROUP BY cause ORDER BY 2 DESC, 4 LIMIT %s",
        [batch.pk, limit + 1],
    )
    groups = [
        FailureGroup(
            id=id_of(cause),
            cause=cause,
            jobs=jobs,
            held=held,
            sample=f"{batch.pk}.{key & PROC_MASK}",
        )
        for cause, jobs, held, key in rows
    ]
    if len(groups) > limit:
        others, ((jobs, held),) = groups[-1], sql.run(f"SELECT {_COUNTS} {OF_BATCH}", [batch.pk])
        if more := max(0, jobs - sum(each.jobs for each in groups)):
            others.id, others.cause = OTHERS, "Rarer causes."
            others.jobs += more
            others.held += held - sum(each.held for each in groups)
    return groups if is_owner else _by_first_line(groups)


def _by_first_line(groups: Iterable[FailureGroup]) -> list[FailureGroup]:
    """A cause's later lines quote a log, which only the owner may read."""
    merged: dict[str, FailureGroup] = {}
    for group in groups:
        head = group.head
        key = OTHERS if group.id == OTHERS else id_of(head)
        empty = FailureGroup(id=key, cause=head, jobs=0, held=0, sample=group.sample)
        into = merged.setdefault(head, empty)
        into.jobs, into.held = into.jobs + group.jobs, into.held + group.held
    return sorted(merged.values(), key=lambda each: (each.id == OTHERS, -each.jobs))


def cause_of(batch: Batch, group: str) -> str:
    for (cause,) in sql.run(f"SELECT DISTINCT cause {OF_BATCH}", [batch.pk]):
        if id_of(cause) == group.lower():
            return str(cause)
    raise no_such_cause(batch, group)


def no_such_cause(batch: Batch, group: str) -> Refusal:
    return Refusal(
        f'No job of batch {batch.pk} has the cause "{group}" now. They may have been run again:'
        " look at its failures once more.",
        code="no_such_cause",
        status=404,
    )


def procs_of(batch: Batch, group: str = "", after: int = -1, limit: int = PROC_MASK) -> list[int]:
    """In order: those of one group, or of all."""
    same, given = (" AND cause = %s", [cause_of(batch, group)]) if group else ("", [])
    start = job_id(batch.pk, 0) + min(after, batch.total)
    rows = sql.run(
        f"SELECT id {OF_BATCH}{same} AND id > %s ORDER BY id LIMIT %s",
        [batch.pk, *given, start, limit],
    )
    return [key & PROC_MASK for (key,) in rows]
