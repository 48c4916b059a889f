"""The REST API of a batch's table, charts, files and logs. Only charts are open to an admin."""

from collections.abc import Sequence

from django.http import HttpResponseBase
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import caller
from portal.jobs import access, results
from portal.jobs.models import Batch
from portal.storage.downloads import DownloadView, blob_response
from portal.typed_api import PAGING, TypedView, body, choices, flag, number, page_of, text
from roost import answer_records as records

from . import charts, exports, files, plots, previews, search, sheets
from .table import Field, Table

_READING_SECONDS = 0.5
_BINARY = OpenApiTypes.BINARY
_WHERE = OpenApiParameter("where", str, description="As `loss < 0.5 and state = completed`.")
_VERSION = OpenApiParameter("version", int, description="0 is as submitted. The latest by default.")
_SELECTION = [
    _WHERE,
    OpenApiParameter("sort", str, description='A column, after "-" to descend.'),
    OpenApiParameter("column", str, many=True, description="Only these, in this order."),
]


def _owned(request: Request, batch: int) -> Batch:
    return access.owned_batch(caller(request), batch)


def _version(request: Request) -> int | None:
    return number(request, "version", 0, 2**31 - 1)


def _selection(request: Request, batch: int) -> tuple[Table, Sequence[int], list[Field]]:
    table = Table(_owned(request, batch), _READING_SECONDS)
    procs = table.select(text(request, "where"), text(request, "sort"))
    return table, procs, table.chosen(request.query_params.getlist("column"))


class Rows(TypedView):
    @extend_schema(
        parameters=[
            *_SELECTION,
            OpenApiParameter("offset", int, description="How many rows to skip."),
            OpenApiParameter(
                "limit", int, description=f"100 by default, up to {paging.MAX_LIMIT}."
            ),
        ],
        responses=records.Table,
    )
    def get(self, request: Request, batch: int) -> Response:
        """The results table. Ask again until `progress` has read every job."""
        offset = number(request, "offset", 0, 2**31) or 0
        limit = number(request, "limit", 0, paging.MAX_LIMIT)
        table, procs, fields = _selection(request, batch)
        shown = procs[offset : offset + (paging.DEFAULT_LIMIT if limit is None else limit)]
        found = records.Table(
            columns=[field.described() for field in fields],
            rows=list(table.records(shown, fields)),
            matching=len(procs),
            sources=table.sheet.sources,
            progress=table.progress,
        )
        return Response(found)


class Export(DownloadView):
    kind = "csv"

    @extend_schema(parameters=_SELECTION, responses={(200, "application/octet-stream"): _BINARY})
    def get(self, request: Request, batch: int) -> HttpResponseBase:
        """The table as a file. It is a 409 until every job has been read."""
        return exports.response(*_selection(request, batch), self.kind)


class Plot(DownloadView):
    @extend_schema(
        parameters=[
            *(OpenApiParameter(axis, str, required=True, description="A column.") for axis in "xy"),
            OpenApiParameter("colour", str, description="A column with up to 8 values."),
            *(OpenApiParameter(f"log_{axis}", bool) for axis in "xy"),
            _WHERE,
        ],
        responses={(200, "image/svg+xml"): _BINARY},
    )
    def get(self, request: Request, batch: int) -> HttpResponseBase:
        """One column against another. It is a 409 until every job has been read."""
        table = Table(_owned(request, batch), _READING_SECONDS)
        x, y, colour = (text(request, name) for name in ("x", "y", "colour"))
        plot = plots.Plot(x, y, colour, flag(request, "log_x"), flag(request, "log_y"))
        return plots.response(table, table.select(text(request, "where")), plot)


class Sources(TypedView):
    @extend_schema(responses=records.Sources)
    def get(self, request: Request, batch: int) -> Response:
        """The files that the table reads, and those that the first results suggest."""
        return Response(sheets.described(sheets.of(_owned(request, batch))))

    @extend_schema(request=records.SourceChoice, responses=records.Sources)
    def put(self, request: Request, batch: int) -> Response:
        """Chooses the files: stdout, stderr, or a path that may hold `*` and `$(name)`."""
        owned, chosen = _owned(request, batch), body(request, records.SourceChoice)
        return Response(sheets.described(sheets.choose(owned, chosen.sources)))


