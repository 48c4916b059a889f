"""What only the production stack has, and the loss of each of its members."""

import asyncio
import hashlib
import os
import signal
import ssl
import sys
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
import requests
from websockets.asyncio.client import connect

from roost import Client
from tests.e2e.waiters import Waiters


def runs_a_job(stack):
    jobs = Waiters(stack, "queue")
    jobs.finish()
    return jobs


def ends_with_its_first_attempt(jobs):
    jobs.finish()
    assert [each["outcome"] for each in jobs.tries()] == ["exited"]


def listen(stack, to):
    command = [sys.executable, Path(__file__).with_name("listener.py"), to]
    return stack.spawn(f"listener-{to}", command, DJANGO_SETTINGS_MODULE="portal.settings")


def hears(stack, process, words, times=1):
    stack.wait_until(lambda: process.output().count(words) >= times, f"{process.name}: {words}")


def directly(stack, name, method, path, headers=(), **options):
    """Past nginx."""
    with requests.Session() as http:
        http.trust_env = False
        headers = {"Authorization": f"Bearer {stack.token}", **dict(headers)}
        url = f"http://127.0.0.1:{stack.ports[name]}{path}"
        return http.request(method, url, headers=headers, timeout=60, **options)


def test_every_web_process_has_the_dispatchers_answers(stack):
    jobs = Waiters(stack, "request_cpus = 64\nconcurrency_limits = licence\nqueue 3")
    assert "never_fits" in [each.code for each in jobs.findings]
    jobs.waits_for("never_fits")
    for name in stack.layout.named("web"):
        job = directly(stack, name, "GET", f"/api/v1/jobs/{jobs.batch}.2/why/").json()
        assert job["code"] == "never_fits"
        sharing = directly(stack, name, "GET", "/api/v1/sharing/").json()
        assert [user["waiting"] for user in sharing["users"]] == [3]
        metrics = directly(stack, name, "GET", "/metrics").text
        assert "roost_dispatcher_up 1.0" in metrics
        assert "roost_dispatch_seconds_count 0.0" not in metrics
        assert "3 jobs cannot start" in directly(stack, name, "GET", "/api/v1/overview/").text
    stack.request("POST", "/api/v1/remove/", json={"ids": [jobs.batch]}).raise_for_status()


def test_a_question_without_the_portals_signature_is_refused(stack):
    answer = directly(stack, stack.active_dispatcher().name, "POST", "/question", data=b"?")
    assert answer.status_code == 403


def test_an_upload_goes_on_in_another_web_process_and_nginx_sends_it(stack):
    content = os.urandom(300_000)
    sha256 = hashlib.sha256(content).hexdigest()
    offer = {"name": "big", "size": len(content), "sha256": sha256}
    upload = stack.request("POST", "/api/v1/blobs/uploads", json=offer).json()["id"]
    for name, start in ("web-1", 0), ("web-2", 100_000), ("web-1", 200_000):
        chunk, place = content[start : start + 100_000], {"Upload-Offset": str(start)}
        sent = directly(stack, name, "PATCH", f"/api/v1/blobs/uploads/{upload}", place, data=chunk)
    assert sent.json()["sha256"] == sha256

    path = f"/api/v1/blobs/{sha256}"
    inside = directly(stack, "web-2", "GET", path).headers["X-Accel-Redirect"]
    assert stack.request("GET", inside).status_code == 404
    whole = stack.request("GET", path)
    assert (whole.content, whole.headers["ETag"]) == (content, f'"{sha256}"')
    assert whole.headers["Content-Security-Policy"] == "default-src 'none'; sandbox"
    assert whole.headers["Content-Disposition"] == "attachment"
    for headers, status, body in [
        ({"Range": "bytes=10-19"}, 206, content[10:20]),
        ({"Range": "bytes=-5"}, 206, content[-5:]),
        ({"Range": "bytes=7-", "If-Range": f'"{sha256}"'}, 206, content[7:]),
        ({"Range": "bytes=7-", "If-Range": '"another"'}, 200, content),
        ({"Range": "bytes=300000-"}, 416, b""),
        ({"If-None-Match": f'"{sha256}"'}, 304, b""),
    ]:
        answer = stack.request("GET", path, headers=headers)
        assert (answer.status_code, answer.content) == (status, body), headers


