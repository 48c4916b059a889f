import os

import pytest
from django.test import Client

from portal import db
from portal.storage import blobs
from portal.storage.models import Blob
from portal.storage.store import store
from tests.storage.clients import MIB, entry, noise, offer, pack_body, refusal, sha, status_on


def test_rows_are_stored_once_and_hashed_in_order(db):
    contents = [b"%d" % (number % 700) for number in range(1200)] + [b""]
    assert blobs.put_rows(contents) == [sha(content) for content in contents]
    assert blobs.put_rows([b"7"]) == [sha(b"7")]
    assert Blob.objects.count() == 701
    assert blobs.held_sizes("user:1", [sha(b"7")]) == {}
    blobs.grant("user:1", map(sha, contents))
    assert blobs.held_sizes("user:1", map(sha, contents)) == {sha(c): len(c) for c in contents}


def test_rows_go_with_the_callers_transaction(transactional_db):
    def fail_after_storing():
        with db.write():
            blobs.put_rows([b"lost"])
            raise KeyError

    with pytest.raises(KeyError):
        fail_after_storing()
    assert not Blob.objects.exists()


@pytest.mark.parametrize("size", [0, 10, blobs.MAX_ROW_BYTES, blobs.MAX_ROW_BYTES + 1, MIB])
def test_any_part_of_a_blob_can_be_read(alice, size):
    content = noise(size)
    alice.store(content)
    assert blobs.read(sha(content)) == content
    assert blobs.read(sha(content), limit=4, offset=3) == content[3:7]
    assert blobs.read(sha(content), offset=size + 1) == b""
    assert b"".join(blobs.chunks(sha(content), 5, size + 9)) == content[5:]
    assert store().path(sha(content)).exists() == (size > blobs.MAX_ROW_BYTES)


def test_files_are_synced_before_a_row_names_them(alice, monkeypatch):
    contents = [noise(100_000, seed) for seed in range(3)]
    synced, synced_when_recorded = set(), set()
    fsync, record = os.fsync, blobs.record
    monkeypatch.setattr(os, "fsync", lambda fd: (fsync(fd), synced.add(os.fstat(fd).st_ino)))
    monkeypatch.setattr(
        blobs, "record", lambda *args: (synced_when_recorded.update(synced), record(*args))
    )
    alice.store(*contents)
    paths = [store().path(sha(content)) for content in contents]
    needed = {place.stat().st_ino for path in paths for place in (path, *path.parents[:2])}
    assert needed <= synced_when_recorded


def test_a_wrong_hash_names_the_file_and_stores_nothing(alice, blob_root):
    good, bad = noise(100_000), b"what arrived"
    offers = [offer("good.bin", good), offer("data/bad.txt", b"what was sent"[:12])]
    response = alice.post("blobs/pack", data=pack_body(offers, [good, bad]))
    assert refusal(response) == (400, "wrong_hash")
    assert '"data/bad.txt"' in response.json()["detail"]
    assert not Blob.objects.exists()
    assert [path for path in blob_root.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff\xff\xff\xff[]",
        b"\0\0\0\2{}",
        b'\0\0\0\x0e[{"name":"\xff"}]',
        pack_body([offer("a", b"abc")], [b"ab"]),
        pack_body([offer("a", b"abc")], [b"abcd"]),
        pack_body([{"name": "a", "size": 1}], [b"a"]),
        pack_body([{**offer("a", b""), "size": -1}], []),
        pack_body([{**offer("a", b""), "sha256": "../x"}], []),
    ],
)
def test_a_malformed_pack_is_refused(alice, body):
    assert refusal(alice.post("blobs/pack", data=body)) == (400, "invalid")


@pytest.mark.parametrize("size", [10, 100_000])
def test_knowing_a_hash_gives_nothing_and_tells_nothing(alice, bob, size):
    secret, unknown = noise(size), noise(size, seed=1)
    alice.store(secret)

    def what_bob_sees(content):
        digest = sha(content)
        answers = [
            bob.post("blobs/missing", json={"sha256s": [digest]}),
            bob.get(f"blobs/{digest}"),
            bob.post("blobs/fetch", json={"sha256s": [digest]}),
            bob.post("folders/", json={"files": [entry("a", content)]}),
            bob.post("folders/", json={"zip": {"sha256": digest}}),
        ]
        return [(answer.status_code, answer.text.replace(digest, "")) for answer in answers]

    assert what_bob_sees(secret) == what_bob_sees(unknown)
    assert [status for status, _ in what_bob_sees(secret)] == [200, 404, 404, 400, 400]
    assert bob.begin("a", secret)["received"] == 0


def test_two_owners_of_one_content_share_its_storage(alice, bob):
    content = noise(100_000)
    for person in (alice, bob):
        person.store(content)
        assert person.post("blobs/missing", json={"sha256s": [sha(content)]}).json() == {
            "sha256s": []
        }
    assert Blob.objects.get().holdings.count() == 2


def test_a_fingerprint_recalls_only_its_senders_file(alice, bob):
    sent = {"name": "a.txt", "size": 3, "fingerprint": "a.txt 3 1700000000"}
    assert alice.post("blobs/pack", data=pack_body([sent], [b"abc"])).json()["sha256s"] == [
        sha(b"abc")
    ]
    asked = {"fingerprints": [sent["fingerprint"], "another"]}
    assert alice.post("blobs/recall", json=asked).json()["sha256s"] == [sha(b"abc"), None]
    assert bob.post("blobs/recall", json=asked).json()["sha256s"] == [None, None]


@pytest.mark.parametrize(
    ("route", "headers", "status"),
    [
        ("blobs/pack", {"Content_Length": 100, "Authorization": "Bearer wrong"}, 401),
        ("blobs/pack", {"Content_Length": 100, "Authorization": "Other scheme"}, 401),
        ("blobs/pack", {"Content_Length": 100 * MIB}, 413),
        ("blobs/pack", {"Transfer_Encoding": "chunked"}, 411),
        ("blobs/missing", {"Content_Length": 100 * MIB}, 413),
        ("blobs/nothing", {"Content_Length": 100}, 404),
        ("folders/", {"Content_Length": 100, "Authorization": "Bearer wrong"}, 401),
        ("folders/", {"Content_Length": 100 * MIB}, 413),
    ],
)
def test_a_refusal_comes_before_the_body_is_sent(alice, route, headers, status):
    with alice.headers_only("POST", route, **headers) as connection:
        assert status_on(connection) == status


def test_a_session_needs_its_csrf_token_and_the_portals_origin(alice, settings):
    browser = Client()
    browser.force_login(alice.user)
    del alice.headers["Authorization"]
    alice.cookies[settings.SESSION_COOKIE_NAME] = browser.session.session_key
    alice.cookies["csrftoken"] = token = "a" * 32

    def status(**headers):
        return alice.post("blobs/missing", json={"sha256s": []}, headers=headers).status_code

    assert status() == 403
    assert status(**{"X-CSRFToken": "b" * 32}) == 403
    assert status(**{"X-CSRFToken": token, "Origin": "http://other.example"}) == 403
    assert status(**{"X-CSRFToken": token, "Origin": alice.portal}) == 200
