"""The submit page, and what its script asks: a survey, a description, a check, and the submit."""

import zlib
from contextlib import suppress
from itertools import islice

import msgspec
from django.db.models import Max
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.http import require_POST

from portal.jobs import submission
from portal.jobs.forms import DraftForm
from portal.jobs.models import Batch
from portal.jobs.views.survey import survey
from portal.pages.access import visitor
from portal.refusals import Refusal
from portal.storage import folders
from roost.records import PREVIEW_JOBS, Command
from roost.submit import limits, tables
from roost.submit.findings import DescriptionError, Finding, Mistake
from roost.submit.form import write_description
from roost.submit.planning import Plan
from roost.submit.rewriting import insisting
from roost.submit.source import Source, decode


class _Draft:
    """What the page sent. `source` is None if its fields make no description; see `mistakes`."""

    def __init__(self, request: HttpRequest) -> None:
        self.owner = visitor(request)
        self.folder = folders.owned(self.owner, request.POST.get("folder", ""))
        self.files = folders.view(self.folder.pk)
        self.form = DraftForm(request.POST)
        self.mistakes = {name: " ".join(map(str, told)) for name, told in self.form.errors.items()}
        source = None if self.mistakes else self._source()
        self.source = source and insisting(source, self.form.safeguards())

    def _source(self) -> Source | None:
        given = self.form.cleaned_data
        seed = zlib.crc32(given["key"].encode())  # so that the preview shows the real $RANDOM
        if not self.form.writes_description:
            return Source(given["text"], given["file"] or "job.sub", seed=seed)
        try:
            return Source(write_description(self.form.filled(), self.files), seed=seed)
        except DescriptionError as error:
            self.mistakes = {finding.file: finding.message for finding in error.findings}
            return None

    def checked(self) -> submission.Checked:
        if self.source:
            return submission.check(self.owner, self.folder, self.source)
        labels = {name: str(field.label) for name, field in DraftForm.base_fields.items()}
        return submission.Checked(
            [
                Finding("error", "field", None, message, labels.get(name, name))
                for name, message in self.mistakes.items()
            ]
        )

    def columns(self) -> list[str]:
        """The chosen table's, as the arguments name them."""
        path = self.form.cleaned_data.get("table")
        if path and self.files.kind(path) == "file":
            with suppress(Mistake):  # the check reports it
                options = tables.parse_options(self.form.cleaned_data.get("table_options", ""))
                table = tables.read_table(self.files.read(path, limits.ITEM_BYTES), path, options)
                return [f"$({name})" for name in table.names[:50]]
        return []


def _preview(plan: Plan) -> list[Command]:
    likely_batch = Batch.objects.aggregate(last=Max("pk", default=0))["last"] + 1
    try:
        return [Command.of(job) for job in islice(plan.jobs(likely_batch), PREVIEW_JOBS)]
    except DescriptionError:
        return []


def _verdict(draft: _Draft) -> HttpResponse:
    checked, source = draft.checked(), draft.source
    written = source if draft.form.writes_description else None
    edited = None if written else source
    context = {
        "findings": checked.findings,
        "errors": len(checked.errors),
        "machines": checked.machines,
        "jobs": checked.plan.count if checked.plan else 0,
        "preview": _preview(checked.plan) if checked.plan else [],
        "missing": checked.review.missing if checked.review else [],
        "edited": edited and edited.name,
        "written": written and written.name,
    }
    marks = {
        finding.line: finding.level
        for finding in reversed(checked.findings)  # the gravest come first, and must win
        if edited and finding.line and finding.file == edited.name
    }
    answer = {
        "html": render_to_string("submit/check.html", context),
        "written": written.text if written else "",
        "workflow": draft.form.is_workflow,
        "marks": marks,
        "invalid": list(draft.mistakes),
        "columns": draft.columns(),
    }
    return JsonResponse(answer)


def page(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "submit/page.html", {"form": DraftForm()})
    draft = _Draft(request)
    if draft.source is None:
        return _verdict(draft)
    name, key = draft.form.cleaned_data["name"], draft.form.cleaned_data["key"]
    try:
        batch = submission.submit(draft.owner, draft.folder, draft.source, name, key)
    except Refusal as refusal:
        if "findings" in refusal.extra:
            return _verdict(draft)
        if refusal.code == "key_reused":
            refusal.message = (
                "An earlier press of Submit did make a batch, before your last changes: see the"
                " queue. Press Submit again to queue this one as well."
            )
        raise
    return JsonResponse({"url": reverse("batch", args=[batch.pk])})


@require_POST
def check(request: HttpRequest) -> HttpResponse:
    return _verdict(_Draft(request))


def folder_survey(request: HttpRequest, folder: str) -> HttpResponse:
    files = folders.view(folders.owned(visitor(request), folder).pk)
    return JsonResponse(msgspec.to_builtins(survey(files)))


def description(request: HttpRequest, folder: str) -> HttpResponse:
    files = folders.view(folders.owned(visitor(request), folder).pk)
    path = request.GET.get("path", "")
    if files.kind(path) != "file":
        raise Refusal(f'The folder has no file "{path}".', code="no_such_file", status=404)
    if files.size(path) > limits.DESCRIPTION_BYTES:
        message = (
            f'"{path}" is over {limits.DESCRIPTION_BYTES // limits.MB} MB, too large for a'
            ' description. Move its items to a file, and use "queue from".'
        )
        raise Refusal(message, code="too_large")
    return JsonResponse({"text": decode(files.read(path, limits.DESCRIPTION_BYTES))})
