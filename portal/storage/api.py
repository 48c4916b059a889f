"""The folders of the REST API."""

from collections.abc import Iterator
from contextlib import ExitStack
from threading import BoundedSemaphore

from django.db.models import QuerySet
from django.db.models.functions import Left
from django.http import HttpResponseBase
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from msgspec import Struct
from rest_framework import serializers
from rest_framework.generics import ListAPIView
from rest_framework.parsers import BaseParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.accounts.authentication import caller
from portal.refusals import Refusal
from portal.storage import archives, blobs, folders
from portal.storage.downloads import DownloadView, ZipEntry, blob_response, zip_response
from portal.storage.exchange import decode
from portal.storage.models import Folder, FolderEntry
from roost.manifest import Entry, Manifest
from roost.protocol import Sha256, Text

MAX_MANIFEST_BYTES = 32 * 2**20
TURN_SECONDS = 5.0
_LARGE_MANIFEST_BYTES = 2**20
_LARGE_BASE_FILES = 10_000
_MAX_JSON_VALUES = 10 * folders.MAX_ENTRIES


class Zip(Struct):
    sha256: Sha256
    name: Text = "The zip"


class NewFolder(Struct, forbid_unknown_fields=True):
    files: list[Entry] = []
    directories: list[str] = []
    zip: Zip | None = None
    base: str | None = None
    at: Text = ""


class FileSerializer(serializers.Serializer[Entry]):
    path = serializers.CharField(help_text="Relative, with forward slashes")
    sha256 = serializers.CharField(help_text="Of content that you have uploaded")
    size = serializers.IntegerField(min_value=0)
    executable = serializers.BooleanField(default=False)


class ZipSerializer(serializers.Serializer[Zip]):
    sha256 = serializers.CharField(help_text="Of a zip that you have uploaded")
    name = serializers.CharField(required=False, help_text="For messages")


class NewFolderSerializer(serializers.Serializer[NewFolder]):
    """A manifest, or a zip to unpack; either may extend an earlier folder."""

    files = FileSerializer(many=True, required=False)
    directories = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Empty directories"
    )
    zip = ZipSerializer(required=False, allow_null=True)
    base = serializers.CharField(
        required=False, allow_null=True, help_text="A folder whose files the new one starts with"
    )
    at = serializers.CharField(
        required=False, allow_blank=True, help_text="The directory that the further files go into"
    )


class FolderSerializer(serializers.ModelSerializer[Folder]):
    class Meta:
        model = Folder
        fields = read_only_fields = ["id", "files", "bytes"]


class FolderEntrySerializer(serializers.ModelSerializer[FolderEntry]):
    sha256 = serializers.CharField(
        source="blob_id", allow_null=True, help_text="Null for an empty directory"
    )

    class Meta:
        model = FolderEntry
        fields = ["path", "sha256", "size", "executable"]


class _LeftUnread(BaseParser):
    """DRF's CSRF check would otherwise parse the body, before its size has been looked at."""

    media_type = "application/json"

    def parse(self, stream: object, *_: object, **__: object) -> dict[str, object]:
        return {}


class FoldersView(APIView):
    parser_classes = [_LeftUnread]

    @extend_schema(request=NewFolderSerializer, responses={201: FolderSerializer})
    def post(self, request: Request) -> Response:
        """Makes a folder of uploaded content. The same content gives the same folder again."""
        owner = caller(request)
        with _Turn() as turn:
            asked = _read_request(request, turn)
            base = None if asked.base is None else folders.owned(owner, asked.base)
            if asked.zip or (base and base.files > _LARGE_BASE_FILES):
                turn.take()
            manifest = Manifest(asked.files, asked.directories)
            if asked.zip:
                holder = blobs.user_holder(owner.pk)
                unpacked = archives.unpack(holder, asked.zip.sha256, asked.zip.name)
                manifest = folders.extended(unpacked, manifest)
            earlier = folders.manifest_of(base.id) if base else Manifest()
            folder = folders.create(owner, folders.extended(earlier, manifest, asked.at))
        return Response(FolderSerializer(folder).data, status=201)


