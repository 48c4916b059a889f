"""Against a real S3 server."""

import io
import secrets
import socket
import zipfile
from dataclasses import replace
from itertools import pairwise

import pytest
import requests

from portal import housekeeping
from portal.refusals import Refusal
from portal.storage import blobs, integrity, locks, pieces, s3, s3_settings, transfer, transit
from portal.storage.models import Blob, Damage, Piece, Upload
from portal.storage.store import Unavailable, incoming, store
from roost.blob_protocol import MAX_FILE_BYTES
from tests import seaweed
from tests.space.keeping import collect, settle
from tests.storage.clients import MIB, local_file, noise, refusal, sha

CONTENT = noise(11 * MIB)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with seaweed.Seaweed(tmp_path_factory.mktemp("s3")) as started:
        yield started


@pytest.fixture
def bucket(server, settings, monkeypatch):
    housekeeping.stopping.clear()
    for name, value in {**server.environment, "ROOST_S3_PREFIX": secrets.token_hex(4)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(s3, "PART_BYTES", 5 * MIB)
    settings.ROOST_S3 = s3_settings.from_environment()
    connected = store()
    yield connected
    connected.client.close()


def names(bucket):
    return [name for name, _ in bucket.objects("")]


def begun(bucket):
    found = bucket.client.list_multipart_uploads(Bucket=seaweed.BUCKET)
    return found.get("Uploads", [])


def last_word(person, upload, size):
    while True:
        response = person.chunk(upload, size, b"")
        if not response.ok or response.json()["sha256"]:
            return response


def test_each_chunk_may_reach_a_process_with_a_disk_of_its_own(alice, bucket, settings, tmp_path):
    cuts = [0, 1, 1000, 6 * MIB, len(CONTENT)]
    for start, end in pairwise(cuts):
        settings.ROOST_BLOBS = tmp_path / str(start)
        upload = alice.post(
            "blobs/uploads", json={"name": "a", "size": cuts[-1], "fingerprint": "f"}
        )
        assert upload.json()["received"] == start
        assert alice.chunk(upload.json(), start, CONTENT[start:end]).json()["received"] == end
        assert refusal(alice.chunk(upload.json(), start, b"x")) == (409, "wrong_offset")
        assert list(incoming().iterdir()) == []
    assert last_word(alice, upload.json(), len(CONTENT)).json()["sha256"] == sha(CONTENT)
    collect()
    assert list(bucket.list()) == [(sha(CONTENT), len(CONTENT))]
    assert len(names(bucket)) == 1
    part = alice.get(f"blobs/{sha(CONTENT)}", headers={"Range": "bytes=5242870-5242889"})
    assert (part.status_code, part.content) == (206, CONTENT[5242870:5242890])
    assert integrity.check(sha(CONTENT)) == ""


def test_of_two_senders_of_one_chunk_the_first_counts(alice, bucket):
    upload = alice.begin("a", content := noise(100_000))
    first, second = (pieces.Chunk(alice.holder, upload["id"], 0, 10) for _ in range(2))
    first.write(content[:10])
    second.write(bytes(10))
    first.commit()
    with pytest.raises(Refusal, match="continues at byte 10"):
        second.commit()
    first.close()
    second.close()
    alice.chunk(upload, 10, content[10:])
    assert last_word(alice, upload, len(content)).json()["sha256"] == sha(content)
    settle()
    assert names(bucket) == []
    assert not Piece.objects.exists()


def test_the_sender_waits_while_another_process_joins_and_takes_over_after_it(
    alice, bucket, monkeypatch
):
    monkeypatch.setattr(transfer, "_PAUSE_SECONDS", 0)
    upload = alice.begin("a", content := noise(100_000))
    alice.chunk(upload, 0, content[:10])
    alice.chunk(upload, 10, content[10:])
    with locks.if_free(f"join-{upload['id'][:2]}"):
        assert alice.chunk(upload, len(content), b"").json()["sha256"] is None
    assert last_word(alice, upload, len(content)).json()["sha256"] == sha(content)


def test_wrong_content_never_replaces_a_blob(alice, bob, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("roost.transfer.CHUNK_BYTES", 4 * MIB)
    alice.blobs.upload([local_file(tmp_path / "a", CONTENT)])
    upload = bob.begin("a", CONTENT)
    bob.chunk(upload, 0, CONTENT[:-1])
    bob.chunk(upload, len(CONTENT) - 1, bytes([CONTENT[-1] ^ 1]))
    assert refusal(last_word(bob, upload, len(CONTENT))) == (400, "wrong_hash")
    assert not Upload.objects.exists()
    assert begun(bucket) == []
    assert blobs.read(sha(CONTENT)) == CONTENT


def test_lost_pieces_start_the_upload_again(alice, bucket, tmp_path):
    upload = alice.begin("a", content := noise(2 * MIB))
    alice.chunk(upload, 0, content[:10])
    bucket.delete_object(Piece.objects.get().name)
    alice.blobs.upload([local_file(tmp_path / "a", content)])
    assert blobs.read(sha(content)) == content


def test_zips_go_in_and_come_out_and_a_link_serves_a_range(alice, bucket, settings):
    files = {f"d/{seed}": noise(size, seed) for seed, size in enumerate((0, 10, 50_000, MIB))}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, content in {**files, "top": b"top"}.items():
            archive.writestr(path, content)
    alice.store(buffer.getvalue())
    folder = alice.post("folders/", json={"zip": {"sha256": sha(buffer.getvalue())}}).json()["id"]
    with zipfile.ZipFile(io.BytesIO(alice.get(f"folders/{folder}/zip/").content)) as archive:
        assert {path: archive.read(path) for path in files} == files
    settings.ROOST_NGINX_BLOBS = True
    link = alice.get(f"blobs/{sha(files['d/3'])}").headers["X-Roost-Blob-Url"]
    with requests.Session() as nginx:
        nginx.trust_env = False
        assert nginx.get(link, headers={"Range": "bytes=7-"}).content == files["d/3"][7:]


def test_a_read_goes_on_after_its_connection_breaks(db, bucket):
    bucket.put(sha(CONTENT), io.BytesIO(CONTENT), len(CONTENT))
    with bucket.open(sha(CONTENT)) as file:
        head = file.read(1000)
        file.raw._body._raw_stream.connection.sock.shutdown(socket.SHUT_RDWR)
        assert head + file.read() == CONTENT


def test_a_store_that_refuses_is_not_taken_for_a_lost_file(alice, bucket, settings):
    alice.store(content := noise(100_000))
    right = settings.ROOST_S3
    for wrong in (replace(right, secret_key="wrong"), replace(right, name="no-such-bucket")):
        settings.ROOST_S3 = wrong
        assert refusal(alice.get(f"blobs/{sha(content)}")) == (503, "storage_unavailable")
        with pytest.raises(Unavailable):
            integrity.check(sha(content))
        store().client.close()
    assert not Damage.objects.exists()
    settings.ROOST_S3 = right
    bucket.delete(sha(content))
    assert not bucket.exists(sha(content))
    assert refusal(alice.get(f"blobs/{sha(content)}")) == (500, "damaged")


def test_the_parts_of_a_process_that_died_are_given_up(db, bucket):
    transit.announce([key := sha(b"never stored")])
    bucket.client.create_multipart_upload(**bucket.at(f"blobs/{key[:2]}/{key}"))
    collect()
    assert len(begun(bucket)) == 1
    settle()
    assert begun(bucket) == []
    assert not Blob.objects.exists()


@pytest.mark.parametrize("size", [1, 320_000 * MIB + 1, MAX_FILE_BYTES])
def test_parts_keep_within_the_limits_of_s3(size):
    assert 5 * MIB <= s3.part_bytes(size) <= 5 * 2**30
    assert size <= 10_000 * s3.part_bytes(size)


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"ENDPOINT": "http://127.0.0.1:1"}, "ROOST_S3_BUCKET"),
        ({"BUCKET": "s3://roost"}, "ROOST_S3_PREFIX"),
        ({"BUCKET": "roost", "ENDPOINT": "s3.invalid"}, "ROOST_S3_ENDPOINT"),
        ({"BUCKET": "roost", "ACCESS_KEY": "key"}, "ROOST_S3_SECRET_KEY"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, given, named):
    for name, value in given.items():
        monkeypatch.setenv(f"ROOST_S3_{name}", value)
    with pytest.raises(Refusal, match=named):
        s3_settings.from_environment()
