"""The commands, a real portal's housekeeping, a real mail server and a real agent."""

import email
import email.policy
import socket

import pytest
import requests
from aiosmtpd.controller import Controller

from tests.people.looking import PASSWORD, link_in, secret_of


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def inbox():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    inbox = Inbox()
    server = Controller(inbox, "127.0.0.1", port, server_hostname="localhost", ready_timeout=60)
    server.start()
    inbox.url = f"smtp://127.0.0.1:{port}"
    yield inbox
    server.stop()


def test_a_user_is_invited_forgets_a_password_and_leaves(inbox, unstarted_pool):
    pool = unstarted_pool
    pool.start_portal(ROOST_EMAIL_URL=inbox.url)

    def as_stranger(route, **given):
        answer = requests.post(f"{pool.url}/api/v1/login/{route}", json=given, timeout=60)
        assert answer.ok, answer.text
        return answer

    def mailed_secret(count):
        pool.wait_until(lambda: len(inbox) == count, "the mail")
        link = link_in(inbox[-1].get_content())
        assert link.startswith(pool.url)
        return secret_of(link)

    assert pool.json("invite", "ada@example.org", "--name", "ada")["mailed"]
    as_stranger("invitation/", secret=mailed_secret(1), password="the first password")
    as_stranger("forgotten/", who="ada")
    pool.add_agent("desk")
    as_stranger("reset/", secret=mailed_secret(2), password=PASSWORD)
    token = as_stranger("", username="ada", password=PASSWORD).json()["token"]

    mailbox = pool.mailbox()
    script = f"#!/bin/sh\nwhile [ ! -e {mailbox}/go ]; do sleep 0.1; done\necho 42 >answer.txt\n"
    folder = pool.folder({"job.sub": "executable = run.sh\nqueue", "run.sh": script})
    batch = str(pool.json("submit", "job.sub", cwd=folder, token=token)["batch"])
    pool.wait_until(lambda: pool.get(f"batches/{batch}/")["running"], "the job's start")
    assert pool.json("user", "ada", "--close", "--to", "admin")["batches"] == 0
    (mailbox / "go").touch()
    pool.roost("wait", batch)
    pool.roost("fetch", batch, "--to", str(results := pool.folder()))
    assert (results / "answer.txt").read_text() == "42\n"

    assert pool.json("user", "ada", "--reopen", "--admin")["is_admin"]
    entries = {each["action"]: each for each in pool.json("audit", "--since", "2020-01-01")}
    assert entries["hand_over.finished"]["actor"] == "admin"
    enrolled = entries["machine.enrolled"]
    assert (enrolled["via"], enrolled["address"]) == ("agent", "127.0.0.1")
