"""A sample log for each group of failures, and what its jobs have in common.

It takes a fixed number of queries, and looks at a bounded sample of the jobs.
"""

import math
import random
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from django.db import connection
from django.db.models import F, FilteredRelation, Q

from portal.accounts.models import User
from portal.jobs import definitions, sql
from portal.jobs.models import PROC_MASK, Batch, Job, job_id
from portal.matchmaking.sizes import after_overrun_mb
from portal.storage import blobs
from portal.storage.store import Unavailable, store
from roost.failure_records import FailureGroup, MachineShare
from roost.reasons import Reason
from roost.submit.findings import DescriptionError, Mistake

from . import groups
from .traits import Baseline

DETAILED_GROUPS = 20
COMPARED_FAILURES = 1500  # shared out among the groups
COMPARED_COMPLETED = 1000
EXAMPLES = 8
MACHINES = 5
LOG_BYTES, LOG_LINES = 4096, 20
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PRIME = 1_000_003


class _Tried(NamedTuple):
    """A job's last attempt. All but `proc` are None if it has had none."""

    proc: int
    machine: str | None
    version: int | None
    memory_mb: int | None
    peak_memory_kb: int | None
    disk_kb: int | None
    used_disk_kb: int | None


def failures(user: User, batch: Batch, limit: int = groups.MAX_GROUPS) -> list[FailureGroup]:
    """Another's batch gives only counts."""
    is_owner = batch.owner_id == user.pk
    found = groups.counted(batch, limit, is_owner)
    if is_owner:
        add_details(batch, [each for each in found if each.id != groups.OTHERS][:DETAILED_GROUPS])
    return found


def add_details(batch: Batch, found: list[FailureGroup]) -> None:
    if not found:
        return
    _add_logs(batch, found)
    members, completed = _members(batch, found), _completed(batch)
    size = COMPARED_FAILURES // len(found)
    samples = {cause: _sample(procs, size) for cause, procs in members.items()}
    tried = _tries(batch, [*completed, *(proc for each in samples.values() for proc in each)])
    rows = dict(_parameters(batch, list(tried.values())))
    baseline = Baseline([rows[proc] for proc in completed])
    good_machines = Counter(tried[proc].machine for proc in completed)
    for group in found:
        own = [tried[proc] for proc in samples.get(group.cause, ())]
        group.examples = [f"{batch.pk}.{proc}" for proc in members.get(group.cause, ())[:EXAMPLES]]
        group.compared, group.compared_completed = len(own), len(completed)
        group.parameters = baseline.traits([rows[each.proc] for each in own])
        machines = Counter(each.machine for each in own if each.machine)
        group.machines = [
            MachineShare(name=name, jobs=jobs, completed=good_machines[name])
            for name, jobs in machines.most_common(MACHINES)
        ]
        group.suggestion = _suggestion(group.reason_code, own)


def _members(batch: Batch, found: list[FailureGroup]) -> dict[str, list[int]]:
    """As one text for each cause: a row for each of 100,000 jobs would cost far more."""
    joined = "string_agg" if connection.vendor == "postgresql" else "group_concat"
    rows = sql.run(
        f"SELECT cause, {joined}(CAST(id & {PROC_MASK} AS text), ' ') {groups.OF_BATCH}"
        f" AND cause IN ({sql.marks(found)}) GROUP BY cause",
        [batch.pk, *(group.cause for group in found)],
    )
    return {cause: sorted(map(int, procs.split())) for cause, procs in rows}


def _sample(procs: list[int], size: int) -> list[int]:
    """At random, since a stride would fall in step with a sweep; but the same each time."""
    if len(procs) <= size:
        return procs
    return [procs[0], *random.Random(0).sample(procs[1:-1], size - 2), procs[-1]]


