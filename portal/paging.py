"""Keyset paging: `?after=KEY&limit=N` answers {"results": [...], "next": url or null}."""

from typing import Any

from django.db.models import QuerySet
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from portal.refusals import Refusal

DEFAULT_LIMIT = 100
MAX_LIMIT = 10_000
_MAX_KEY = 2**63 - 1


def _number(request: Request, name: str, least: int, most: int) -> int | None:
    text = request.query_params.get(name)
    if not text:
        return None
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise Refusal(f'"{name}" must be a whole number from {least} to {most}.', code="invalid")
    return int(text)


def bounds(request: Request) -> tuple[int | None, int]:
    """The key after which the page starts, and the page's size."""
    limit = _number(request, "limit", 1, MAX_LIMIT) or DEFAULT_LIMIT
    return _number(request, "after", 0, _MAX_KEY), limit


def page(request: Request, results: object, last_key: int | None) -> Response:
    """The answer for one page. `last_key` is None when nothing follows."""
    following = None
    if last_key is not None:
        following = replace_query_param(request.build_absolute_uri(), "after", last_key)
    return Response({"results": results, "next": following})


class KeysetPagination(BasePagination):
    """Pages by the view's `paging_key`: a unique integer field, "-" first to descend."""

    def paginate_queryset(  # type: ignore[override]
        self, queryset: QuerySet[Any], request: Request, view: APIView | None = None
    ) -> list[Any]:
        order: str = getattr(view, "paging_key", "pk")
        key = order.removeprefix("-")
        after, limit = bounds(request)
        if after is not None:
            queryset = queryset.filter(**{f"{key}__{'gt' if key == order else 'lt'}": after})
        rows = list(queryset.order_by(order)[: limit + 1])
        self._request = request
        self._last_key = getattr(rows[limit - 1], key) if len(rows) > limit else None
        return rows[:limit]

    def get_paginated_response(self, data: Any) -> Response:
        return page(self._request, data, self._last_key)

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        following = {"type": "string", "format": "uri", "nullable": True}
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {"results": schema, "next": following},
        }

    def get_schema_operation_parameters(self, view: APIView) -> list[dict[str, Any]]:
        described = {
            "after": "Where the page starts. Follow `next`, which sets it.",
            "limit": f"Results in a page: {DEFAULT_LIMIT} by default, at most {MAX_LIMIT}.",
        }
        return [
            {"name": name, "in": "query", "description": text, "schema": {"type": "integer"}}
            for name, text in described.items()
        ]
