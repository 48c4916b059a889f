"""A batch's page."""

from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict

from portal.accounts.models import User
from portal.dispatch import questions
from portal.failures.parts import troubles
from portal.jobs import access, ads, batch_queries, definitions, estimate, job_queries, results
from portal.jobs.forms import EditForm
from portal.jobs.models import Batch
from portal.jobs.notify import Change
from portal.jobs.views import explain
from portal.live.feeds import Part, Regions, Screen
from portal.pages import query
from portal.pages.access import visitor
from portal.workflows import graph, queries, remarks
from roost.records import STATES

JOBS_PER_PAGE = 50
_TABS = ("jobs", "description", "history")


class BatchTab(Screen):
    """One of a batch's pages, which share its head. The template extends jobs/batch_base.html."""

    tab: str
    for_owner = True

    def __init__(self, asked: QueryDict, batch: int) -> None:
        super().__init__(asked)
        self.batch = batch

    def follows(self, change: Change) -> bool:
        return change.kind == "pool_order" or (change.kind == "batch" and self.batch in change.ids)

    def found(self, user: User) -> Batch:
        return (access.owned_batch if self.for_owner else access.batch_for)(user, self.batch)

    def contents(self, user: User, batch: Batch) -> Regions:
        return {}

    def regions(self, user: User) -> Regions:
        batch = self.found(user)
        row, is_owner = batch_queries.batch_row(batch), batch.owner_id == user.pk
        head = {"row": row, "is_owner": is_owner, "ad": _first_ad(batch)}
        parts = [Part("batch-head", "jobs/batch_head.html", head)]
        return {"head": parts, **self.contents(user, batch)}

    def page(self, request: HttpRequest, **context: Any) -> HttpResponse:
        batch = self.found(visitor(request))
        shared = {"batch": batch, "is_owner": batch.owner_id == request.user.pk}
        act = f"/batches/{batch.pk}/act/"
        return super().page(request, act=act, edit_form=EditForm(), **shared, **context)


class BatchScreen(BatchTab):
    template = "jobs/batch.html"

    def __init__(self, asked: QueryDict, batch: int) -> None:
        super().__init__(asked, batch)
        self.tab = next((tab for tab in _TABS if tab == asked.get("tab")), "jobs")
        self.state = next((state for state in STATES if state == asked.get("state")), "")
        self.after = query.number(asked, "after")
        self.for_owner = self.tab == "description"

    def contents(self, user: User, batch: Batch) -> Regions:
        if self.tab == "history":
            context = {"events": job_queries.events(user, batch)}
            return {"end": [Part("history", "jobs/timeline.html", context)]}
        if self.tab == "description":
            return {}
        counts = {"row": batch_queries.batch_row(batch), "left": estimate.seconds_left(batch)}
        top = [Part("batch-counts", "jobs/batch_counts.html", counts), *_explanations(user, batch)]
        if batch.workflow:
            if told := remarks.of(batch.pk):
                top.append(Part("file-remarks", "workflows/remarks.html", {"remarks": told}))
            top.append(graph.part(batch, graph.current(batch.pk), queries.states(batch.pk)))
        return {"top": top, **self._jobs(user, batch)}

    def _jobs(self, user: User, batch: Batch) -> Regions:
        states = [self.state] if self.state else []
        rows, last = job_queries.job_rows(user, batch, states, self.after, JOBS_PER_PAGE)
        procs = [row.proc for row in rows]
        commands = job_queries.commands(batch, procs)
        nodes = queries.node_names(batch.pk, procs) if batch.workflow else {}
        parts = []
        for row in rows:
            context = {"row": row, "runs": commands[row.proc], "node": nodes.get(row.proc)}
            parts.append(Part(f"job-{row.proc}", "jobs/job_row.html", context))
        return {"rows": parts, "end": [self._end(parts, last, f"No {self.state} jobs here.")]}

    def _end(self, rows: list[Part], last: int | None, if_empty: str) -> Part:
        if rows:
            return Part("pager", "parts/pager.html", query.pager(self.query, last))
        return Part("nothing", "parts/remark.html", {"message": if_empty})


def _first_ad(batch: Batch) -> dict[str, str]:
    step = batch.steps.defer("definition").order_by("first")[0]
    return ads.overlaid(definitions.of(step).job(batch.pk, step.first).ad, step.edits)


def _explanations(user: User, batch: Batch) -> list[Part]:
    parts = []
    if batch.idle and (why := questions.why_batches([batch.pk]).get(batch.pk)):
        jobs = "1 job waits" if batch.idle == 1 else f"{batch.idle:,} jobs wait"
        parts.append(explain.waiting(why, f"Why {jobs}"))
    return parts + troubles(user, batch)


def page(request: HttpRequest, batch: int) -> HttpResponse:
    screen = BatchScreen(request.GET, batch)
    source = None
    if screen.tab == "description":
        source = batch_queries.source(screen.found(visitor(request)))
    return screen.page(request, states=STATES, source=source)


def download(request: HttpRequest, batch: int, proc: int | None = None) -> HttpResponseBase:
    found = access.owned_batch(visitor(request), batch)
    if proc is not None:
        access.check_proc(found, proc)
    return results.zipped(found, proc)
