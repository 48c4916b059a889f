"""The quick ways to the database and to Django give what the usual ones do."""

import asyncio

import pytest
from django.forms import model_to_dict

from portal import prepared
from portal.bridge import SMALL_BODY_BYTES, bridged
from portal.jobs.models import Batch


def test_a_prepared_row_is_the_one_that_the_orm_reads(alice):
    batch = Batch(owner=alice, name="é %s", source="{}", findings=[{"a": None}], total=1, idle=1)
    prepared.insert(batch)
    lookup = prepared.Lookup(Batch, "jobs_batch.id = %s", defer=["source"], related="owner")
    found, expected = lookup.first(batch.pk), Batch.objects.get()
    assert found.get_deferred_fields() == {"source"}
    assert model_to_dict(found) == model_to_dict(expected) == model_to_dict(batch)
    assert model_to_dict(found.owner) == model_to_dict(alice)
    assert lookup.first(batch.pk + 1) is None
    batch.delete()  # it has no steps, which the invariants would not allow


def echo(environ, start_response):
    start_response("201 Created", [("Content-Type", "text/plain")])
    yield environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))


def post(length, *arriving):
    scope = {"type": "http", "method": "POST", "path": "/", "query_string": b""}
    scope |= {"http_version": "1.1", "headers": [(b"content-length", b"%d" % length)]}
    messages, sent = list(arriving), []

    async def receive():
        return messages.pop(0)

    async def send(message):
        sent.append(message)

    asyncio.run(bridged(echo)(scope, receive, send))
    return sent


def piece(body, more):
    return {"type": "http.request", "body": body, "more_body": more}


@pytest.mark.parametrize("length", [2, SMALL_BODY_BYTES, SMALL_BODY_BYTES + 1])
def test_a_body_that_comes_in_pieces_reaches_the_site_whole(length):
    start, *rest = post(length, piece(b"a", True), piece(b"b" * (length - 1), False))
    assert (start["status"], start["headers"]) == (201, [(b"content-type", b"text/plain")])
    assert b"".join(each["body"] for each in rest) == b"a" + b"b" * (length - 1)


def test_a_small_request_that_is_cut_off_never_reaches_the_site():
    start, _ = post(5, piece(b"a", True), {"type": "http.disconnect"})
    assert start["status"] == 408