def test_nginx_keeps_its_own_routes_and_names_the_real_client(stack):
    assert stack.request("GET", "/internal/dispatcher").status_code == 404
    large = stack.request("POST", "/api/v1/batches/", headers={"Content-Length": str(2**30)})
    assert (large.status_code, large.json()["code"]) == (413, "too_large")
    made = stack.request(
        "POST", "/api/v1/join-tokens/", json={}, headers={"X-Forwarded-For": "192.0.2.1"}
    )
    assert made.ok
    assert stack.database.query("SELECT address FROM audit_entry ORDER BY id DESC LIMIT 1") == [
        ("127.0.0.1",)
    ]
    plain = directly(stack, "redirect", "GET", "/queue/?a=b", allow_redirects=False)
    assert (plain.status_code, plain.headers["Location"]) == (308, f"{stack.url}/queue/?a=b")


def test_guesses_at_a_password_are_counted_together_whatever_address_they_claim(stack):
    asked = {"username": "nobody", "password": "a guess"}
    for name in stack.layout.named("web") * 5:
        assert directly(stack, name, "POST", "/api/v1/login/", json=asked).status_code == 403
    claimed = {"X-Forwarded-For": "192.0.2.1"}
    assert stack.request("POST", "/api/v1/login/", json=asked, headers=claimed).status_code == 429


def test_a_frozen_dispatcher_is_replaced_in_the_middle_of_a_transaction(stack):
    jobs = Waiters(stack, "queue")
    jobs.started()
    first = stack.active_dispatcher()
    with closing(psycopg2.connect(stack.database.url)) as user, user.cursor() as cursor:
        cursor.execute(f"SELECT FROM jobs_batch WHERE id = {jobs.batch} FOR UPDATE")
        jobs.go()
        blocked = f"SELECT 1 FROM pg_stat_activity WHERE application_name = '{first.name}'"
        stack.wait_until(lambda: stack.database.query(f"{blocked} AND wait_event_type = 'Lock'"))
        first.send(signal.SIGSTOP)
    stood_by = first.output().count("Standing by")
    try:
        second = stack.active_dispatcher(other_than=first)
        ends_with_its_first_attempt(jobs)
        stack.database.query(f"DELETE FROM witness WHERE writer = '{first.name}'")
    finally:
        first.send(signal.SIGCONT)
    hears(stack, first, "Standing by", stood_by + 1)
    runs_a_job(stack)
    assert stack.database.query("SELECT DISTINCT writer FROM witness") == [(second.name,)]


def test_a_dispatcher_cut_off_from_the_database_lets_its_agents_go(stack):
    jobs = Waiters(stack, "queue")
    jobs.started()
    first = stack.active_dispatcher()
    stood_by = first.output().count("Standing by")
    with stack.wires[first.name].stalled():
        stack.active_dispatcher(other_than=first)
        ends_with_its_first_attempt(jobs)
    hears(stack, first, "Standing by", stood_by + 1)


def test_jobs_outlive_a_killed_dispatcher_and_a_killed_web_process(stack):
    jobs = Waiters(stack, "queue")
    jobs.started()
    stack.active_dispatcher().kill()
    stack.members["web-1"].kill()
    ends_with_its_first_attempt(jobs)
    runs_a_job(stack)


def test_with_no_web_process_a_new_client_is_told_to_wait_and_not_to_distrust(stack):
    for name in stack.layout.named("web"):
        stack.members[name].kill()
    refused = stack.roost("status", env={"XDG_CACHE_HOME": str(stack.folder())}, status=2)
    assert "502 Bad Gateway" in refused.stderr
    assert "certificate" not in refused.stderr


