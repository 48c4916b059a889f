"""The parts that say why jobs wait, are held, or failed."""

import msgspec

from portal.jobs import logs
from portal.jobs.models import Batch
from portal.live.feeds import Part
from portal.matchmaking.why import Why
from roost.reasons import Reason
from roost.records import JobRow

_STDERR_BYTES = 4096
_STDERR_LINES = 12


def waiting(why: Why, title: str) -> Part:
    context = {
        "title": title,
        "code": str(why.code),
        "message": why.message,
        "clauses": msgspec.to_builtins(why.clauses),
        "fixes": [(fix.label, msgspec.json.encode(fix.settings).decode()) for fix in why.fixes],
    }
    return Part("why-idle", "jobs/why_idle.html", context)


def stopped(batch: Batch, row: JobRow, is_owner: bool, count: int | None = None) -> Part:
    """Of a held, failed or removed job, which may stand for `count` jobs of its batch."""
    crashed = row.state == "failed" or (row.state == "held" and row.exit_code != 0)
    stderr = ""
    if is_owner and row.attempts and crashed and row.reason_code != Reason.HELD_BY_USER:
        tail = logs.read(batch, row.proc, "stderr", -_STDERR_BYTES).data.decode(errors="replace")
        stderr = "\n".join(tail.rstrip().splitlines()[-_STDERR_LINES:])
    # The reason's later lines quote the same log.
    reason = row.reason.partition("\n")[0] if stderr else row.reason
    context = {"row": row, "count": count, "reason": reason, "stderr": stderr}
    return Part(f"why-{row.state}", "jobs/why_stopped.html", context)
