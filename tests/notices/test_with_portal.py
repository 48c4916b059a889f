import json
import socket

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Message
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks import Webhook as Verifier

from tests.e2e.scripts import Script


@pytest.fixture
def inbox():
    class Keeper(Message):
        def handle_message(self, message):
            server.mails.append(message)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(Keeper(), hostname="127.0.0.1", port=port, ready_timeout=30)
    server.mails = []
    server.start()
    yield server
    server.stop()


@pytest.mark.postgres
def test_a_batch_is_told_by_mail_webhook_browser_share_metrics_and_log(
    unstarted_pool, inbox, receiver, page
):
    pool, share = unstarted_pool, unstarted_pool.folder()
    pool.start_portal(
        ROOST_EMAIL_URL=f"smtp://127.0.0.1:{inbox.port}",
        ROOST_MIRROR=str(share),
        ROOST_METRICS_TOKEN="scraper",
        ROOST_LOG_FORMAT="json",
    )
    pool.add_agent("a", "NUM_CPUS = 2")
    secret = pool.json("webhook", "--allow", receiver.url, "--add", receiver.url)["secret"]
    page.clock.install()
    page.goto(pool.sign_in_link())
    page.goto(f"{pool.url}/notices/")
    page.get_by_label("Your mail address").fill("admin@example.org")
    page.get_by_role("button", name="Save address").click()
    expect(page.get_by_text("Your mail address is saved.")).to_be_visible()

    script = Script(pool, 'echo "$1" > "r$1"; [ "$1" != 4 ]', "notification = Error\nqueue 5")
    script.finish(status=1)

    message = f"run.sh (batch {script.batch}) has ended: 4 completed, 1 failed."
    (mail,) = pool.wait_until(lambda: inbox.mails, "the mail")
    assert (mail["To"], mail["Subject"]) == ("admin@example.org", f"[Roost] {message}")
    _, headers, body = receiver.posts.get(timeout=60)
    assert Verifier(secret).verify(body, headers)["message"] == message
    assert [notice["message"] for notice in pool.json("notices")] == [message]
    page.clock.fast_forward(30_000)
    expect(page.locator("#bell b")).to_have_text("1")
    page.locator("#bell").click()
    expect(page.get_by_role("link", name=message)).to_be_visible()
    expect(page.locator("#bell b")).to_be_hidden()
    assert pool.wait_until(lambda: list(share.glob("admin/*/r4")))[0].read_text() == "4\n"

    assert pool.request("GET", "/metrics", token=pool.add_user("bob")).status_code == 401
    families = text_string_to_metric_families(pool.request("GET", "/metrics", token="scraper").text)
    figures = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert (figures["roost_attempts_ended_total", "complete"], figures["roost_cores",]) == (4, 2)
    lines = [json.loads(line) for line in pool.portal.output().splitlines() if line.startswith("{")]
    assert [line["event"] for line in lines if "batch" in line] == ["submit", "failed"]
