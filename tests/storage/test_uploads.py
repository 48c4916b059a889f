import errno
import os
import shutil
from types import SimpleNamespace

import pytest
from django.db import connection

from portal.refusals import Refusal
from portal.storage import blobs, exchange, uploads
from portal.storage.models import Blob, Upload
from portal.storage.store import RESERVE_BYTES, incoming, reporting_full_disk
from roost.blob_protocol import MAX_FILE_BYTES
from tests.storage.clients import MIB, noise, offer, pack_body, refusal, sha, status_on, wait_until

CONTENT = noise(3 * MIB)


def half_sent(person):
    upload = person.begin("big.bin", CONTENT)
    assert person.chunk(upload, 0, CONTENT[:MIB]).json()["received"] == MIB
    return upload


def finishes(person):
    upload = person.begin("big.bin", CONTENT)
    answer = person.chunk(upload, upload["received"], CONTENT[upload["received"] :]).json()
    return answer["sha256"] == sha(CONTENT) and blobs.read(sha(CONTENT)) == CONTENT


def test_an_upload_is_recorded_until_it_becomes_a_held_blob(alice):
    half_sent(alice)
    recorded = Upload.objects.values_list("holder", "size", "received")
    assert recorded.get() == (alice.holder, 3 * MIB, MIB)
    assert not Blob.objects.exists()
    assert finishes(alice)
    assert not Upload.objects.exists()
    assert list(incoming().iterdir()) == []
    assert alice.begin("copy.bin", CONTENT)["sha256"] == sha(CONTENT)


def test_after_a_crash_bytes_that_were_never_acknowledged_are_cut_off(alice):
    upload = half_sent(alice)
    uploads._running.clear()
    with (incoming() / f"{upload['id']}.part").open("ab") as part:
        part.write(bytes(3 * MIB))
    assert alice.begin("big.bin", CONTENT)["received"] == MIB
    assert finishes(alice)


def test_an_upload_whose_bytes_are_gone_starts_again(alice):
    upload = half_sent(alice)
    shutil.rmtree(incoming())
    response = alice.chunk(upload, MIB, CONTENT[MIB:])
    assert (refusal(response), response.json()["received"]) == ((409, "wrong_offset"), 0)
    assert finishes(alice)


def test_a_repeated_chunk_is_told_where_to_continue(alice):
    response = alice.chunk(half_sent(alice), 0, CONTENT[:MIB])
    assert (refusal(response), response.json()["received"]) == ((409, "wrong_offset"), MIB)


def sending_slowly(person):
    upload = person.begin("big.bin", CONTENT)
    route = f"blobs/uploads/{upload['id']}"
    slow = person.headers_only("PATCH", route, Content_Length=len(CONTENT), Upload_Offset=0)
    slow.sendall(CONTENT[:MIB])
    part = incoming() / f"{upload['id']}.part"
    wait_until(lambda: part.exists() and part.stat().st_size > 0)
    return upload, slow


def test_a_broken_chunk_keeps_what_arrived_and_shuts_out_a_second_writer_until_then(alice):
    upload, slow = sending_slowly(alice)
    with slow:
        assert refusal(alice.chunk(upload, 0, CONTENT)) == (423, "busy")
    wait_until(lambda: alice.chunk(upload, 0, b"x").status_code == 409)
    assert 0 < Upload.objects.get().received <= MIB
    assert finishes(alice)


def test_a_silent_sender_loses_its_turn(alice, monkeypatch):
    upload = alice.begin("big.bin", CONTENT)
    route = f"blobs/uploads/{upload['id']}"
    with monkeypatch.context() as patch:
        patch.setattr(exchange, "SILENT_SENDER_SECONDS", 0.05)
        with alice.headers_only("PATCH", route, Content_Length=9, Upload_Offset=0) as silent:
            assert status_on(silent) == 408
    assert finishes(alice)


def test_a_wrong_hash_names_the_file_and_drops_the_upload(alice):
    response = alice.chunk(half_sent(alice), MIB, bytes(2 * MIB))
    assert refusal(response) == (400, "wrong_hash")
    assert '"big.bin"' in response.json()["detail"]
    assert not Blob.objects.exists()
    assert list(incoming().iterdir()) == []
    assert finishes(alice)


def test_sizes_are_held_to(alice, monkeypatch):
    assert refusal(alice.chunk(half_sent(alice), MIB, CONTENT)) == (413, "too_large")
    huge = {**offer("huge", b""), "size": MAX_FILE_BYTES + 1}
    assert refusal(alice.post("blobs/uploads", json=huge)) == (413, "too_large")
    monkeypatch.setattr(uploads, "MAX_UNFINISHED", 1)
    assert refusal(alice.post("blobs/uploads", json=offer("a", b"a"))) == (429, "too_many_uploads")


@pytest.mark.parametrize("content", [b"", b"small"])
def test_a_small_file_may_come_this_way_too(alice, content):
    assert alice.chunk(alice.begin("a", content), 0, content).json()["sha256"] == sha(content)
    assert alice.get(f"blobs/{sha(content)}").content == content


def test_only_its_sender_may_continue_or_cancel_an_upload(alice, bob):
    upload = half_sent(alice)
    assert refusal(bob.chunk(upload, MIB, CONTENT[MIB:])) == (404, "no_upload")
    assert refusal(bob.delete(f"blobs/uploads/{upload['id']}")) == (404, "no_upload")
    assert alice.delete(f"blobs/uploads/{upload['id']}").status_code == 204
    assert not Upload.objects.exists()
    assert list(incoming().iterdir()) == []


def test_a_file_that_cannot_fit_is_refused_before_it_is_sent(alice, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=RESERVE_BYTES + MIB))
    response = alice.post("blobs/uploads", json=offer("big.bin", CONTENT))
    assert refusal(response) == (507, "disk_full")
    assert '"big.bin"' in response.json()["detail"]
    with alice.headers_only("POST", "blobs/pack", Content_Length=2 * MIB) as sender:
        assert status_on(sender) == 507


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_disk_that_fills_leaves_no_truncated_file_and_the_upload_resumes(
    alice, monkeypatch, blob_root
):
    upload = half_sent(alice)
    packed = noise(100_000)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_space)
        for response in (
            alice.chunk(upload, MIB, CONTENT[MIB : 2 * MIB]),
            alice.chunk(upload, MIB, CONTENT[MIB:]),
            alice.post("blobs/pack", data=pack_body([offer("a", packed)], [packed])),
        ):
            assert refusal(response) == (507, "disk_full")
    assert not Blob.objects.exists()
    assert {path.stem for path in blob_root.rglob("*") if path.is_file()} == {upload["id"]}
    assert alice.begin("big.bin", CONTENT)["received"] == MIB
    assert finishes(alice)


@pytest.mark.sqlite_only
def test_a_full_database_is_reported_as_a_full_disk(transactional_db):
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA max_page_count = 1")
    try:
        with pytest.raises(Refusal, match="no room for these"), reporting_full_disk("these"):
            blobs.put_rows([bytes(64 * MIB)])
    finally:
        connection.close()
