"""Checks a job that runs in its folder on a share, where nothing is uploaded or mended."""

import os

from roost.submit import paths
from roost.submit.inputs import Input, named_inputs
from roost.submit.job import Job
from roost.submit.placeholders import MARK
from roost.submit.views import DiskView

from . import programs
from .platforms import ON_WINDOWS
from .programs import Program
from .remarks import Remarks
from .uploads import Uploads


def check_in_place(job: Job, uploads: Uploads, remarks: Remarks) -> Program:
    """The portal sees no file of the share, so the path alone says where the program runs."""
    if not job.directory:
        message = (
            "With should_transfer_files = NO the job runs in its folder on a share, whose path is "
            "not known here. Submit from the command line in that folder, or remove this line."
        )
        remarks.add("error", "no-shared-folder", "should_transfer_files", "", message)
    if isinstance(uploads.files, DiskView):
        _check_names(job, uploads.files, uploads, remarks)
    path = paths.normalise(paths.forward(job.executable), paths.forward(job.directory))
    return programs.identify_remote(path)


def _check_names(job: Job, files: DiskView, uploads: Uploads, remarks: Remarks) -> None:
    for named in (
        Input("initialdir", job.initialdir, "", False),
        *named_inputs(job, job.initialdir),
    ):
        path = named.as_typed
        if MARK in path:
            continue
        if not files.kind(path):
            uploads.report_missing(named)
        elif named.command == "executable" and (fault := _cannot_start(files, path)):
            message = f'"{named.typed}" runs in place, where it cannot be mended: {fault}.'
            remarks.add("warning", "not-a-program", "executable", named.typed, message)


def _cannot_start(files: DiskView, path: str) -> str | None:
    if files.kind(path) != "file" or files.obstacle(path):
        return "it is not a file that can be read"
    head = files.read(path, programs.HEAD_BYTES)
    if programs.suffix(path) == "py" or programs.identify(path, head).platforms <= ON_WINDOWS:
        return None
    if programs.is_windows_script(head):
        return "it has Windows line ends (CRLF). Save it with plain ones"
    if not os.access(files.disk_path(path), os.X_OK):
        return 'it is not marked as executable. Run "chmod +x" on it'
    return None
