"""A batch's page."""

from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict

from portal.accounts.models import User
from portal.dispatch import questions
from portal.jobs import ads, definitions, queries, results
from portal.jobs.forms import EditForm
from portal.jobs.models import Batch
from portal.jobs.notify import Change
from portal.jobs.views import explain
from portal.live.feeds import Part, Regions, Screen
from portal.pages import query
from portal.pages.access import visitor
from roost.records import STATES

JOBS_PER_PAGE = 50
FILES_PER_PAGE = 100
_TABS = ("jobs", "results", "description", "history")


class BatchScreen(Screen):
    template = "jobs/batch.html"

    def __init__(self, asked: QueryDict, batch: int) -> None:
        super().__init__(asked)
        self.batch = batch
        self.tab = next((tab for tab in _TABS if tab == asked.get("tab")), "jobs")
        self.state = next((state for state in STATES if state == asked.get("state")), "")
        self.after = query.number(asked, "after")

    def follows(self, change: Change) -> bool:
        return change.kind == "pool_order" or (change.kind == "batch" and self.batch in change.ids)

    def regions(self, user: User) -> Regions:
        batch = queries.batch_for(user, self.batch)
        row, is_owner = queries.batch_row(batch), batch.owner_id == user.pk
        head = {"row": row, "is_owner": is_owner, "ad": _first_ad(batch)}
        regions = {
            "top": [
                Part("batch-head", "jobs/batch_head.html", head),
                Part("batch-counts", "jobs/batch_counts.html", {"row": row}),
                *_explanations(user, batch),
            ]
        }
        if self.tab == "jobs":
            regions |= self._jobs(user, batch)
        elif self.tab == "results":
            regions |= self._results(queries.owned_batch(user, batch.pk))
        elif self.tab == "history":
            context = {"events": queries.events(user, batch)}
            regions["end"] = [Part("history", "jobs/timeline.html", context)]
        return regions

    def _jobs(self, user: User, batch: Batch) -> Regions:
        states = [self.state] if self.state else []
        rows, last = queries.job_rows(user, batch, states, self.after, JOBS_PER_PAGE)
        commands = queries.commands(batch, [row.proc for row in rows])
        parts = [
            Part(f"job-{row.proc}", "jobs/job_row.html", {"row": row, "runs": commands[row.proc]})
            for row in rows
        ]
        return {"rows": parts, "end": [self._end(parts, last, f"No {self.state} jobs here.")]}

    def _results(self, batch: Batch) -> Regions:
        found, last = results.page(batch, self.after, FILES_PER_PAGE)
        parts = [
            Part(f"file-{index}", "jobs/file_row.html", {"file": file, "batch": batch.pk})
            for index, file in enumerate(found[: 3 * FILES_PER_PAGE])
        ]
        end = [self._end(parts, last, "Nothing has come back yet. Results appear as jobs end.")]
        if more := len(found) - len(parts):
            message = f"{more:,} more files of job {batch.pk}.{found[-1].proc} are in the zip."
            end.insert(0, Part("more-files", "parts/remark.html", {"message": message}))
        return {"rows": parts, "end": end}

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
    for state in ("held", "failed"):
        if count := getattr(batch, state):
            for row in queries.job_rows(user, batch, [state], limit=1)[0]:
                parts.append(explain.stopped(batch, row, batch.owner_id == user.pk, count))
    return parts


def page(request: HttpRequest, batch: int) -> HttpResponse:
    user, screen = visitor(request), BatchScreen(request.GET, batch)
    found = queries.batch_for(user, batch)
    is_owner = found.owner_id == user.pk
    source = None
    if screen.tab == "description":
        source = queries.source(queries.owned_batch(user, batch))
    return screen.page(
        request,
        batch=found,
        findings=found.findings if is_owner else [],
        tabs=_TABS if is_owner else ("jobs", "history"),
        states=STATES,
        source=source,
        edit_form=EditForm(),
    )


def download(request: HttpRequest, batch: int, proc: int | None = None) -> HttpResponseBase:
    found = queries.owned_batch(visitor(request), batch)
    if proc is not None:
        queries.check_proc(found, proc)
    return results.zipped(found, proc)