class Charts(TypedView):
    @extend_schema(responses=records.Charts)
    def get(self, request: Request, batch: int) -> Response:
        """Progress, run times and memory. Ask again until `progress` has read every job."""
        found = access.batch_for(caller(request), batch)
        return Response(charts.Measures(found, _READING_SECONDS).charts)


class Inputs(TypedView):
    @extend_schema(
        operation_id="batches_inputs_list",
        parameters=[
            OpenApiParameter("directory", str, description="The top by default."),
            _VERSION,
            *PAGING,
        ],
        responses=page_of(records.InputEntry),
    )
    def get(self, request: Request, batch: int) -> Response:
        """One directory of the submitted folder."""
        owned, directory = _owned(request, batch), text(request, "directory")
        found = files.inputs(owned, directory, *paging.bounds(request), _version(request))
        return paging.page(request, *found)


class Input(DownloadView):
    @extend_schema(
        parameters=[
            OpenApiParameter("inline", bool, description="As text or a raster image."),
            _VERSION,
        ],
        responses={(200, "application/octet-stream"): _BINARY},
    )
    def get(self, request: Request, batch: int, path: str) -> HttpResponseBase:
        """One submitted file. Honours Range."""
        entry = files.input_file(_owned(request, batch), path, _version(request))
        return blob_response(request, entry.sha256, entry.size, path, flag(request, "inline"))


class Preview(TypedView):
    @extend_schema(responses=records.Preview)
    def get(self, request: Request, batch: int, path: str, proc: int | None = None) -> Response:
        """The start of a batch's input, or of a job's result, as text or as a table's rows."""
        owned = _owned(request, batch)
        access.check_proc(owned, proc or 0)
        file = files.input_file(owned, path) if proc is None else results.file(owned, proc, path)
        return Response(previews.of(path, file.sha256, file.size))


class Gather(DownloadView):
    @extend_schema(
        parameters=[OpenApiParameter("file", str, required=True, description="As a source.")],
        responses={(200, "application/zip"): _BINARY},
    )
    def get(self, request: Request, batch: int) -> HttpResponseBase:
        """One file from every job, as a zip that is sent as it is made."""
        return files.gathered(_owned(request, batch), text(request, "file"))


class Search(TypedView):
    @extend_schema(
        parameters=[
            OpenApiParameter("text", str, required=True, description="Plain, in any letter case."),
            OpenApiParameter("stream", str, enum=search.STREAMS, description="Both by default."),
            *PAGING,
        ],
        responses=records.Search,
    )
    def get(self, request: Request, batch: int) -> Response:
        """Lines of the jobs' logs. Ask again with the answer's `after`, until that is null."""
        owned, named = _owned(request, batch), choices(request, "stream", search.STREAMS)
        streams = [stream for stream in search.STREAMS if stream in named or not named]
        asked = text(request, "text"), streams, *paging.bounds(request)
        return Response(search.find(owned, *asked, _READING_SECONDS))


_BATCH = "batches/<int:batch>"
urlpatterns = [
    path(f"{_BATCH}/table/", Rows.as_view()),
    path(f"{_BATCH}/table/csv/", Export.as_view(kind="csv")),
    path(f"{_BATCH}/table/xlsx/", Export.as_view(kind="xlsx")),
    path(f"{_BATCH}/table/plot/", Plot.as_view()),
    path(f"{_BATCH}/table/sources/", Sources.as_view()),
    path(f"{_BATCH}/charts/", Charts.as_view()),
    path(f"{_BATCH}/inputs/", Inputs.as_view()),
    path(f"{_BATCH}/inputs/<path:path>", Input.as_view()),
    path(f"{_BATCH}/preview/<path:path>", Preview.as_view()),
    path("jobs/<int:batch>.<int:proc>/preview/<path:path>", Preview.as_view()),
    path(f"{_BATCH}/gather/", Gather.as_view()),
    path(f"{_BATCH}/search/", Search.as_view()),
]
