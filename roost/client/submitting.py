"""Checks a description against the disk, uploads what it names, and queues it."""

import os
import time
from collections.abc import Callable
from functools import partial
from itertools import islice

from roost.records import PREVIEW_JOBS, Check, Command, Fitting, MissingInput, Submitted
from roost.submit.destinations import outside_destinations
from roost.submit.review import Review, review
from roost.submit.samples import Sample, samples
from roost.submit.views import manifest_path
from roost.upload import upload_folder

from . import receipts
from .connection import Connection, persist, transferring
from .describing import Described, refusal, refusing_errors
from .errors import RoostError, Unreachable

PATIENCE_SECONDS = 120.0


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
        return checked, samples(reviewed.steps)


def submit(
    connect: Callable[[], Connection],
    described: Described,
    name: str,
    key: str,
    progress: Callable[[str, int, int], None],
    notice: Callable[[str], None],
) -> Submitted:
    started = time.time()
    reviewed = _review(described)
    if not reviewed.ok:
        raise refusal(reviewed.findings)
    connection, files = connect(), described.files
    root = os.fsencode(files.root)
    outside = [
        os.path.join(root, os.fsencode(each)) for each in outside_destinations(described.plan)
    ]
    receipt = receipts.Receipt(started, root, sorted(map(os.path.realpath, outside)))
    needed = {manifest_path(path): files.disk_path(path) for path in reviewed.needed}
    try:
        with transferring():
            sending, reading = partial(progress, "Uploading"), partial(progress, "Reading")
            folder, _ = upload_folder(connection.session, connection.url, needed, sending, reading)
    except RoostError as error:
        if error.code == "refused" or isinstance(error, Unreachable):
            connection.get("me/", dict)  # names the cause, if the address is at fault
        raise
    asked = {"folder": folder, "source": described.plan.source, "name": name}
    post = partial(connection.post, "batches/", asked, Submitted, key or os.urandom(16).hex())
    try:
        submitted = persist(post, PATIENCE_SECONDS, notice)
    except Unreachable as error:
        message = f'{error} The batch may have been queued: look at "roost q" before trying again.'
        raise Unreachable(message, error.code, error.status) from error
    _keep(connection, submitted, receipt, notice)
    submitted.findings = list(dict.fromkeys([*submitted.findings, *reviewed.findings]))
    return submitted


def _review(described: Described) -> Review:
    with refusing_errors():
        return review(described.plan, described.files)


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
