"""The Files pages: results, inputs, and the preview of one file."""

import posixpath
from typing import Any
from urllib.parse import quote

from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import render

from portal.accounts.models import User
from portal.answers import files, previews, sheets, sources
from portal.jobs import access, definitions, results
from portal.jobs.models import Batch
from portal.jobs.templatetags.batches import result_url
from portal.jobs.views.batch import BatchTab
from portal.live.feeds import Part, Regions
from portal.pages import query
from portal.pages.access import visitor
from portal.refusals import Refusal
from portal.storage.downloads import blob_response
from roost.protocol import Stream
from roost.records import Result
from roost.submit.views import OUTSIDE

FILES_PER_PAGE = 60
INPUTS_PER_PAGE = 100
_MOST_SHOWN = 200  # where one job has many


class ResultsScreen(BatchTab):
    template, tab = "answers/files.html", "files"

    def __init__(self, asked: QueryDict, batch: int) -> None:
        super().__init__(asked, batch)
        self.file = query.text(asked, "file")

    def contents(self, user: User, batch: Batch) -> Regions:
        after = query.number(self.query, "after")
        context: dict[str, Any] = {"batch": batch.pk, "file": self.file}
        try:
            source = sources.checked(batch, self.file) if self.file else ""
        except Refusal as refusal:
            context["problem"] = refusal.message
        else:
            found, last = files.results_named(batch, source, after, FILES_PER_PAGE)
            context |= query.pager(self.query, last) | {
                "files": found[:_MOST_SHOWN],
                "more": len(found[_MOST_SHOWN:]),
                "last": last,
                "are_images": all(previews.is_image(each.path, each.size) for each in found),
            }
        names = [each.source for each in sheets.all_suggestions(sheets.of(batch))]
        return {
            "names": [
                Part("file-names", "answers/names.html", {"names": names, "file": self.file})
            ],
            "files": [Part("file-list", "answers/file_list.html", context)],
        }


class InputsScreen(BatchTab):
    template, tab = "answers/inputs.html", "files"


def result_list(request: HttpRequest, batch: int) -> HttpResponse:
    return ResultsScreen(request.GET, batch).page(request)


def gather(request: HttpRequest, batch: int) -> HttpResponseBase:
    found = access.owned_batch(visitor(request), batch)
    return files.gathered(found, request.GET.get("file", ""))


def input_list(request: HttpRequest, batch: int) -> HttpResponse:
    screen, directory = InputsScreen(request.GET, batch), request.GET.get("directory", "")
    found, after = screen.found(visitor(request)), query.number(request.GET, "after")
    version, newest = query.number(request.GET, "version"), definitions.newest(found)
    entries, last = files.inputs(found, directory, after, INPUTS_PER_PAGE, version)
    return screen.page(
        request,
        entries=[(each, _label(each.path), quote(each.path)) for each in entries],
        crumbs=_crumbs(directory),
        versions=range(newest + 1) if newest else (),
        version=newest if version is None else version,
        **query.pager(request.GET, last),
    )


def _label(path: str) -> str:
    return "Outside the job folder" if path == OUTSIDE else posixpath.basename(path)


def _crumbs(directory: str) -> list[tuple[str, str]]:
    names = list(filter(None, directory.split("/")))
    paths = ["/".join(names[: n + 1]) for n in range(len(names))]
    return [(_label(path), quote(path)) for path in paths]


def input_file(request: HttpRequest, batch: int, path: str) -> HttpResponseBase:
    found = access.owned_batch(visitor(request), batch)
    entry = files.input_file(found, path, query.number(request.GET, "version"))
    return blob_response(request, entry.sha256, entry.size, path, "view" in request.GET)


def input_preview(request: HttpRequest, batch: int, path: str) -> HttpResponse:
    found = access.owned_batch(visitor(request), batch)
    version = query.number(request.GET, "version")
    version = definitions.newest(found) if version is None else version
    entry = files.input_file(found, path, version)
    address = f"/batches/{batch}/inputs/{quote(path)}?version={version}"
    context = {
        "batch": found,
        "name": posixpath.basename(path),
        "crumbs": _crumbs(posixpath.dirname(path)),
        "preview": previews.of(path, entry.sha256, entry.size),
        "save": address,
        "view": f"{address}&view",
        "version": version,
    }
    return render(request, "answers/preview.html", context)


def result_preview(
    request: HttpRequest, batch: int, proc: int, path: str = "", stream: Stream | None = None
) -> HttpResponse:
    found, attempt = (
        access.owned_batch(visitor(request), batch),
        query.number(request.GET, "attempt"),
    )
    access.check_proc(found, proc)
    file = (
        _stream(found, proc, stream, attempt)
        if stream
        else results.file(found, proc, path, attempt)
    )
    context = {
        "batch": found,
        "job": f"{batch}.{proc}",
        "name": stream or path,
        "preview": previews.of(file.path, file.sha256, file.size),
        "save": result_url(file, batch),
        "view": f"{result_url(file, batch)}&view",
    }
    return render(request, "answers/preview.html", context)


def _stream(batch: Batch, proc: int, stream: Stream, attempt: int | None) -> Result:
    for result in sources.matching(stream, results.of_job(batch, proc, attempt)):
        return result
    raise Refusal(f"Job {batch.pk}.{proc} has brought back no {stream}.", "no_such_log", 404)
