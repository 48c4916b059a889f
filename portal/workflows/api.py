"""The REST API of workflows. They are submitted, held, removed and rerun as any batch is."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import caller
from portal.jobs import access
from portal.storage import folders
from portal.typed_api import PAGING, TypedView, body, page_of
from roost.records import Submitted
from roost.workflow_records import Correction, NodeRow, WorkflowDetail

from . import correcting, queries


class OneWorkflow(TypedView):
    @extend_schema(responses=WorkflowDetail)
    def get(self, request: Request, batch: int) -> Response:
        """How a workflow stands, and how many of its nodes are in each state."""
        return Response(queries.detail(queries.require(access.batch_for(caller(request), batch))))


class NodeList(TypedView):
    @extend_schema(parameters=PAGING, responses=page_of(NodeRow))
    def get(self, request: Request, batch: int) -> Response:
        """A workflow's nodes, each with its state and its jobs."""
        found = queries.require(access.batch_for(caller(request), batch))
        return paging.page(request, *queries.node_rows(found, *paging.bounds(request)))


class Resume(TypedView):
    @extend_schema(request=Correction, responses=Submitted)
    def post(self, request: Request, batch: int) -> Response:
        """Runs what is left of a workflow, from these files. `jobs` counts those queued by it."""
        user = caller(request)
        found, asked = access.owned_batch(user, batch), body(request, Correction)
        done = correcting.resume(user, found, folders.owned(user, asked.folder), asked.source)
        return Response(Submitted(found.pk, done.rerun, done.findings, found.created))


urlpatterns = [
    path("batches/<int:batch>/workflow/", OneWorkflow.as_view()),
    path("batches/<int:batch>/nodes/", NodeList.as_view()),
    path("batches/<int:batch>/resume/", Resume.as_view()),
]
