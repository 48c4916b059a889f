"""The pages of a fix and of a resubmission."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from portal.jobs import access, definitions, safeguards
from portal.jobs.models import Batch, Job, Step, job_id
from portal.pages import query
from portal.pages.access import visitor
from portal.pages.templatetags.ui import counted
from portal.refusals import Refusal
from roost.failure_records import FailureGroup, FixOrder, Resubmission
from roost.submit import rewriting
from roost.submit.values import Items

from . import details, fixing, groups, resubmitting
from .forms import FixForm, ResubmitForm


def _group(batch: Batch, cause: str) -> FailureGroup | None:
    if not cause:
        return None
    found = [each for each in groups.counted(batch) if each.id == cause != groups.OTHERS]
    if not found:
        raise groups.no_such_cause(batch, cause)
    details.add_details(batch, found)
    return found[0]


def _items(batch: Batch, step: Step, version: int) -> Items:
    return Items() if batch.workflow else definitions.of(step, version).record.items


def _fix_form(request: HttpRequest, batch: Batch, proc: int, is_stopped: bool) -> FixForm:
    """It shows what this job would run with now."""
    step = batch.steps.defer("definition").filter(first__lte=proc).latest("first")
    job = Job.objects.filter(pk=job_id(batch.pk, proc)).first()
    version = step.version if job is None or job.version is None else job.version
    source, items = definitions.written(batch, version)[0], _items(batch, step, version)
    form = FixForm(request.POST or None, source, items, rest=is_stopped)
    edits = step.edits | ((job and job.edits) or {})
    units = zip(rewriting.REQUESTS, ("Cpus", "Memory", "Disk"), ("", "MB", "KB"), strict=True)
    for command, what, unit in units:
        if text := edits.get(f"Request{what}"):
            form.show_instead({command: text + unit * text.isdecimal()})
    return form


def fix(request: HttpRequest, batch: int, proc: int | None = None) -> HttpResponse:
    """Of one job, of the group that the query names, or of all groups."""
    user, cause = visitor(request), query.text(request.GET, "cause") if proc is None else ""
    found = access.owned_batch(user, batch)
    access.check_proc(found, proc or 0)
    group = _group(found, cause)
    shown = group.proc if group else proc
    first = groups.procs_of(found, limit=1) if shown is None else [shown]
    if not first:
        raise Refusal(f"No job of batch {batch} has gone wrong.", code="nothing_to_fix", status=404)
    stopped = sum(remark.held for remark in safeguards.remarks(found, []))
    form = _fix_form(request, found, first[0], bool(stopped))
    if form.is_valid():
        procs, rest = None if proc is None else first, form.cleaned_data["rest"]
        with form.refusing():
            order = FixOrder(**form.changes(), cause=cause, procs=procs, rest=rest)
            fixed = fixing.fix(user, found, order)
            released = f", and released {fixed.released:,}" if fixed.released else ""
            messages.success(request, f"Queued {counted(fixed.rerun, 'job')} again{released}.")
            for finding in fixed.findings[:3]:
                messages.warning(request, finding.message)
            return redirect("batch", batch) if proc is None else redirect("job", batch, proc)
    if group and not form.is_bound:
        form.show_instead(group.suggestion)
    context = {
        "batch": found,
        "job": None if proc is None else f"{batch}.{proc}",
        "group": group,
        "is_sample": group and group.compared < group.jobs,
        "form": form,
        "waiting": found.idle + stopped,
    }
    return render(request, "failures/fix.html", context)


def resubmit(request: HttpRequest, batch: int) -> HttpResponse:
    user = visitor(request)
    found = access.owned_batch(user, batch)
    source, _ = definitions.to_repeat(found)
    items = _items(
        found, found.steps.defer("definition").earliest("first"), definitions.newest(found)
    )
    form = ResubmitForm(request.POST or None, source, items, name=found.name if found.named else "")
    if form.is_valid():
        asked = Resubmission(**form.changes(), name=form.cleaned_data["name"])
        with form.refusing():
            made = resubmitting.resubmit(user, found, asked, form.cleaned_data["key"])
            return redirect("batch", made.pk)
    return render(request, "failures/resubmit.html", {"batch": found, "form": form})