class _Turn(ExitStack):
    """A large folder takes tens of megabytes to make, so few are made at a time."""

    _turns = BoundedSemaphore(2)
    _taken = False

    def take(self) -> None:
        if self._taken:
            return
        if not self._turns.acquire(timeout=TURN_SECONDS):
            raise Refusal(
                "The portal is busy with other large folders. Try again in a moment.",
                code="busy",
                status=503,
            )
        self._taken = True
        self.callback(self._turns.release)


def _read_request(request: Request, turn: _Turn) -> NewFolder:
    """The serializer only describes this: it would take seconds over a large manifest."""
    if request.stream is None:
        raise Refusal("The request needs a JSON body of a stated length.", code="invalid")
    length = int(request.headers["Content-Length"])
    if length > MAX_MANIFEST_BYTES:
        raise _too_long()
    body = request.stream.read()
    if length > _LARGE_MANIFEST_BYTES:
        turn.take()
    if body.count(b",") > _MAX_JSON_VALUES:  # millions of tiny ones would fill the memory
        raise _too_long()
    asked = decode(body, NewFolder)
    folders.check_count(len(asked.files) + len(asked.directories))
    return asked


def _too_long() -> Refusal:
    return Refusal(
        f"The list of files is too long: it may have {folders.MAX_ENTRIES:,} entries in "
        f"{MAX_MANIFEST_BYTES:,} bytes. Pack small files into an archive that the job unpacks.",
        code="too_large",
        status=413,
    )


class FolderView(APIView):
    @extend_schema(responses=FolderSerializer)
    def get(self, request: Request, id: str) -> Response:
        return Response(FolderSerializer(folders.owned(caller(request), id)).data)


@extend_schema(parameters=[OpenApiParameter("prefix", str, description="Only paths that start so")])
class EntriesView(ListAPIView[FolderEntry]):
    """A folder's files by path, and then its empty directories."""

    queryset = FolderEntry.objects.none()
    serializer_class = FolderEntrySerializer

    def get_queryset(self) -> QuerySet[FolderEntry]:
        entries = folders.owned(caller(self.request), self.kwargs["id"]).entries.all()
        prefix = self.request.query_params.get("prefix", "")
        if not prefix:
            return entries
        if "\0" in prefix:
            return entries.none()
        # SQLite's LIKE, and so `startswith`, ignores letter case.
        return entries.alias(start=Left("path", len(prefix))).filter(start=prefix)


class FileView(DownloadView):
    @extend_schema(
        parameters=[OpenApiParameter("inline", bool, description="Show as text or a raster image")],
        responses={(200, "application/octet-stream"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request, id: str, path: str) -> HttpResponseBase:
        """A file's content. Honours Range."""
        entries = folders.owned(caller(request), id).entries
        folders.check(path)
        entry = entries.filter(path=path).first()
        if entry is None or entry.blob_id is None:
            raise Refusal(f'The folder has no file "{path}".', code="not_found", status=404)
        inline = request.query_params.get("inline") in serializers.BooleanField.TRUE_VALUES
        return blob_response(request, entry.blob_id, entry.size, path, inline)


class FolderZipView(DownloadView):
    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    def get(self, request: Request, id: str) -> HttpResponseBase:
        """The whole folder as a zip."""
        folder = folders.owned(caller(request), id)

        def entries() -> Iterator[ZipEntry]:
            for name, sha256, size, executable in folders.rows(folder.id):
                yield ZipEntry(name, sha256, size, executable, is_directory=sha256 is None)

        return zip_response(f"folder-{id[:8]}", entries)


urlpatterns = [
    path("folders/", FoldersView.as_view(), name="api-folders"),
    path("folders/<str:id>/", FolderView.as_view(), name="api-folder"),
    path("folders/<str:id>/entries/", EntriesView.as_view(), name="api-folder-entries"),
    path("folders/<str:id>/files/<path:path>", FileView.as_view(), name="api-folder-file"),
    path("folders/<str:id>/zip/", FolderZipView.as_view(), name="api-folder-zip"),
]
