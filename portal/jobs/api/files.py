"""What only a batch's owner may read: its description, results and logs."""

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import caller
from portal.jobs import access, batch_queries, logs, results
from portal.jobs.models import Batch
from portal.storage.downloads import DownloadView, blob_response
from portal.typed_api import PAGING, TypedView, flag, number, page_of
from roost.protocol import Stream
from roost.records import LogPiece, Result
from roost.submit.source import Source

_ATTEMPT = OpenApiParameter("attempt", int, description="From 1, to read an earlier attempt's.")
_INLINE = OpenApiParameter("inline", bool, description="Show as text or a raster image.")
_BYTES = {(200, "application/octet-stream"): OpenApiTypes.BINARY}
_RESULTS = page_of(Result)
_MAX_OFFSET = 2**53


def _owned(request: Request, batch: int, proc: int | None = None) -> Batch:
    found = access.owned_batch(caller(request), batch)
    access.check_proc(found, proc or 0)
    return found


def _attempt(request: Request) -> int | None:
    return number(request, "attempt", 1, 2**31 - 1)


class Description(TypedView):
    @extend_schema(responses=Source)
    def get(self, request: Request, batch: int) -> Response:
        """The description as it was submitted."""
        return Response(batch_queries.source(_owned(request, batch)))


class BatchResults(TypedView):
    @extend_schema(parameters=PAGING, responses=_RESULTS)
    def get(self, request: Request, batch: int) -> Response:
        """What the jobs brought back. A page holds whole jobs, so it may exceed `limit`."""
        owned = _owned(request, batch)
        found, last = results.page(owned, *paging.bounds(request))
        return paging.page(request, list(results.with_replaced_inputs(owned, found)), last)


class JobResults(TypedView):
    @extend_schema(parameters=[_ATTEMPT], responses=_RESULTS)
    def get(self, request: Request, batch: int, proc: int) -> Response:
        """What one job brought back."""
        owned = _owned(request, batch, proc)
        found = results.of_job(owned, proc, _attempt(request))
        return paging.page(request, list(results.with_replaced_inputs(owned, found)), None)


class Zip(DownloadView):
    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    def get(self, request: Request, batch: int, proc: int | None = None) -> HttpResponseBase:
        """The results, laid out as in the job folder. Those that share a name are under 7.3/."""
        return results.zipped(_owned(request, batch, proc), proc)


class File(DownloadView):
    @extend_schema(parameters=[_ATTEMPT, _INLINE], responses=_BYTES)
    def get(self, request: Request, batch: int, proc: int, path: str) -> HttpResponseBase:
        """One result, by its path in the job's sandbox. Honours Range."""
        found = results.file(_owned(request, batch, proc), proc, path, _attempt(request))
        return blob_response(request, found.sha256, found.size, path, flag(request, "inline"))


class Log(TypedView):
    stream: Stream = "stdout"

    @extend_schema(
        parameters=[
            OpenApiParameter("offset", int, description="In bytes; negative, from the end."),
            OpenApiParameter("limit", int, description=f"At most {logs.MAX_BYTES} bytes."),
            _ATTEMPT,
        ],
        responses=LogPiece,
    )
    def get(self, request: Request, batch: int, proc: int) -> Response:
        """Part of a stream, in base64, while the job runs and after it has ended."""
        owned = _owned(request, batch, proc)
        offset = number(request, "offset", -_MAX_OFFSET, _MAX_OFFSET) or 0
        limit = number(request, "limit", 1, logs.MAX_BYTES) or logs.MAX_BYTES
        return Response(logs.read(owned, proc, self.stream, offset, _attempt(request), limit))


class LogFile(DownloadView):
    stream: Stream = "stdout"

    @extend_schema(parameters=[_ATTEMPT, _INLINE], responses=_BYTES)
    def get(self, request: Request, batch: int, proc: int) -> HttpResponseBase:
        """The whole stream of an attempt that has ended. Honours Range."""
        owned, inline = _owned(request, batch, proc), flag(request, "inline")
        return logs.download(request, owned, proc, self.stream, _attempt(request), inline)
