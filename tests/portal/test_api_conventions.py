"""Paging, errors and the schema, which all of the API shares."""

import io

import pytest
from django.core.management import call_command
from drf_spectacular.drainage import GENERATOR_STATS

from portal.accounts.models import User
from portal.pool.actions import create_join_token
from tests.portal.clients import api_client


def pages(client, url, field):
    while url:
        page = client.get(url).json()
        yield [row[field] for row in page["results"]]
        url = page["next"]


def test_paging_neither_repeats_nor_skips_while_rows_go(admin):
    User.objects.bulk_create(User(username=name) for name in "abc")
    reader = pages(api_client(admin), "/api/v1/users/?limit=2", "username")
    assert next(reader) == ["admin", "a"]
    User.objects.filter(username="a").delete()
    assert list(reader) == [["b", "c"]]


def test_paging_can_start_with_the_newest(admin):
    for note in "abc":
        create_join_token(admin, note=note)
    found = pages(api_client(admin), "/api/v1/join-tokens/?limit=2", "note")
    assert list(found) == [["c", "b"], ["a"]]


@pytest.mark.parametrize("query", ["limit=0", "limit=10001", "after=-1", "after=x", "after=²"])
def test_a_bad_page_is_refused_by_its_parameter(admin, query):
    answer = api_client(admin).get(f"/api/v1/users/?{query}")
    assert answer.status_code == 400
    assert query.split("=")[0] in answer.json()["detail"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", "parse_error"),
        (b"\xff", "parse_error"),
        (b"[" * 100_000, "parse_error"),
        (b'{"name": "\\ud800"}', "parse_error"),
        (b"[]", "invalid"),
        (b"null", "invalid"),
        (b'{"name": "a\\u0000"}', "invalid"),
    ],
    ids=["cut off", "not UTF-8", "deep", "half a character", "a list", "null", "NUL"],
)
def test_a_bad_body_gets_a_sentence_and_a_code(alice, body, code):
    answer = api_client(alice).post("/api/v1/tokens/", body, content_type="application/json")
    assert (answer.status_code, answer.json()["code"]) == (400, code)
    assert isinstance(answer.json()["detail"], str)


def test_a_body_saved_with_a_bom_is_read(alice):
    body = '{"name": "büro"}'.encode("utf-8-sig")
    answer = api_client(alice).post("/api/v1/tokens/", body, content_type="application/json")
    assert answer.json()["name"] == "büro"


def test_a_forgotten_final_slash_keeps_the_method(alice):
    answer = api_client(alice).post("/api/v1/tokens", {"name": "laptop"})
    assert (answer.status_code, answer["Location"]) == (308, "/api/v1/tokens/")


def test_an_invalid_field_is_named(alice):
    answer = api_client(alice).post("/api/v1/tokens/", {}).json()
    assert answer["detail"] == "name: This field is required."
    assert answer["fields"] == {"name": ["This field is required."]}


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("login/", {"CONTENT_LENGTH": str(2**40)}, 413),
        ("login/", {"HTTP_TRANSFER_ENCODING": "chunked"}, 411),
        ("users/a%00/", {}, 400),
        ("users/?name=%00", {}, 400),
    ],
)
def test_an_unreadable_request_is_refused_by_its_head(path, headers, status):
    assert api_client().post(f"/api/v1/{path}", {}, **headers).status_code == status


def test_the_schema_is_valid_and_generates_without_warnings(db):
    GENERATOR_STATS.reset()
    schema = io.StringIO()
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=schema)
    assert "/api/v1/join-tokens/" in schema.getvalue()
