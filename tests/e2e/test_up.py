"""`roost up` and `roost manage`, as real processes."""

import http.client
import json
import re
import shutil
import signal
import socket
import stat
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import requests

from tests.e2e import inspector
from tests.e2e.processes import is_gone

LINK = re.compile(r"http://\S+/sign-in/\S+")


def stored_login(pool):
    return json.loads((pool.root / "config/roost/login.json").read_text())


def refusal(pool, *arguments, **variables):
    done = pool.roost(*arguments, status=2, env=variables)
    assert done.stdout == ""
    return done.stderr


def local_agent(pool):
    pool.wait_until(pool.connected, "the local agent")
    (agent,) = pool.portal.children()
    return agent


@pytest.mark.postgres
def test_the_first_start_makes_an_admin_and_logs_the_cli_in(bare_pool):
    portal = bare_pool.start_portal()
    login = stored_login(bare_pool)
    assert login["url"] == bare_pool.url
    assert bare_pool.get("me/", token=login["token"])["is_admin"]
    assert login["token"] not in portal.output()

    link = LINK.search(portal.output())[0]
    with requests.Session() as browser:
        browser.get(link, allow_redirects=False)
        assert browser.get(f"{bare_pool.url}/api/v1/me/").json()["username"] == "admin"
    assert "roost_session" not in requests.get(link, allow_redirects=False).cookies


