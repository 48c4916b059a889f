import os
import shutil
import socket
from types import SimpleNamespace

import pytest
import requests

from portal.storage import blobs
from portal.storage.store import store
from roost import blob_protocol, hash_cache, transfer, upload
from roost.transfer import Blobs, LocalFile, TransferError
from roost.upload import upload_folder
from tests.storage.clients import MIB, local_file, noise, sha

BIG = noise(3 * MIB + 5)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(transfer, "CHUNK_BYTES", MIB)


@pytest.fixture
def asked(alice):
    """Each request that Alice's portal has answered."""
    seen = []
    alice.hooks["response"].append(lambda response, **_: seen.append(response.request))
    return seen


def sent(requests_made):
    moving = [r for r in requests_made if r.method == "PATCH" or r.url.endswith("/pack")]
    return [int(request.headers["Content-Length"]) for request in moving]


def on_disk(root, contents):
    return {path: local_file(root / path, content).path for path, content in contents.items()}


class Stop(Exception):
    pass


def stop_after(limit):
    def progress(done, _total):
        if done > limit:
            raise Stop

    return progress


def test_a_folder_goes_up_in_few_requests_and_only_once(alice, asked, tmp_path, monkeypatch):
    monkeypatch.setattr(blob_protocol, "MAX_PACK_FILES", 20)
    contents = {f"in/{n}": b"%d" % n for n in range(30)} | {"big": BIG, "twin": BIG, "я": b""}
    files = on_disk(tmp_path / "job", contents) | {"out": tmp_path}
    files["in/0"].chmod(0o755)
    steps = []
    folder, manifest = upload_folder(alice, alice.portal, files, lambda *step: steps.append(step))
    assert len(sent(asked)) == 2 + 4
    assert steps == sorted(steps)
    assert steps[-1] == (len(BIG) + 50, len(BIG) + 50)
    assert alice.contents(folder) == {**contents, "out": None}
    assert [file.path for file in manifest.files if file.executable] == ["in/0"]

    asked.clear()
    assert upload_folder(alice, alice.portal, files)[0] == folder
    assert sent(asked) == []
    files["in/1"].write_bytes(b"changed")
    assert alice.contents(upload_folder(alice, alice.portal, files)[0])["in/1"] == b"changed"
    assert len(sent(asked)) == 1


def test_an_interrupted_upload_resumes(alice, asked, tmp_path):
    file = local_file(tmp_path / "big", BIG)
    with pytest.raises(Stop):
        alice.blobs.upload([file], stop_after(MIB))
    asked.clear()
    alice.blobs.upload([file])
    assert sum(sent(asked)) <= len(BIG) - MIB
    assert blobs.read(file.sha256) == BIG


def test_lost_answers_are_survived(alice, tmp_path):
    lost = set()

    def lose_each_once(response, **_):
        request = (response.url, response.request.headers.get("Upload-Offset"))
        if request not in lost:
            lost.add(request)
            response.close()
            raise requests.ConnectionError

    alice.hooks["response"].append(lose_each_once)
    files = [local_file(tmp_path / "big", BIG), local_file(tmp_path / "small", b"small")]
    alice.blobs.upload(files)
    alice.blobs.download([(f.sha256, f.size) for f in files], tmp_path.joinpath)
    assert [(tmp_path / file.sha256).read_bytes() for file in files] == [BIG, b"small"]


@pytest.mark.parametrize("content", [b"small", BIG], ids=["packed", "chunked"])
@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda path, content: path.write_bytes(content[::-1]), "wrong_hash"),
        (lambda path, content: path.write_bytes(content[:2]), "changed"),
        (lambda path, content: path.unlink(), "cannot_read"),
    ],
)
def test_a_file_that_changes_under_way_is_named(alice, tmp_path, content, change, code):
    file = local_file(tmp_path / "moving.dat", content)
    change(file.path, content)
    with pytest.raises(TransferError, match=r"moving\.dat") as caught:
        alice.blobs.upload([file])
    assert (caught.value.code, caught.value.retryable) == (code, False)


def test_refusals_say_whether_to_try_later(alice, tmp_path, monkeypatch):
    file = local_file(tmp_path / "big", BIG)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(TransferError, match="no room") as full:
        alice.blobs.upload([file])
    alice.headers["Authorization"] = "Bearer wrong"
    with pytest.raises(TransferError, match="token") as unknown:
        alice.blobs.upload([file], skip_known=False)
    assert (full.value.retryable, unknown.value.retryable) == (True, False)


