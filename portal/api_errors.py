"""Gives every refusal of the API one form: {"detail": a sentence, "code": a stable name}."""

from collections.abc import Iterator
from typing import Any

from rest_framework.exceptions import ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from portal.refusals import Refusal


def answer(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, Refusal):
        return Response(error.as_json(), status=error.status, headers=error.headers)
    response = exception_handler(error, context)
    if response is None:
        return None
    if isinstance(error, ValidationError):
        detail = " ".join(_sentences(error.detail))
        response.data = {"detail": detail, "code": "invalid", "fields": error.detail}
    else:
        response.data["code"] = response.data["detail"].code
    return response


def _sentences(detail: object, field: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            path = field if name == "non_field_errors" else f"{field}.{name}".lstrip(".")
            yield from _sentences(inner, path)
    elif isinstance(detail, list):
        for inner in detail:
            yield from _sentences(inner, field)
    else:
        yield f"{field}: {detail}" if field else str(detail)
