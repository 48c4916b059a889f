from datetime import timedelta

import pytest
from django.db import DataError
from django.utils import timezone
from standardwebhooks import Webhook as Verifier

from portal.jobs import actions
from portal.jobs.models import Batch
from portal.notices import delivering, webhooks, writing
from portal.notices.models import Delivery, Notice, Webhook
from portal.refusals import Refusal
from roost.protocol import Outcome
from tests.portal.clients import api_client


@pytest.fixture(autouse=True)
def _mail_server(settings, alice):
    settings.ROOST_SENDS_MAIL = True
    alice.email = "alice@example.org"
    alice.save()


def told():
    writing.write_due()
    delivering.send_mail_due()
    return list(Notice.objects.order_by("pk").values_list("message", flat=True))


def test_a_batch_gets_one_notice_and_a_rerun_another(sim):
    machine = sim.machine()
    batch = sim.submit("queue 3")
    for code in (0, 1, 0):
        assert told() == []
        machine.end(exit_code=code)
    assert told() == told() == [f"run.sh (batch {batch.pk}) has ended: 2 completed, 1 failed."]
    sim.do(actions.rerun, sim.user, batch, failed_only=True)
    machine.end(outcome=Outcome.START_FAILED)
    assert told()[1:] == [f"run.sh (batch {batch.pk}) needs you: 1 held, 2 completed."]


@pytest.mark.parametrize("action", [actions.hold, actions.remove])
def test_nobody_is_told_of_their_own_hold_or_removal(sim, action):
    sim.machine()
    sim.submit("hold = $(h)\nqueue h in true true")
    sim.do(action, sim.user, sim.submit("queue 3"))
    assert told() == []


def test_batches_of_one_name_share_one_notice_and_one_mail(sim, mailoutbox, monkeypatch):
    machine = sim.machine()
    for _ in range(5):
        sim.submit("batch_name = ping\nnotification = Always\nqueue")
        machine.end()
        assert told() == []
    monkeypatch.setattr(writing, "QUIET", timedelta(0))
    assert told() == ["ping (5 batches) has ended: 5 completed."]
    assert [mail.to for mail in mailoutbox] == [["alice@example.org"]]


@pytest.mark.parametrize(
    ("wish", "code", "mails"),
    [("never", 1, 0), ("Complete", 0, 1), ("ERROR", 0, 0), ("Error", 1, 1), ("Start", 0, 1)],
)
def test_notification_chooses_what_is_mailed(sim, mailoutbox, wish, code, mails):
    machine = sim.machine()
    sim.submit(f"notification = {wish}\nqueue 2")
    for _ in range(2):
        told()
        machine.end(exit_code=code)
    told()
    assert len(mailoutbox) == mails


def test_bad_addresses_are_named_and_a_name_adds_no_header(sim, mailoutbox, settings, monkeypatch):
    settings.ROOST_EMAIL_DOMAINS = ["example.org"]
    monkeypatch.setattr(writing, "QUIET", timedelta(0))
    machine = sim.machine()
    lines = "notification = Always\nnotify_user = a@example.org, b, c@example.com\nqueue"
    batch = sim.submit(lines, name="x\r\nBcc: d@example.org")
    assert [(each["code"], each["line"]) for each in batch.findings] == [("no_mail", 3)] * 2
    machine.end()
    told()
    assert [mail.recipients() for mail in mailoutbox] == [["a@example.org"]]
    assert "Bcc" not in mailoutbox[0].message()


def test_an_address_too_long_for_its_column_gets_no_mail(sim, mailoutbox):
    machine, long = sim.machine(), f"{'a' * 250}@example.org"
    batch = sim.submit(f"notification = Always\nnotify_user = a@example.org {long}\nqueue")
    assert "(254 characters), and gets no mail" in batch.findings[0]["message"]
    Batch.objects.update(notify_user=f"a@example.org {long}")  # as an earlier version stored it
    machine.end()
    assert len(told()) == 1
    assert [mail.to for mail in mailoutbox] == [["a@example.org"]]


def test_a_notice_that_cannot_be_written_delays_no_other(sim, monkeypatch):
    machine, message, tried = sim.machine(), writing._message, []
    for _ in range(2):
        sim.submit("queue")
        machine.end()

    def failing_first(batch, *rest):
        tried.append(batch.pk)
        if len(tried) == 1:
            raise DataError
        return message(batch, *rest)

    monkeypatch.setattr(writing, "_message", failing_first)
    with pytest.raises(DataError):
        writing.write_due()
    assert [notice.batch_id for notice in Notice.objects.all()] == tried[1:] != []
    assert len(told()) == 2


def test_a_portal_without_a_mail_server_says_so_at_submit(sim, settings):
    settings.ROOST_SENDS_MAIL = False
    sim.machine()
    assert "no mail server" in sim.submit("notification = Error\nqueue").findings[0]["message"]


def finish_a_batch(sim):
    machine = sim.machine()
    sim.submit()
    machine.end()
    writing.write_due()


def test_a_webhook_is_signed_follows_no_redirect_and_is_tried_again(sim, receiver):
    webhooks.allow(receiver.url)
    hook = webhooks.add(sim.user, f"{receiver.url}/hook")
    receiver.statuses = [307]
    finish_a_batch(sim)
    delivering.post_due()
    delivering.post_due()
    assert (receiver.posts.qsize(), Webhook.objects.get().last_answer) == (
        1,
        "It answered with status 307.",
    )
    Delivery.objects.update(due=timezone.now())
    delivering.post_due()
    (_, first, _), (path, headers, body) = receiver.posts.queue
    assert Verifier(hook.secret).verify(body, headers)["counts"]["completed"] == 1
    assert (path, headers["webhook-id"], Delivery.objects.count()) == (
        "/hook",
        first["webhook-id"],
        0,
    )


def test_nothing_is_posted_once_a_host_is_no_longer_allowed(sim, receiver):
    host = webhooks.allow(receiver.url)
    webhooks.add(sim.user, receiver.url)
    webhooks.disallow(host.pk)
    finish_a_batch(sim)
    delivering.post_due()
    assert receiver.posts.empty()
    assert "allow" in Delivery.objects.get().error


@pytest.mark.parametrize(
    "url",
    [
        *("http://hooks.example.org/", "https://hooks.example.org:8443/", "hooks.example.org"),
        *("https://hooks.example.org.example.com/", "https://hooks.example.org@example.com/"),
        *("https://example.com\\@hooks.example.org/", "https://hooks.example.org/\n", "https://["),
    ],
)
def test_a_webhook_needs_exactly_the_allowed_scheme_host_and_port(alice, url):
    webhooks.allow("Hooks.Example.org")
    assert webhooks.add(alice, "https://HOOKS.example.org:443/a")
    with pytest.raises(Refusal):
        webhooks.add(alice, url + "x")


def test_notices_and_webhooks_are_their_owners_alone(sim, bob):
    webhooks.allow("hooks.example.org")
    hook = webhooks.add(sim.user, "https://hooks.example.org/private")
    finish_a_batch(sim)
    own, other = api_client(sim.user), api_client(bob)
    assert [len(each.get("/api/v1/notices/").json()["results"]) for each in (own, other)] == [1, 0]
    assert other.get("/api/v1/webhooks/").json()["webhooks"] == []
    assert own.get("/api/v1/webhooks/").json()["webhooks"][0]["secret"] is None
    assert other.delete(f"/api/v1/webhooks/{hook.pk}/").status_code == 404
    assert other.post("/api/v1/webhook-hosts/", {"url": "example.com"}).status_code == 403