def test_a_portal_that_is_down_is_named(tmp_path):
    with socket.socket() as unused, requests.Session() as session:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(TransferError, match=f"{url}.* does not answer"):
            upload_folder(session, url, {})
        with pytest.raises(TransferError) as caught:
            Blobs(session, url, patience=0.2).upload([LocalFile(tmp_path, sha(b""), 0)])
    assert caught.value.retryable


def test_what_cannot_be_uploaded_is_named(alice, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for files, words in [
        ({"a": tmp_path / "pipe"}, 'pipe" is a pipe'),
        ({"a": tmp_path / "gone"}, 'gone": No such file'),
        ({"../a": tmp_path}, "'../a' must be relative"),
        ({"caf\udce9": tmp_path}, "not valid Unicode"),
    ]:
        with pytest.raises(TransferError, match=words):
            upload_folder(alice, alice.portal, files)


def test_an_unchanged_file_is_not_read_again(alice, tmp_path, monkeypatch):
    files = on_disk(tmp_path, {"big": BIG})
    hashed = []
    monkeypatch.setattr(
        upload, "hash_file", lambda path, _: hashed.append(path) or transfer.hash_file(path)
    )

    def reads():
        hashed.clear()
        manifest = upload_folder(alice, alice.portal, files)[1]
        assert manifest.files[0].sha256 == sha(files["big"].read_bytes())
        return len(hashed)

    monkeypatch.setattr(hash_cache, "SETTLING_SECONDS", 3600)
    assert [reads(), reads()] == [1, 1]
    monkeypatch.setattr(hash_cache, "SETTLING_SECONDS", -1)
    assert [reads(), reads()] == [1, 0]
    before = files["big"].stat()
    files["big"].write_bytes(BIG[::-1])
    os.utime(files["big"], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [reads(), reads()] == [1, 0]
    (tmp_path / "cache/roost/hashes.msgpack").write_bytes(b"\xc1 broken")
    assert [reads(), reads()] == [1, 0]


def test_small_files_come_down_in_one_request(alice, asked, tmp_path):
    contents = [b"", noise(100_000), *(b"%d" % n for n in range(300))]
    alice.store(*contents)
    asked.clear()
    alice.blobs.download([(sha(c), len(c)) for c in contents], (tmp_path / "new").joinpath)
    assert len(asked) == 1
    found = {path.name: path.read_bytes() for path in (tmp_path / "new").iterdir()}
    assert found == {sha(content): content for content in contents}


def test_an_interrupted_download_resumes(alice, asked, tmp_path):
    alice.store(BIG)
    target = tmp_path / "down" / "big"
    with pytest.raises(Stop):
        alice.blobs.download([(sha(BIG), len(BIG))], lambda _: target, stop_after(MIB))
    assert not target.exists()
    alice.blobs.download([(sha(BIG), len(BIG))], lambda _: target)
    assert asked[-1].headers["Range"] == f"bytes={2 * MIB}-"
    assert [path.read_bytes() for path in target.parent.iterdir()] == [BIG]


@pytest.mark.parametrize("size", [9, 4 * MIB])
def test_a_bad_partial_download_is_started_again(alice, tmp_path, size):
    alice.store(BIG)
    (tmp_path / f"{sha(BIG)}.part").write_bytes(bytes(size))
    alice.blobs.download([(sha(BIG), len(BIG))], tmp_path.joinpath)
    assert (tmp_path / sha(BIG)).read_bytes() == BIG


@pytest.mark.parametrize("size", [100_000, 2 * MIB])
def test_corrupt_content_is_never_placed(alice, tmp_path, size):
    content = noise(size)
    alice.store(content)
    store().path(sha(content)).write_bytes(bytes(size))
    (tmp_path / "down").mkdir()
    with pytest.raises(TransferError, match=r"result\.dat. is corrupt"):
        alice.blobs.download([(sha(content), size)], lambda _: tmp_path / "down" / "result.dat")
    assert list((tmp_path / "down").iterdir()) == []


def test_an_upload_outlives_a_killed_portal(pool, tmp_path):
    steps = []

    def kill_once_under_way(done, _total):
        if done >= 2 * MIB and max(steps) < 2 * MIB:
            pool.restart_portal(kill=True)
        steps.append(done)

    with requests.Session() as session:
        session.headers["Authorization"] = f"Bearer {pool.token}"
        files = on_disk(tmp_path, {"big": BIG})
        folder, _ = upload_folder(session, pool.url, files, kill_once_under_way)
    assert min(steps[steps.index(2 * MIB) :]) >= MIB
    assert pool.request("GET", f"/api/v1/folders/{folder}/files/big").content == BIG
