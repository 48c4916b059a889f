"""A job's page."""

from collections.abc import Iterator

from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict

from portal.accounts.models import User
from portal.dispatch import questions
from portal.jobs import access, job_queries, logs, results
from portal.jobs.forms import EditForm
from portal.jobs.models import Batch
from portal.jobs.notify import Change
from portal.jobs.views import explain
from portal.live.feeds import Part, Regions, Screen
from portal.pages import query
from portal.pages.access import visitor
from portal.storage.downloads import blob_response
from roost.protocol import Stream
from roost.records import AttemptRow, EventRow, JobDetail

FILES_SHOWN = 200
_TOLD_BY_ATTEMPTS = {"claim", "give_back", "complete", "fail"}


class JobScreen(Screen):
    template = "jobs/job.html"

    def __init__(self, asked: QueryDict, batch: int, proc: int) -> None:
        super().__init__(asked)
        self.batch, self.proc = batch, proc
        self.attempt = query.number(asked, "attempt") or None

    def follows(self, change: Change) -> bool:
        return change.kind == "pool_order" or (change.kind == "batch" and self.batch in change.ids)

    def regions(self, user: User) -> Regions:
        batch = access.batch_for(user, self.batch)
        job, is_owner = job_queries.job_detail(user, batch, self.proc), batch.owner_id == user.pk
        shown = {"job": job, "last": job.tries[-1] if job.tries else None}
        head = {**shown, "name": batch.name, "total": batch.total, "is_owner": is_owner}
        history = [self._files(batch, job)] if is_owner and job.tries else []
        if job.tries:
            history.append(Part("attempts", "jobs/attempts.html", {"job": job, "links": is_owner}))
        ad = {"title": "ClassAd", "attributes": sorted(job.ad.items(), key=lambda a: a[0].lower())}
        return {
            "top": [Part("job-head", "jobs/job_head.html", head), *_why(batch, job, is_owner)],
            "history": [*history, Part("job-ad", "parts/attributes.html", ad)],
            "about": [Part("job-facts", "jobs/job_facts.html", shown)],
            "events": [Part("timeline", "jobs/timeline.html", {"events": _timeline(job)})],
        }

    def _files(self, batch: Batch, job: JobDetail) -> Part:
        found = results.of_job(batch, self.proc, self.attempt)
        files = [each for each in found if each.kind in ("file", "directory")]
        attempt = next((each for each in job.tries if each.number == self.attempt), job.tries[-1])
        context = {
            "job": job.job,
            "batch": batch.pk,
            "files": files[:FILES_SHOWN],
            "more": len(files[FILES_SHOWN:]),
            "attempt": attempt,
            "zipped": bool(found) and self.attempt is None,
        }
        return Part("files", "jobs/files.html", context)


def _why(batch: Batch, job: JobDetail, is_owner: bool) -> list[Part]:
    if job.state == "idle":
        why = questions.why_jobs(batch.pk, [job.proc]).get(job.proc)
        return [explain.waiting(why, "Why it waits")] if why else []
    return [] if job.state in ("running", "completed") else [explain.stopped(batch, job, is_owner)]


def _timeline(job: JobDetail) -> list[EventRow]:
    events = [event for attempt in job.tries for event in _events_of(attempt)]
    events += [event for event in job.events if event.kind not in _TOLD_BY_ATTEMPTS]
    return sorted(events, key=lambda event: event.at)


def _events_of(attempt: AttemptRow) -> Iterator[EventRow]:
    if attempt.signal is not None:
        ending = f"by signal {attempt.signal}"
    elif attempt.exit_code is not None:
        ending = f"with exit code {attempt.exit_code}"
    else:
        ending = f"as {attempt.outcome.replace('_', ' ')}"
    for at, kind, message in (
        (attempt.claimed, "claim", f"to {attempt.machine}"),
        (attempt.started, "start", ""),
        (attempt.ended, "end", ending),
    ):
        if at:
            yield EventRow(at=at, kind=kind, proc=0, actor="", reason_code="", message=message)


def page(request: HttpRequest, batch: int, proc: int) -> HttpResponse:
    user = visitor(request)
    is_owner = access.batch_for(user, batch).owner_id == user.pk
    screen = JobScreen(request.GET, batch, proc)
    job, chosen = f"{batch}.{proc}", f" --attempt {screen.attempt}" if screen.attempt else ""
    return screen.page(
        request,
        job=job,
        is_owner=is_owner,
        edit_form=EditForm(),
        reproduce=f"roost reproduce {job}{chosen} --run",
    )


def file(request: HttpRequest, batch: int, proc: int, path: str) -> HttpResponseBase:
    found = access.owned_batch(visitor(request), batch)
    access.check_proc(found, proc)
    result = results.file(found, proc, path, query.number(request.GET, "attempt"))
    return blob_response(request, result.sha256, result.size, path, "view" in request.GET)


def whole_log(request: HttpRequest, batch: int, proc: int, stream: Stream) -> HttpResponseBase:
    found = access.owned_batch(visitor(request), batch)
    attempt = query.number(request.GET, "attempt")
    return logs.download(request, found, proc, stream, attempt, "view" in request.GET)
