"""Reads the JSON bodies of the API."""

import codecs
import re
from collections.abc import Mapping
from typing import IO, Any

import msgspec
from rest_framework.exceptions import ParseError
from rest_framework.parsers import BaseParser

from portal.middleware import refuse_nul
from portal.refusals import Refusal

MAX_VALUES = 2_000_000
_STRING = re.compile(rb'"[^"]*"')


class JsonParser(BaseParser):
    """Unlike DRF's, it refuses deep nesting and broken Unicode, which would crash later code."""

    media_type = "application/json"

    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        body = stream.read().removeprefix(codecs.BOM_UTF8)
        if len(body) > MAX_VALUES and _has_too_many_values(body):
            raise Refusal(f"A request may have at most {MAX_VALUES:,} values.", "too_large", 413)
        try:
            value = msgspec.json.decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ParseError(f"The request's body is not valid JSON: {error}.") from None
        if b"\\u0000" in body:
            refuse_nul(value)
        return value


def _has_too_many_values(body: bytes) -> bool:
    """Counted before decoding, after which a value takes up to twenty times its text."""
    plain = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if plain.count(b'"') > 2 * MAX_VALUES:
        return True
    between_strings = _STRING.sub(b"", plain)
    return sum(map(between_strings.count, b",[{")) > MAX_VALUES