def _completed(batch: Batch) -> list[int]:
    """A sample, picked by a hash of the job's number."""
    below = math.ceil(_PRIME * min(1, COMPARED_COMPLETED / max(1, batch.completed)))
    rows = sql.run(
        "SELECT id FROM jobs_job WHERE state = 'completed' AND id >= %s AND id < %s"
        f" AND ((id & {PROC_MASK}) * 618041) %% {_PRIME} < %s",
        [job_id(batch.pk, 0), job_id(batch.pk, batch.total), below],
    )
    return [key & PROC_MASK for (key,) in rows]


def _tries(batch: Batch, procs: Sequence[int]) -> dict[int, _Tried]:
    rows = sql.run(
        f"SELECT job.id & {PROC_MASK}, machine.name, COALESCE(attempt.version, job.version),"
        " memory_mb, peak_memory_kb, disk_kb, used_disk_kb FROM jobs_job AS job"
        " LEFT JOIN jobs_attempt AS attempt ON job_id = job.id AND number = job.attempts"
        " LEFT JOIN pool_machine AS machine ON machine.id = machine_id"
        f" WHERE job.id IN ({sql.marks(procs) or 'NULL'})",
        [job_id(batch.pk, proc) for proc in procs],
    )
    return {row[0]: _Tried(*row) for row in rows}


def _parameters(batch: Batch, tries: list[_Tried]) -> Iterator[tuple[int, dict[str, str]]]:
    """A job of a plain count has only its number."""
    steps = list(batch.steps.defer("definition").order_by("first"))
    firsts = [step.first for step in steps]
    by_definition: dict[tuple[int, int | None], list[int]] = {}
    for each in tries:
        key = bisect_right(firsts, each.proc) - 1, each.version
        by_definition.setdefault(key, []).append(each.proc)
    for (index, version), procs in by_definition.items():
        definition = definitions.of(steps[index], version)
        for proc in procs:
            row = {}
            with suppress(DescriptionError, Mistake):  # which is why the job is held
                row = definition.variables(batch.pk, proc)
            yield proc, row or {"Process": str(proc)}


def _suggestion(code: str, tries: list[_Tried]) -> dict[str, str]:
    if code == Reason.OVER_MEMORY:
        name = "request_memory"
        sizes = [(1024 * (each.memory_mb or 0), each.peak_memory_kb or 0) for each in tries]
    elif code == Reason.OVER_DISK:
        name = "request_disk"
        sizes = [(each.disk_kb or 0, each.used_disk_kb or 0) for each in tries]
    else:
        return {}
    megabytes = max((after_overrun_mb(*each) for each in sizes), default=0)
    return {name: f"{megabytes}MB"} if megabytes else {}


def _add_logs(batch: Batch, found: list[FailureGroup]) -> None:
    by_key = {job_id(batch.pk, group.proc): group for group in found}
    last = FilteredRelation("tries", condition=Q(tries__number=F("attempts")))
    streams = (
        f"last__{name}_{part}" for name in ("stderr", "stdout") for part in ("sha256", "size")
    )
    jobs = Job.objects.filter(pk__in=by_key).annotate(last=last)
    logs = {}
    for key, code, reason, *both in jobs.values_list("pk", "reason_code", "reason", *streams):
        by_key[key].reason_code, by_key[key].reason = code, reason
        if both[0] or both[2]:
            logs[key] = both[:2] if both[0] else both[2:]
    small = blobs.row_contents(sha256 for sha256, _ in logs.values())
    for key, (sha256, size) in logs.items():
        data = small[sha256][-LOG_BYTES:] if sha256 in small else _stored_end(sha256, size)
        lines = _ESCAPES.sub("", data.decode(errors="replace")).rstrip().splitlines()
        by_key[key].log = "\n".join(lines[-LOG_LINES:])


def _stored_end(sha256: str, size: int) -> bytes:
    with suppress(FileNotFoundError, Unavailable), store().open(sha256) as file:
        file.seek(max(0, size - LOG_BYTES))
        return file.read(LOG_BYTES)
    return b""