def test_jobs_need_neither_redis_nor_celery_and_the_rest_recovers(stack):
    listener = listen(stack, "changes")

    def all_works():
        stack.wait_until(lambda: f"batch [{runs_a_job(stack).batch}]" in listener.output())
        is_told(runs_a_job(stack))

    def is_told(jobs):
        told = f"SELECT 1 FROM notices_notice WHERE batch_id = {jobs.batch}"
        stack.wait_until(lambda: stack.database.query(told), "a notice")

    stack.members["redis"].kill()
    jobs = runs_a_job(stack)
    assert stack.request("GET", "/healthz").ok
    hears(stack, listener, "until Redis is back")
    stack.members["redis"].start()
    is_told(jobs)
    all_works()
    listener.stop()

    stack.members["worker"].kill()
    jobs = runs_a_job(stack)
    stack.members["worker"].start()
    is_told(jobs)


def test_everything_recovers_from_a_crash_of_postgresql(stack):
    jobs = Waiters(stack, "queue")
    jobs.started()
    stack.members["postgres"].kill()
    jobs.go()
    assert stack.request("GET", "/healthz").status_code == 503
    stack.start_portal()
    ends_with_its_first_attempt(jobs)
    told = f"SELECT 1 FROM notices_notice WHERE batch_id = {jobs.batch}"
    stack.wait_until(lambda: stack.database.query(told), "a notice")


def test_a_live_page_follows_a_batch(stack):
    with requests.Session() as browser:
        browser.trust_env, browser.verify = False, str(stack.authority())
        browser.get(stack.sign_in_link(), timeout=60)
        cookie = {"Cookie": f"roost_session={browser.cookies['roost_session']}"}
    context = ssl.create_default_context(cafile=stack.authority())
    url = stack.url.replace("http", "ws") + "/live/queue/"
    options = {"ssl": context, "origin": stack.url, "additional_headers": cookie, "proxy": None}

    async def message(page):
        async with asyncio.timeout(60):
            return await page.recv()

    # The library's threaded client reads and writes a TLS socket at once, and now and then hangs.
    async def follow():
        async with connect(url, **options) as page:
            await message(page)
            jobs = await asyncio.to_thread(runs_a_job, stack)
            for _ in range(10):
                if f'data-batch=\\"{jobs.batch}\\"' in await message(page):
                    return True
        return False

    assert asyncio.run(follow())


def test_with_no_dispatcher_a_submit_is_kept_and_announced_by_notify(stack):
    for name in stack.layout.named("dispatcher"):
        assert stack.members[name].stop() == 0
    with Client(stack.url, stack.token) as client:
        stack.wait_until(lambda: "No dispatcher" in client.pool.overview().attention[0].message)
    poll = "/agent/v1/poll"
    assert stack.request("POST", poll, data="{}").json()["code"] == "unavailable"
    listener = listen(stack, "orders")
    hears(stack, listener, "listening")
    jobs = Waiters(stack, "queue")
    hears(stack, listener, f"batch_order [{jobs.batch}]")
    listener.stop()  # it held the office, which each web process remembers for a moment
    for path in (f"batches/{jobs.batch}/why/", f"jobs/{jobs.batch}.0/why/"):
        stack.wait_until(lambda path=path: stack.get(path)["code"] == "no_dispatcher", path)
    stack.wait_until(lambda: "no active dispatcher" in stack.roost("q").stdout, "roost q")
    stack.start_portal()
    ends_with_its_first_attempt(jobs)


def test_a_worker_asks_the_dispatcher_for_the_overviews_samples(stack):
    stack.wait_until(lambda: stack.database.query("SELECT 1 FROM overview_sample WHERE cores = 2"))


def test_roost_up_keeps_off_the_database_of_a_production_portal(stack):
    variables = {"ROOST_REDIS_URL": "", "ROOST_DATA": str(stack.folder())}
    refused = stack.roost("up", "--port", 0, "--no-agent", env=variables, status=2)
    assert "A production portal runs on this database" in refused.stderr


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"ROOST_REDIS_URL": ""}, "needs ROOST_REDIS_URL"),
        ({"ROOST_REDIS_URL": "localhost:6379"}, "must be like redis://HOST/0"),
        ({"ROOST_DATA": "elsewhere"}, "no secret key"),
    ],
)
def test_a_process_with_wrong_settings_names_the_cause(stack, variables, words):
    assert words in stack.roost("serve", "web", "--port", 0, env=variables, status=2).stderr