def test_the_data_and_the_login_are_private_to_the_account(bare_pool):
    bare_pool.start_portal()
    files = [bare_pool.data, *bare_pool.data.rglob("*"), bare_pool.root / "config/roost/login.json"]
    assert bare_pool.data / "secret_key" in files
    assert [path for path in files if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_restart_keeps_accounts_and_takes_the_login_to_the_new_port(bare_pool):
    bare_pool.start_portal()
    token, key = stored_login(bare_pool)["token"], (bare_pool.data / "secret_key").read_text()
    changed = bare_pool.request(
        "PUT", "/api/v1/me/password/", token=token, json={"new": "a long new phrase"}
    )
    assert changed.status_code == 204
    assert bare_pool.portal.stop() == 0

    with socket.create_server(("127.0.0.1", urlsplit(bare_pool.url).port)):
        bare_pool.url = ""
        portal = bare_pool.start_portal()
    assert stored_login(bare_pool) == {"url": bare_pool.url, "token": token}
    assert [user["username"] for user in bare_pool.get("users/", token=token)["results"]] == [
        "admin"
    ]
    assert (bare_pool.data / "secret_key").read_text() == key
    assert not LINK.search(portal.output())


def test_a_taken_port_is_named(bare_pool):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal(bare_pool, "up", "--port", port)
    assert f"Port {port} on 127.0.0.1 is already in use" in message


@pytest.mark.embedded
def test_a_second_portal_on_one_data_folder_is_refused(shared_pool):
    message = refusal(shared_pool, "up", "--port", 0)
    assert f"already running on the data folder {shared_pool.data}, at {shared_pool.url}" in message
    assert shared_pool.request("GET", "/healthz").status_code == 200


@pytest.mark.parametrize("inner", ["", "inner"])
def test_a_data_folder_that_cannot_be_made_is_named(bare_pool, inner):
    (bare_pool.root / "file").write_text("kept")
    data = bare_pool.root / "file" / inner
    message = refusal(bare_pool, "up", "--port", 0, "--data", data)
    assert f"Cannot use {data} as the data folder" in message
    assert (bare_pool.root / "file").read_text() == "kept"


def test_a_blob_folder_that_cannot_be_made_is_named(bare_pool):
    blobs = bare_pool.folder({"file": ""}) / "file/blobs"
    message = refusal(bare_pool, "up", "--port", 0, ROOST_BLOBS=str(blobs))
    assert f"Cannot keep files in {blobs}" in message


def test_a_damaged_database_is_named_and_left_alone(bare_pool):
    database = bare_pool.folder({"roost.sqlite3": "not a database " * 100}) / "roost.sqlite3"
    message = refusal(
        bare_pool, "up", "--port", 0, "--data", database.parent, ROOST_DATABASE_URL=""
    )
    assert f"Cannot open the database {database}" in message
    assert database.read_text() == "not a database " * 100


def test_a_database_server_that_is_down_is_named_without_its_password(bare_pool):
    url = f"postgresql://roost:hunter2@/roost?host={bare_pool.root}"
    message = refusal(bare_pool, "up", "--port", 0, ROOST_DATABASE_URL=url)
    assert "ROOST_DATABASE_URL" in message
    assert "hunter2" not in message


@pytest.mark.embedded
def test_data_from_a_newer_version_is_refused(unstarted_pool):
    unstarted_pool.database.query(
        "INSERT INTO django_migrations (app, name, applied) VALUES ('jobs', '9999_x', '2030-01-01')"
    )
    assert "newer Roost" in refusal(unstarted_pool, "up", "--port", 0)


@pytest.mark.parametrize("command", [("up", "--port", 0), ("manage", "join_token")])
def test_a_bad_setting_is_named(bare_pool, command):
    assert "ROOST_LEASE_SECONDS must be" in refusal(bare_pool, *command, ROOST_LEASE_SECONDS="40m")


def test_manage_makes_no_portal_in_a_mistyped_folder(bare_pool):
    message = refusal(bare_pool, "manage", "add_user", "alice", ROOST_DATABASE_URL="")
    assert f"There is no portal in {bare_pool.data}" in message
    assert not bare_pool.data.exists()


def test_manage_finds_the_default_data_folder(bare_pool):
    default = {"ROOST_DATA": "", "ROOST_DATABASE_URL": ""}
    portal = bare_pool.spawn(
        "portal", [bare_pool.bin / "roost", "up", "--port", 0, "--no-agent"], **default
    )
    first = bare_pool.wait_until(lambda: LINK.search(portal.output()))[0]
    second = bare_pool.roost("manage", "sign_in_link", "admin", env=default).stdout.split()[-1]
    assert urlsplit(second).netloc == urlsplit(first).netloc
    assert (bare_pool.root / "share/roost/roost.sqlite3").exists()


@pytest.mark.postgres
def test_manage_works_beside_a_running_portal(shared_pool):
    token = shared_pool.add_user("carol")
    assert shared_pool.get("me/", token=token)["username"] == "carol"
    assert shared_pool.manage("sign_in_link", "carol").startswith(f"{shared_pool.url}/sign-in/")


@pytest.mark.postgres
def test_the_command_and_the_harness_both_see_a_broken_invariant(shared_pool):
    folder = shared_pool.folder({"job.sub": "executable = a\nhold = true\nqueue", "a": "#!/bin/sh"})
    batch = shared_pool.json("submit", "job.sub", cwd=folder)["batch"]
    shared_pool.database.query(f"UPDATE jobs_batch SET held = 2, total = 2 WHERE id = {batch}")
    told = shared_pool.roost("manage", "check_invariants", status=1).stderr
    (seen,) = inspector.violations(shared_pool.environment)
    shared_pool.database.query(f"UPDATE jobs_batch SET held = 1, total = 1 WHERE id = {batch}")
    assert seen == f"Batch {batch} counts 2 jobs as held, and has 1."
    assert seen in told


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_ends_the_local_agent_too_and_exits_cleanly(unstarted_pool, number):
    portal = unstarted_pool.start_portal(local_agent=True)
    agent = local_agent(unstarted_pool)
    assert portal.stop(number) == 0
    assert is_gone(agent)
    assert not re.search("WARNING|ERROR", portal.output())


def test_a_stop_does_not_wait_for_a_request_that_never_ends(pool):
    pool.add_agent("polling")
    with closing(http.client.HTTPConnection(urlsplit(pool.url).netloc)) as stalled:
        headers = {"Content-Length": "100", "Content-Type": "application/json"}
        stalled.request("POST", "/api/v1/login/", b"{", headers)
        pool.request("GET", "/healthz")
        assert pool.portal.stop() == 0
    assert "timeout graceful shutdown exceeded" not in pool.portal.output()


@pytest.mark.postgres
def test_the_local_agent_is_recorded_restarted_and_gone_with_a_killed_portal(unstarted_pool):
    pool = unstarted_pool
    pool.start_portal(local_agent=True, ROOST_SECRET_KEY="the portal's own")
    first = local_agent(pool)
    assert "ROOST_SECRET_KEY" not in first.environ()
    assert not any("join_" in word for word in first.cmdline())

    first.kill()
    pool.wait_until(lambda: set(pool.portal.children()) - {first}, "a new local agent")
    (second,) = set(pool.portal.children()) - {first}
    pool.portal.kill()
    pool.wait_until(lambda: is_gone(second), "the local agent's end")
    assert pool.database.query("SELECT count(*) FROM pool_machine WHERE is_portals_own") == [(1,)]


def test_the_local_agent_reads_its_configuration_and_leaves_the_hosts_name_free(unstarted_pool):
    pool = unstarted_pool
    (pool.data / "agent.conf").write_text("Room = 12\nSTARTD_ATTRS = Room\n")
    pool.start_portal(local_agent=True)
    local_agent(pool)
    pool.add_agent(socket.gethostname())
    rooms = {machine["name"]: machine["ad"].get("Room") for machine in pool.json("status")}
    assert rooms == {f"{socket.gethostname()}-portal": 12, socket.gethostname(): None}


def test_a_revoked_local_agent_stays_out(unstarted_pool):
    pool = unstarted_pool
    pool.start_portal(local_agent=True)
    local_agent(pool)
    pool.portal.stop()
    pool.manage("revoke_machine", f"{socket.gethostname()}-portal")
    portal = pool.start_portal(local_agent=True)
    pool.wait_until(lambda: "The local agent was revoked" in portal.output())
    assert portal.children() == []


def test_the_local_agent_enrols_again_after_losing_its_state_or_its_record(unstarted_pool):
    pool = unstarted_pool
    own = "SELECT id FROM pool_machine WHERE is_portals_own AND connected AND standing = 'active'"

    def enrolled_as(earlier):
        pool.start_portal(local_agent=True)
        pool.wait_until(lambda: set(pool.database.query(own)) - {earlier}, "a new machine")
        (machine,) = pool.database.query(own)
        pool.portal.stop()
        return machine

    first = enrolled_as(None)
    shutil.rmtree(pool.data / "agent")
    second = enrolled_as(first)
    pool.database.query("DELETE FROM pool_machine")
    assert enrolled_as(second) not in (first, second)
