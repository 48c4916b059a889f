import io
import itertools
import socket
import stat
import threading
import tracemalloc
import zipfile
from contextlib import ExitStack

import pytest

from portal.storage import blobs, exchange, streaming, zips
from portal.storage.downloads import ZipEntry
from portal.storage.store import store
from tests.storage.clients import MIB, entry, noise, refusal, sha, status_on, wait_until

CONTENT = noise(MIB)


@pytest.fixture(params=["blob", "file of a folder"])
def address(request, alice):
    folder = alice.folder({"a.bin": CONTENT})
    return f"blobs/{sha(CONTENT)}" if request.param == "blob" else f"folders/{folder}/files/a.bin"


def test_ranges_are_honoured(alice, address):
    for wanted, start, end in [
        ("0-0", 0, 1),
        ("5-", 5, MIB),
        ("-7", MIB - 7, MIB),
        ("-9999999", 0, MIB),
        ("300000-9999999", 300_000, MIB),
    ]:
        response = alice.get(address, headers={"Range": f"bytes={wanted}"})
        assert (response.status_code, response.content) == (206, CONTENT[start:end])
        assert response.headers["Content-Range"] == f"bytes {start}-{end - 1}/{MIB}"
    for wanted in (f"{MIB}-", "-0"):
        response = alice.get(address, headers={"Range": f"bytes={wanted}"})
        assert (response.status_code, response.headers["Content-Range"]) == (416, f"bytes */{MIB}")


def test_a_range_that_cannot_be_used_gets_the_whole_file(alice, address):
    unusable = ["bytes=5-2", "bytes=0-1,5-6", "lines=1-2", "bytes=-", "bytes=" + "9" * 5000 + "-"]
    for headers in [*({"Range": r} for r in unusable), {"Range": "bytes=1-", "If-Range": '"old"'}]:
        response = alice.get(address, headers=headers)
        assert (response.status_code, response.content) == (200, CONTENT)


def test_head_and_a_matching_etag_move_no_content(alice, address):
    head = alice.head(address)
    assert (head.status_code, head.headers["Content-Length"]) == (200, str(MIB))
    assert alice.get(address, headers={"If-None-Match": head.headers["ETag"]}).status_code == 304


def test_content_lost_from_the_disk_is_reported_and_not_served_short(alice, address):
    store().path(sha(CONTENT)).write_bytes(CONTENT[:10])
    assert refusal(alice.get(address)) == (500, "damaged")
    store().path(sha(CONTENT)).unlink()
    assert refusal(alice.get(address)) == (500, "damaged")


def test_a_users_file_is_never_a_page(alice):
    text = "text/plain; charset=utf-8"
    types = {"a.html": text, "a.svg": text, "a.js": text, "a.pdf": text, "A.PNG": "image/png"}
    folder = alice.folder(dict.fromkeys(types, b"<script>alert(1)</script>"))
    for name, inline_type in types.items():
        route = f"folders/{folder}/files/{name}"
        shown, saved = alice.get(f"{route}?inline=1"), alice.get(route, headers={"Accept": "a/b"})
        assert shown.headers["Content-Type"] == inline_type
        assert saved.headers["Content-Type"] == "application/octet-stream"
        assert saved.headers["Content-Disposition"] == f'attachment; filename="{name}"'
        for response in (shown, saved):
            assert response.headers["X-Content-Type-Options"] == "nosniff"
            assert "sandbox" in response.headers["Content-Security-Policy"]


def test_a_name_stays_text_in_its_header(alice):
    folder = alice.folder({'d/я"\r.txt': b""})
    header = alice.get(f"folders/{folder}/files/d/я%22%0D.txt").headers["Content-Disposition"]
    assert header == "attachment; filename*=utf-8''%D1%8F%22_.txt"


def test_a_zip_keeps_contents_names_exec_bits_and_empty_directories(alice):
    files = {"run.sh": b"#!/bin/sh", "данные/大.bin": CONTENT, "empty": b""}
    alice.store(*files.values())
    entries = [entry(path, content, path == "run.sh") for path, content in files.items()]
    folder = alice.post("folders/", json={"files": entries, "directories": ["out"]}).json()["id"]
    response = alice.get(f"folders/{folder}/zip/", headers={"Accept": "application/zip"})
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {**files, "out/": b""}
        modes = {m.filename: stat.filemode(m.external_attr >> 16) for m in archive.infolist()}
    assert [modes[name] for name in ("run.sh", "empty", "out/")] == [
        "-rwxr-xr-x",
        "-rw-r--r--",
        "drwxr-xr-x",
    ]


def test_no_name_in_a_zip_leaves_the_place_where_it_is_unpacked(db):
    content = b"".join(zips.stream(ZipEntry(path) for path in ("../a", "/b", "..\\c")))
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert archive.namelist() == ["_/a", "b", ".._c"]


def test_large_members_and_offsets_use_zip64(alice, monkeypatch):
    alice.store(CONTENT)
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", MIB // 2)
        content = b"".join(zips.stream(ZipEntry(name, sha(CONTENT), MIB) for name in "ab"))
    assert b"PK\6\6" in content[-200:]
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert archive.read("b") == CONTENT


def test_a_zip_starts_before_its_entries_end(alice):
    alice.store(CONTENT)
    chunks = zips.stream(ZipEntry(str(number), sha(CONTENT), MIB) for number in itertools.count())
    assert next(chunks).startswith(b"PK")
    chunks.close()


def test_a_zips_memory_does_not_grow_with_its_members(db):
    def peak(count):
        tracemalloc.start()
        try:
            for _ in zips.stream(ZipEntry(f"{number:0500}") for number in range(count)):
                pass
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(9000) < peak(3000) + MIB


@pytest.fixture
def endless(monkeypatch):
    """Makes every blob endless, and counts the readers that are still open."""
    readers = []

    def chunks(*_):
        readers.append(reader := threading.get_ident())
        try:
            yield from itertools.repeat(bytes(blobs.READ_BYTES))
        finally:
            readers.remove(reader)

    monkeypatch.setattr(blobs, "chunks", chunks)
    yield readers
    wait_until(lambda: not readers and not +streaming._under_way)


def stalled_download(person, route):
    connection = person.headers_only("GET", route)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    assert status_on(connection) == 200
    return connection


def test_stalled_readers_block_nobody_and_are_let_go_when_they_vanish(
    alice, bob, endless, monkeypatch
):
    monkeypatch.setattr(streaming, "MAX_DOWNLOADS", 40)
    route = f"folders/{alice.folder({'a': CONTENT})}/zip/"
    with ExitStack() as stalled:
        for _ in range(40):
            stalled.enter_context(stalled_download(alice, route))
        wait_until(lambda: len(endless) == 40)
        with alice.headers_only("GET", route) as one_more:
            assert status_on(one_more) == 429
        assert bob.get(f"folders/{bob.folder({'b': b'b'})}/zip/").content.startswith(b"PK")
    wait_until(lambda: not endless)


def test_a_reader_that_never_reads_is_dropped(alice, endless, monkeypatch):
    monkeypatch.setattr(exchange, "SILENT_READER_SECONDS", 0.05)
    with stalled_download(alice, f"folders/{alice.folder({'a': CONTENT})}/zip/"):
        wait_until(lambda: not +streaming._under_way)
        assert not endless
