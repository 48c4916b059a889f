"""Lets DRF views take and give msgspec Structs: a serializer is too slow for 10,000 rows."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.utils import OpenApiParameter
from rest_framework.fields import BooleanField
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from portal import paging
from portal.refusals import Refusal

T = TypeVar("T")

PAGING = [
    OpenApiParameter("after", int, description="Where the page starts. `next` sets it."),
    OpenApiParameter(
        "limit", int, description=f"{paging.DEFAULT_LIMIT} by default, at most {paging.MAX_LIMIT}."
    ),
]


class StructRenderer(JSONRenderer):
    def render(
        self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None
    ) -> bytes:
        return b"" if data is None else msgspec.json.encode(data, enc_hook=str)


class TypedView(APIView):
    renderer_classes = [StructRenderer]


def body(request: Request, shape: type[T]) -> T:
    try:
        return msgspec.convert(request.data, shape)
    except msgspec.ValidationError as error:
        raise Refusal(f"The request is malformed: {error}.", code="invalid") from None


def text(request: Request, name: str) -> str:
    return request.query_params.get(name, "")


def flag(request: Request, name: str) -> bool:
    value = text(request, name).lower()
    if value and value not in BooleanField.TRUE_VALUES | BooleanField.FALSE_VALUES:
        raise _invalid(name, "true or false")
    return value in BooleanField.TRUE_VALUES


def number(request: Request, name: str, least: int, most: int) -> int | None:
    value = text(request, name)
    if not value:
        return None
    if value.removeprefix("-").isdecimal() and len(value) < 20 and least <= int(value) <= most:
        return int(value)
    raise _invalid(name, f"a whole number from {least} to {most}")


def choices(request: Request, name: str, allowed: Sequence[str]) -> list[str]:
    """From `name=a,b` or `name=a&name=b`."""
    given = ",".join(request.query_params.getlist(name)).lower().replace(",", " ").split()
    if not set(given) <= set(allowed):
        raise _invalid(name, f"one of {', '.join(allowed)}")
    return list(dict.fromkeys(given))


def page_of(row: type) -> type:
    """Describes a page of these rows."""
    fields = [("results", list[row]), ("next", str | None)]  # type: ignore[valid-type]
    return msgspec.defstruct(f"{row.__name__}Page", fields)


def _invalid(name: str, wanted: str) -> Refusal:
    return Refusal(f'"{name}" must be {wanted}.', code="invalid")


class StructSchema(OpenApiSerializerExtension):  # type: ignore[no-untyped-call]
    """Defining this class teaches drf-spectacular to describe a Struct."""

    target_class = "msgspec.Struct"
    match_subclasses = True

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        return str(self.target.__name__)

    def get_identity(self, auto_schema: Any, direction: Any) -> Any:
        return self.target.__name__

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        _, schemas = msgspec.json.schema_components(
            [self.target], ref_template="#/components/schemas/{name}"
        )
        for schema in schemas.values():
            for field in schema.get("properties", {}).values():
                if "enum" in field:  # drf-spectacular needs a type beside it
                    field["type"] = "string"
        own: dict[str, Any] = schemas.pop(self.target.__name__)
        for name, schema in schemas.items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema, name)  # type: ignore[no-untyped-call]
            auto_schema.registry.register_on_missing(component)
        return own
