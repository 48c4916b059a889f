"""The REST API of templates."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from msgspec.structs import replace
from rest_framework.request import Request
from rest_framework.response import Response

from portal import paging
from portal.accounts.authentication import caller
from portal.jobs.api.submitting import KEY, idempotency_key, submitted
from portal.typed_api import PAGING, TypedView, body, page_of
from roost.records import Submitted
from roost.template_records import TemplateChange, TemplateRow, TemplateRun

from . import queries, running, saving
from .models import Template


def _saved(request: Request, template: Template | None) -> TemplateRow:
    user = caller(request)
    saved, findings = saving.save(user, template, body(request, TemplateChange))
    return replace(queries.detail(user, saved), findings=findings)


class Templates(TypedView):
    @extend_schema(operation_id="templates_list", parameters=PAGING, responses=page_of(TemplateRow))
    def get(self, request: Request) -> Response:
        """The caller's templates, and those shared with the caller's groups."""
        return paging.page(request, *queries.rows(caller(request), *paging.bounds(request)))

    @extend_schema(request=TemplateChange, responses={201: TemplateRow})
    def post(self, request: Request) -> Response:
        """Saves one of the caller's batches as a template."""
        return Response(_saved(request, None), status=201)


class OneTemplate(TypedView):
    @extend_schema(responses=TemplateRow)
    def get(self, request: Request, template: int) -> Response:
        user = caller(request)
        return Response(queries.detail(user, queries.usable(user, template)))

    @extend_schema(request=TemplateChange, responses=TemplateRow)
    def patch(self, request: Request, template: int) -> Response:
        """For its owner. Batches that were made from it stay as they are."""
        return Response(_saved(request, queries.owned(caller(request), template)))

    @extend_schema(responses={204: None})
    def delete(self, request: Request, template: int) -> Response:
        saving.delete(queries.owned(caller(request), template))
        return Response(status=204)


class Run(TypedView):
    @extend_schema(parameters=[KEY], request=TemplateRun, responses={201: Submitted})
    def post(self, request: Request, template: int) -> Response:
        """Fills in the fields, and queues the jobs as the caller's batch."""
        user, asked = caller(request), body(request, TemplateRun)
        found = queries.usable(user, template)
        return submitted(running.run(user, found, asked, idempotency_key(request)))


urlpatterns = [
    path("templates/", Templates.as_view()),
    path("templates/<int:template>/", OneTemplate.as_view()),
    path("templates/<int:template>/run/", Run.as_view()),
]
