"""A batch's inputs, and the results of one name. Callers have checked that the user owns it."""

import posixpath
from collections import Counter
from collections.abc import Iterator

from django.http import HttpResponseBase

from portal.jobs import definitions
from portal.jobs.models import Batch
from portal.refusals import Refusal
from portal.storage import folders
from portal.storage.downloads import ZipEntry, zip_response
from roost.answer_records import InputEntry
from roost.manifest import Entry
from roost.records import Result
from roost.submit.views import OUTSIDE, ManifestView

from . import sources
from .budget import Budget

JOBS_SEARCHED = 2000  # for one page
_SECONDS = 0.1
_FIRST_STRETCH = 200


def _folder(batch: Batch, version: int | None) -> ManifestView:
    """Version 0 is as submitted, and None is after the latest fix."""
    newest = definitions.newest(batch)
    if version is not None and version > newest:
        raise Refusal(f"Batch {batch.pk} has no version {version}.", "no_such_version", 404)
    step = batch.steps.defer("definition").order_by("first")[0]
    return folders.view(definitions.folder_of(step, newest if version is None else version))


def _no_input(batch: Batch, path: str) -> Refusal:
    return Refusal(f'Batch {batch.pk} has no input "{path[:200]}".', "no_such_file", 404)


def input_file(batch: Batch, path: str, version: int | None = None) -> Entry:
    try:
        return _folder(batch, version).entry(path)
    except FileNotFoundError:
        raise _no_input(batch, path) from None


def inputs(
    batch: Batch, directory: str, after: int | None, limit: int, version: int | None = None
) -> tuple[list[InputEntry], int | None]:
    """One directory, with its directories first; and the place of the last, if more follow."""
    view, directory = _folder(batch, version), directory.strip("/")
    if view.kind(directory) != "directory":
        raise _no_input(batch, f"{directory}/")
    names = view.names(directory) + ([OUTSIDE] if not directory and view.kind(OUTSIDE) else [])
    prefix = f"{directory}/" if directory else ""
    paths = sorted((prefix + name for name in names), key=lambda path: view.kind(path) == "file")
    first = 0 if after is None else after + 1
    entries = [
        InputEntry(path=path, kind="file", size=view.size(path))
        if view.kind(path) == "file"
        else InputEntry(path=path, kind="directory")
        for path in paths[first : first + limit]
    ]
    return entries, first + limit - 1 if first + limit < len(paths) else None


def _named(batch: Batch, source: str, procs: range) -> Iterator[tuple[int, list[Result]]]:
    """Job by job. With no source, everything."""
    start, stretch = procs.start, _FIRST_STRETCH
    while start < procs.stop:
        some = range(start, min(start + stretch, procs.stop))
        steps = sources.Steps(batch, some)
        for proc, found in sources.by_job(batch, some):
            yield proc, sources.matching(steps.expand(source, proc), found) if source else found
        start, stretch = some.stop, JOBS_SEARCHED


def results_named(
    batch: Batch, source: str, after: int | None, limit: int
) -> tuple[list[Result], int | None]:
    """Whole jobs' results until there are `limit`, and the last job searched, if more follow."""
    first = 0 if after is None else after + 1
    procs = range(first, min(first + JOBS_SEARCHED, batch.total))
    found: list[Result] = []
    budget = Budget(_SECONDS)
    for proc, files in _named(batch, source, procs):
        if (files and len(found) >= limit) or (proc >= first + limit and budget.is_spent()):
            return found, proc - 1
        found += files
    return found, procs.stop - 1 if procs.stop < batch.total else None


def gathered(batch: Batch, source: str) -> HttpResponseBase:
    """A zip of one folder, in which each file's name starts with its job's."""
    source = sources.checked(batch, source)
    return zip_response(f"batch-{batch.pk}-files", lambda: _entries(batch, source))


def _entries(batch: Batch, source: str) -> Iterator[ZipEntry]:
    width = len(str(batch.total - 1))  # so that a file manager lists them in order
    for proc, files in _named(batch, source, range(batch.total)):
        by_path = {file.path: file for file in files}
        names = Counter(posixpath.basename(path).casefold() for path in by_path)
        for path, file in by_path.items():
            name = posixpath.basename(path)
            own = f"-{name}" if names[name.casefold()] == 1 else f"/{path}"
            yield ZipEntry(f"{batch.pk}.{proc:0{width}}{own}", file.sha256, file.size)
