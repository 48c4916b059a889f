"""Checks a description against the disk, uploads what it names, and queues it."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path

from roost.languages import review
from roost.records import PREVIEW_JOBS, Check, Command, Fitting, MissingInput, Submitted
from roost.submit.destinations import outside_destinations
from roost.submit.findings import DescriptionError
from roost.submit.review import Review
from roost.submit.samples import Sample, samples
from roost.submit.views import manifest_path
from roost.transfer import hash_file
from roost.upload import upload_folder

from . import receipts
from .connection import Connection, persist, transferring
from .describing import Described, refusal, refusing_errors
from .errors import RoostError, Unreachable

PATIENCE_SECONDS = 120.0
_SMALL_FOLDER_FILES, _SMALL_FOLDER_BYTES = 100, 2**20


def check(connect: Callable[[], Connection], read: Callable[[], Described]) -> Check:
    try:
        checked, jobs = _check_here(read())
    except RoostError as error:
        if not error.findings:
            raise
        checked, jobs = Check(findings=error.findings, machines=Fitting(0, 0)), []
    try:
        answer = connect().post("fit/", {"samples": jobs}, Check)
    except RoostError as error:
        error.findings = checked.findings
        raise
    checked.machines = Fitting(answer.machines.fit if jobs else 0, answer.machines.total)
    checked.findings += answer.findings if jobs else []
    return checked


def _check_here(described: Described) -> tuple[Check, list[Sample]]:
    reviewed = _review(described)
    with refusing_errors():
        checked = Check(
            findings=reviewed.findings,
            machines=Fitting(0, 0),
            jobs=described.plan.count,
            missing=[MissingInput(each.path, each.manifest_path) for each in reviewed.missing],
            preview=[Command.of(job) for job in islice(described.plan.jobs(1), PREVIEW_JOBS)],
        )
        return checked, samples(described.plan.runnable(reviewed.steps))


def submit(
    connect: Callable[[], Connection],
    described: Described,
    name: str,
    key: str,
    progress: Callable[[str, int, int], None],
    notice: Callable[[str], None],
    resume: int | None = None,
) -> Submitted:
    started = time.time()
    if resume and not described.plan.source.is_workflow:
        message = 'Only a workflow resumes. To run a batch\'s failed jobs again, use "roost fix".'
        raise RoostError(message, "not_a_workflow")
    reviewed = _review(described)
    if not reviewed.ok:
        raise refusal(reviewed.findings)
    connection, files = connect(), described.files
    needed = {manifest_path(path): files.disk_path(path) for path in reviewed.needed}
    asked = {"source": described.plan.source, "name": name}
    digest = _digest(needed)
    if (folder := connection.last_folder.pop(digest, None)) is None:
        folder = _upload(connection, needed, progress)
        digest = digest if _digest(needed) == digest else b""  # written to meanwhile
    if resume:
        correction = {"source": described.plan.source, "folder": folder}
        submitted = connection.post(f"batches/{resume}/resume/", correction, Submitted)
    else:
        key = key or os.urandom(16).hex()
        submitted = _queue(connection, asked | {"folder": folder}, key, notice)
    connection.last_folder = {digest: folder} if digest else {}
    _keep(connection, submitted, _receipt(described, submitted.batch, started), notice)
    submitted.findings = list(dict.fromkeys([*submitted.findings, *reviewed.findings]))
    return submitted


def _digest(files: Mapping[str, Path]) -> bytes:
    """Of a small folder, which then is not offered again at each submit of a run; else empty."""
    if len(files) > _SMALL_FOLDER_FILES:
        return b""
    digest, left = hashlib.sha256(), _SMALL_FOLDER_BYTES
    try:
        for name, path in files.items():
            info = path.stat()
            left -= info.st_size
            if left < 0:
                return b""
            content = hash_file(path) if stat.S_ISREG(info.st_mode) else ""
            digest.update(ascii((name, info.st_mode, content)).encode())
    except OSError:  # the upload will say what is wrong
        return b""
    return digest.digest()


def _upload(
    connection: Connection, files: Mapping[str, Path], progress: Callable[[str, int, int], None]
) -> str:
    sending, reading = partial(progress, "Uploading"), partial(progress, "Reading")
    try:
        with transferring():
            return upload_folder(connection.session, connection.url, files, sending, reading)[0]
    except RoostError as error:
        if error.code == "refused" or isinstance(error, Unreachable):
            connection.get("me/", dict)  # names the cause, if the address is at fault
        raise


def _queue(
    connection: Connection, asked: object, key: str, notice: Callable[[str], None]
) -> Submitted:
    """The key makes it safe to ask again when an answer is lost."""
    try:
        return persist(
            partial(connection.post, "batches/", asked, Submitted, key), PATIENCE_SECONDS, notice
        )
    except Unreachable as error:
        message = f'{error} The batch may have been queued: look at "roost q" before trying again.'
        raise Unreachable(message, error.code, error.status) from error


def _review(described: Described) -> Review:
    with refusing_errors():
        return review(described.plan, described.files)


def _receipt(described: Described, batch: int, started: float) -> receipts.Receipt:
    """Made after the submit, because a destination may hold the batch's number."""
    root = os.fsencode(described.files.root)
    try:
        places = outside_destinations(described.plan, batch)
    except DescriptionError:  # of one job, which the portal holds; the batch is queued
        places = set()
    source = described.plan.source
    if source.is_workflow:
        places |= {f"{source.name}.{log}.log" for log in ("dagman", "nodes")}
    outside = (os.path.realpath(os.path.join(root, os.fsencode(each))) for each in places)
    return receipts.Receipt(started, root, sorted(outside))


def _keep(
    connection: Connection,
    submitted: Submitted,
    receipt: receipts.Receipt,
    notice: Callable[[str], None],
) -> None:
    path = receipts.place(connection.url, submitted.batch, submitted.created)
    try:
        if not path.exists():  # a repeated key leaves the first submit's record
            receipts.save(path, receipt)
    except OSError as error:
        if receipt.outside:
            notice(
                f'Cannot write "{path}": {error.strerror}. '
                "Fetching will keep every result inside the folder that it fetches to."
            )
