"""The tab of a batch's page that shows its failures by cause."""

from django.http import HttpRequest, HttpResponse

from portal.accounts.models import User
from portal.jobs import safeguards
from portal.jobs.models import Batch
from portal.jobs.notify import Change
from portal.jobs.views.batch import BatchTab
from portal.live.feeds import Part, Regions

from . import details
from .parts import remark_part


class FailuresScreen(BatchTab):
    template = "failures/failures.html"
    tab = "failures"
    for_owner = False

    def follows(self, change: Change) -> bool:
        return change.kind == "batch" and self.batch in change.ids

    def contents(self, user: User, batch: Batch) -> Regions:
        groups = details.failures(user, batch, details.DETAILED_GROUPS - 1)
        remarks = safeguards.remarks(batch, safeguards.barred(batch))
        shared = {"number": batch.pk, "button": batch.owner_id == user.pk}
        parts = [remark_part(each) for each in remarks if each.kind != "trial_passed"]
        parts.append(Part("overview", "failures/overview.html", {**shared, "causes": len(groups)}))
        for group in groups:
            is_sample = group.compared < group.jobs or group.compared_completed < batch.completed
            context = {**shared, "group": group, "is_sample": is_sample}
            parts.append(Part(f"cause-{group.id}", "failures/group.html", context))
        return {"failures": parts}


def page(request: HttpRequest, batch: int) -> HttpResponse:
    return FailuresScreen(request.GET, batch).page(request)
