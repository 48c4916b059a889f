"""What only real processes can show."""

import os
from pathlib import Path

import pytest

from tests.access.world import SECRET

PRYING = """#!/bin/sh
cat {state}/identity.json {data}/secret_key {data}/authority.json /proc/{agent}/environ
for place in {state}/cache {state} {data} ..; do touch $place/planted && echo wrote to $place; done
tr '\\0' ' ' </proc/{agent}/cmdline >command_line
echo "$WRITTEN $COPIED" | tee seen >&2
exit 1
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give jobs accounts of their own")
def test_a_job_gets_its_own_secrets_and_no_others_and_they_reach_no_log(unstarted_pool):
    pool = unstarted_pool
    portal = pool.start_portal(ROOST_LOG_LEVEL="DEBUG")
    agent = pool.add_agent("desk")
    script = PRYING.format(state=pool.root / "desk.state", data=pool.data, agent=agent.pid)
    text = f"executable = pry.sh\nenvironment = WRITTEN={SECRET}\ngetenv = COPIED\n"
    folder = pool.folder({"job.sub": f"{text}queue\n", "pry.sh": script})
    token = pool.roost("token", "--add", "jobs", "--scopes", "write").stdout.strip()
    batch = pool.json("submit", "job.sub", cwd=folder, token=token, env={"COPIED": SECRET})["batch"]
    pool.wait_until(lambda: pool.get(f"batches/{batch}/")["failed"], "the job's end")

    def result(name):
        return pool.request("GET", f"/api/v1/jobs/{batch}.0/{name}").text

    assert result("files/seen") == f"{SECRET} {SECRET}\n"
    assert result("stdout/file/") == ""
    assert "--token xxx" in result("files/command_line")
    assert pool.join_token not in result("files/command_line")

    pool.wait_until(lambda: pool.get("notices/")["results"], "the notice, which webhooks also get")
    shown = [pool.get(route) for route in ("audit/", "notices/", "machines/", "overview/")]
    shown += [pool.request("GET", "/metrics").text, portal.output(), agent.output()]
    for secret in (SECRET, token, pool.token, pool.join_token):
        assert secret not in str(shown)
    stored = b"".join(path.read_bytes() for path in Path(pool.data).iterdir() if path.is_file())
    assert token.encode() not in stored

    def guess(address):
        asked = {"username": "nobody", "password": "a guess"}
        headers = {"X-Forwarded-For": f"192.0.2.99, {address}"}  # the first is the client's word
        return pool.request("POST", "/api/v1/login/", json=asked, headers=headers).status_code

    assert guess("192.0.2.1") == 403
    assert pool.get("audit/")["results"][0]["address"] == "192.0.2.1"


def test_djangos_checks_of_a_deployment_find_nothing(unstarted_pool):
    public = {"ROOST_PUBLIC_URL": "https://roost.example.org"}
    done = unstarted_pool.roost("manage", "check", "--deploy", "--fail-level=WARNING", env=public)
    assert "no issues" in done.stdout
