"""What a fix, a resubmission and a template's run send: a few files, and a request."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

from roost.records import Submitted
from roost.submit import paths
from roost.submit.inputs import walk
from roost.submit.views import DiskView, manifest_path
from roost.upload import upload_folder

from .connection import Connection, persist, transferring
from .errors import RoostError

PATIENCE_SECONDS = 120.0
File = str | os.PathLike[str]
Files = Mapping[str, File] | Iterable[File]
Progress = Callable[[str, int, int], None]


def changed_files(
    portal: Connection, files: Files, directory: File, progress: Progress
) -> str | None:
    """`files` are paths from `directory`, or map places in the job folder to files anywhere."""
    if isinstance(files, str | os.PathLike):
        files = [files]
    if isinstance(files, Mapping):
        places = {_place(place): Path(directory, path) for place, path in files.items()}
    else:
        places = {_place(_within(path, directory)): Path(directory, path) for path in files}
    return upload_files(portal, places, progress) if places else None


def _within(path: File, directory: File) -> str:
    whole, root = Path(os.path.abspath(Path(directory, path))), os.path.abspath(directory)
    return str(whole.relative_to(root)) if whole.is_relative_to(root) else os.fspath(path)


def _place(path: str) -> str:
    return manifest_path(paths.normalise(paths.forward(path)))


def upload_files(portal: Connection, places: Mapping[str, Path], progress: Progress) -> str:
    """A folder comes with all that it holds. Returns the id of the uploaded folder."""
    files = {}
    for place, path in places.items():
        view = DiskView(path.absolute().parent)
        for source, target in walk(view, path.absolute().name, place, partial(_is_readable, view)):
            if target and (view.kind(source) == "file" or not view.names(source)):
                files[target] = view.disk_path(source)
    with transferring():
        return upload_folder(portal.session, portal.url, files, partial(progress, "Uploading"))[0]


def _is_readable(view: DiskView, path: str) -> bool:
    if obstacle := view.obstacle(path) or (None if view.kind(path) else "does not exist"):
        raise RoostError(f'"{view.disk_path(path)}" {obstacle}.', "cannot_read")
    return True


def queue(portal: Connection, route: str, asked: object, key: str) -> Submitted:
    """The key makes it safe to ask again when an answer is lost."""
    attempt = partial(portal.post, route, asked, Submitted, key or os.urandom(16).hex())
    return persist(attempt, PATIENCE_SECONDS)
