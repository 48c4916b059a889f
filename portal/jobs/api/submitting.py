"""From a folder and a description, or a form, to a batch."""

from itertools import islice
from typing import Annotated

import msgspec
from drf_spectacular.utils import OpenApiParameter, extend_schema
from msgspec import Meta, Struct
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import caller
from portal.jobs import batch_queries, submission
from portal.jobs.models import Batch
from portal.pool.fit import fit
from portal.refusals import Refusal
from portal.storage import folders
from portal.typed_api import TypedView, body, page_of
from roost.records import PREVIEW_JOBS, BatchRow, Check, Command, Fitting, MissingInput, Submitted
from roost.submit.findings import DescriptionError, Finding
from roost.submit.form import Form, write_description
from roost.submit.samples import Samples
from roost.submit.source import Source

from .reading import BATCH_FILTERS, batch_filter

MAX_KEY_LENGTH = 200
KEY = OpenApiParameter(
    "Idempotency-Key",
    str,
    OpenApiParameter.HEADER,
    description="Makes a retry safe: the same key gives the same batch.",
)


class NewBatch(Struct, forbid_unknown_fields=True):
    """A description, and the uploaded folder whose files it names."""

    folder: str
    source: Source
    name: Annotated[
        str, Meta(max_length=submission.MAX_NAME_LENGTH, pattern=r"^[^\x00-\x1f]*$")
    ] = ""


class FilledForm(Struct, forbid_unknown_fields=True):
    folder: str
    form: Form


class WrittenDescription(Struct):
    text: str


class SampleJobs(Struct, forbid_unknown_fields=True):
    samples: Samples


def idempotency_key(request: Request) -> str:
    key = request.headers.get(KEY.name, "")
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        message = f"An {KEY.name} is at most {MAX_KEY_LENGTH} printable characters."
        raise Refusal(message, code="invalid")
    return key


def submitted(batch: Batch) -> Response:
    findings = msgspec.convert(batch.findings, list[Finding])
    return Response(Submitted(batch.pk, batch.total, findings, batch.created), status=201)


class Batches(TypedView):
    @extend_schema(
        operation_id="batches_list", parameters=BATCH_FILTERS, responses=page_of(BatchRow)
    )
    def get(self, request: Request) -> Response:
        """The caller's batches, newest first. An admin gets everyone's."""
        found = batch_queries.batch_rows(
            caller(request), batch_filter(request), *paging.bounds(request)
        )
        return paging.page(request, *found)

    @extend_schema(parameters=[KEY], request=NewBatch, responses={201: Submitted})
    def post(self, request: Request) -> Response:
        """Submits a batch, which is durable once this answers. A refusal lists its `findings`."""
        owner, asked = caller(request), body(request, NewBatch)
        key, folder = idempotency_key(request), folders.owned(owner, asked.folder)
        return submitted(submission.submit(owner, folder, asked.source, asked.name.strip(), key))


class CheckView(TypedView):
    @extend_schema(request=NewBatch, responses=Check)
    def post(self, request: Request) -> Response:
        """All that submit would say, and the first jobs' commands. It queues nothing."""
        owner, asked = caller(request), body(request, NewBatch)
        checked = submission.check(owner, folders.owned(owner, asked.folder), asked.source)
        machines = checked.machines or fit(owner, [])
        answer = Check(
            findings=checked.findings,
            machines=Fitting(machines.fit if checked.machines else 0, machines.total),
        )
        if checked.plan and checked.review:
            answer.jobs = checked.plan.count
            answer.missing = [
                MissingInput(each.path, each.manifest_path) for each in checked.review.missing
            ]
            first_jobs = islice(checked.plan.jobs(1), PREVIEW_JOBS)
            answer.preview = [Command.of(job) for job in first_jobs]
        return Response(answer)


class FitView(TypedView):
    @extend_schema(request=SampleJobs, responses=Check)
    def post(self, request: Request) -> Response:
        """How many machines fit these job ads, for a client that has checked the files itself."""
        machines = fit(caller(request), body(request, SampleJobs).samples)
        fitting = Fitting(machines.fit, machines.total)
        return Response(Check(findings=list(machines.findings), machines=fitting))


class FormView(TypedView):
    @extend_schema(request=FilledForm, responses=WrittenDescription)
    def post(self, request: Request) -> Response:
        """The description that a filled-in form stands for."""
        asked = body(request, FilledForm)
        files = folders.view(folders.owned(caller(request), asked.folder).pk)
        try:
            return Response(WrittenDescription(write_description(asked.form, files)))
        except DescriptionError as error:
            raise Refusal(str(error), "bad_form", extra={"findings": error.findings}) from None
