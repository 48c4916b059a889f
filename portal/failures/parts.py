"""What a batch's live page says of its trial, its stop, its barred machines and its failures."""

from portal.accounts.models import User
from portal.jobs import job_queries, safeguards
from portal.jobs.models import Batch
from portal.jobs.views import explain
from portal.live.feeds import Part
from roost.records import Remark

from . import groups

CAUSES_SHOWN = 3


def remark_part(remark: Remark) -> Part:
    return Part(remark.kind, "failures/remark.html", {"remark": remark})


def troubles(user: User, batch: Batch) -> list[Part]:
    is_owner = batch.owner_id == user.pk
    remarks = safeguards.remarks(batch, safeguards.barred(batch))
    parts = list(map(remark_part, remarks))
    found = groups.counted(batch, CAUSES_SHOWN, is_owner)
    if found:
        context = {"batch": batch.pk, "groups": found, "is_owner": is_owner}
        context["jobs"] = sum(each.jobs for each in found)
        parts.append(Part("causes", "failures/summary.html", context))
    by_hand = batch.held - sum(each.held for each in found) - sum(each.held for each in remarks)
    if by_hand > 0 and (proc := safeguards.first_held_by_hand(batch)) is not None:
        parts.append(
            explain.stopped(batch, job_queries.job_row(user, batch, proc), is_owner, by_hand)
        )
    return parts
