"""A real portal, which the kernel stops if one refusal takes much memory or CPU time."""

import io
import json
import socket
import struct
import sys
import time
import zipfile
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest

from portal import admission, server
from roost.client import connection
from tests.storage.clients import offer, pack_body, sha
from tests.submit.test_advice import DOUBLING

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
MORE_BYTES, MORE_CPU_SECONDS = 400 * 2**20, 10
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def capped(shared_pool):
    portal = psutil.Process(shared_pool.portal.pid)
    caps = {
        psutil.RLIMIT_DATA: portal.memory_info().data + MORE_BYTES,
        psutil.RLIMIT_CPU: int(sum(portal.cpu_times()[:2])) + MORE_CPU_SECONDS,
    }
    before = {kind: portal.rlimit(kind) for kind in caps}
    for kind, most in caps.items():
        portal.rlimit(kind, (most, before[kind][1]))
    yield shared_pool
    assert shared_pool.request("GET", "/healthz").ok
    for kind, limits in before.items():
        portal.rlimit(kind, limits)


def post(pool, route, body):
    data = body if isinstance(body, bytes) else json.dumps(body)
    return pool.request("POST", f"/api/v1/{route}", data=data, headers=JSON)


def upload(pool, content):
    assert post(pool, "blobs/pack", pack_body([offer("a", content)], [content])).ok
    return sha(content)


def submit(pool, text, name="job.sub"):
    folder = post(pool, "folders/", {"files": []}).json()["id"]
    return post(pool, "batches/", {"folder": folder, "source": {"text": text, "name": name}})


def unzip(pool, members, stated_bytes):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(members):
            archive.writestr(str(number), bytes(1000))
    data = file.getvalue().replace(struct.pack("<I", 1000), struct.pack("<I", stated_bytes))
    return post(pool, "folders/", {"zip": {"sha256": upload(pool, data), "name": "a.zip"}})


JOB = "executable = /bin/true\ntransfer_executable = false\n"
PAST = {
    "body": (lambda pool: post(pool, "batches/", bytes(33 * 2**20)), "32 MiB"),
    "lists": (lambda pool: post(pool, "hold/", b"[" + b"[]," * 10**7 + b"1]"), "2,000,000"),
    "strings": (lambda pool: post(pool, "hold/", b"[" + b'"ab",' * 6 * 10**6 + b"1]"), "2,000,000"),
    "nesting": (lambda pool: post(pool, "hold/", b"[" * 10**6), "not valid JSON"),
    "search": (lambda pool: pool.request("GET", f"/queue/?search={'a' * 60_000}"), "8,000"),
    "description": (lambda pool: submit(pool, "a = 1,2\n" * 3 * 10**6), "8 MB"),
    "jobs": (lambda pool: submit(pool, f"{JOB}queue 999999999999"), "10,000,000 jobs"),
    "macros": (lambda pool: submit(pool, f"{JOB}a0 = x\n{DOUBLING}output = $(a40)\nqueue"), "much"),
    "expression": (
        lambda pool: submit(pool, f"{JOB}rank = {'(' * 9999}1{')' * 9999}\nqueue"),
        "deep",
    ),
    "files": (
        lambda pool: post(pool, "folders/", {"directories": [*map(str, range(500_000))]}),
        "100,000",
    ),
    "zip": (lambda pool: unzip(pool, 100, 2**31), "may expand to 2,147,483,648"),
}


@pytest.mark.parametrize("name", PAST)
def test_past_a_limit_comes_a_clear_refusal_within_little_memory_and_time(capped, name):
    ask, says = PAST[name]
    response = ask(capped)
    assert response.status_code in (400, 413)
    assert says in response.json()["detail"]


def test_the_largest_batch_is_taken_within_the_same(capped):
    assert submit(capped, f"{JOB}hold = true\nqueue 10000000").json()["jobs"] == 10**7


def connect(pool):
    address = urlsplit(pool.url)
    return socket.create_connection((address.hostname, address.port), timeout=60)


def test_a_head_without_end_is_refused(capped):
    with connect(capped) as link:
        link.sendall(b"GET / HTTP/1.1\r\nA: ".ljust(server.MAX_HEAD_BYTES + 1, b"a"))
        assert b"at most 256 KiB" in link.recv(1000)


def test_roosts_client_waits_out_a_429_and_another_user_is_served(shared_pool, monkeypatch):
    pool, pauses = shared_pool, []
    other = pool.request("POST", "/api/v1/users/", json={"username": "bob"}).ok and pool.manage(
        "api_token", "bob"
    )
    head = f"POST /api/v1/hold/ HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {pool.token}\r\n"
    with ExitStack() as flood:
        client = connection.Connection(pool.url, pool.token)
        flood.callback(client.session.close)
        links = flood.enter_context(ExitStack())

        def is_refused_after(more):
            for _ in range(more):
                links.enter_context(connect(pool)).sendall(
                    f"{head}Content-Length: 9\r\n\r\n".encode()
                )
            return pool.request("GET", "/api/v1/me/").status_code == 429

        assert not is_refused_after(admission.MAX_REQUESTS - 1)
        pool.wait_until(lambda: is_refused_after(1), "a refusal")
        assert pool.get("me/", token=other)["username"] == "bob"
        clock = SimpleNamespace(
            monotonic=time.monotonic, sleep=lambda seconds: (pauses.append(seconds), links.close())
        )
        monkeypatch.setattr(connection, "time", clock)
        assert client.get("me/", dict)["username"] == "admin"
    assert 1 <= pauses[0] <= 1.5
