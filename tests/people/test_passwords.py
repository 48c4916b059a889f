from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from portal.accounts import actions, passwords, resets, throttle
from portal.accounts.models import SignInLink, Strike, User
from tests.people.looking import PASSWORD, TWICE, is_signed_in, link_in, secret_of
from tests.portal.clients import api_client


@pytest.fixture
def carol(db):
    return actions.add_user("carol", email="Carol@example.org", password="the old password")


def log_in(name, password, address="192.0.2.1"):
    given = {"username": name, "password": password}
    return api_client().post("/api/v1/login/", given, REMOTE_ADDR=address)


def forget(who, address="192.0.2.1"):
    return api_client().post("/api/v1/login/forgotten/", {"who": who}, REMOTE_ADDR=address)


@pytest.mark.parametrize("who", ["CAROL", " carol@example.org "])
def test_a_mailed_link_sets_a_password_once(client, carol, mail_server, mailoutbox, who):
    other = Client()
    other.force_login(carol)
    assert "/reset/" in client.get("/sign-in/").text
    client.post("/reset/", {"who": who}, headers={"host": "elsewhere.example"})
    resets.mail_due()
    link = link_in(mailoutbox[0].body)
    assert link.startswith("https://roost.example.org/reset/")
    assert "elsewhere" not in mailoutbox[0].body
    assert client.get(link).status_code == 200
    assert "too short" in client.post(link, {"new": "x", "again": "x"}).text
    client.post(link, TWICE)
    assert (is_signed_in(client), is_signed_in(other)) == (True, False)
    assert log_in("carol", PASSWORD).status_code == 201
    assert client.get(link).status_code == 403


def test_asking_is_the_same_whoever_is_named(carol, alice, mail_server, mailoutbox):
    actions.update_user(actions.add_user("gone", email="g@example.org"), is_active=False)
    User.objects.create(username="ada", email="a@example.org", from_directory=True)
    answers = set()
    for who in ("carol", "nobody", "alice", "gone", "ada"):
        with CaptureQueriesContext(connection) as queries:
            answer = forget(who)
        assert not any("accounts_user" in query["sql"] for query in queries)
        answers.add((answer.status_code, answer.content, len(queries)))
    assert [answer[:2] for answer in answers] == [(202, b"")]
    resets.mail_due()
    assert [mail.to for mail in mailoutbox] == [["Carol@example.org"]]


def test_requests_for_resets_are_limited(carol, mail_server, mailoutbox):
    assert [forget("carol").status_code for _ in range(11)] == [202] * 10 + [429]
    assert forget("carol", "192.0.2.2").status_code == 202
    resets.mail_due()
    assert len(mailoutbox) == 3


def test_without_mail_an_admin_passes_a_link_on(client, as_admin, carol):
    assert "sends no mail" in client.get("/reset/").text
    assert forget("carol").json()["code"] == "no_mail"
    link = link_in(as_admin.post("/users/", {"user": "carol", "change": "reset"}).text)
    given = {"secret": secret_of(link), "password": PASSWORD}
    assert api_client().post("/api/v1/login/reset/", given).status_code == 204
    assert log_in("carol", PASSWORD).status_code == 201


def test_each_link_does_only_its_own_job(client, carol):
    assert client.get(f"/sign-in/{secret_of(resets.create_link(carol))}/").status_code == 403
    assert client.get(f"/reset/{secret_of(actions.create_sign_in_link(carol))}/").status_code == 403


def test_a_reset_link_ends_at_its_expiry_and_with_a_new_mail_address(client, carol):
    expired = resets.create_link(carol)
    SignInLink.objects.update(expires=timezone.now())
    assert client.get(expired).status_code == 403
    misdirected = resets.create_link(carol)
    actions.update_user(carol, email="new@example.org")
    assert client.get(misdirected).status_code == 403


@pytest.mark.parametrize("name", ["carol", "nobody"])
def test_guessing_is_stopped_on_the_page_and_in_the_api_alike(client, carol, name):
    assert {log_in(name, "guess").status_code for _ in range(10)} == {403}
    stopped = log_in(name.upper(), "the old password")
    assert (stopped.status_code, stopped.json()["code"]) == (429, "too_many_tries")
    given = {"username": name, "password": "the old password"}
    assert "Wait 15 minutes" in client.post("/sign-in/", given, REMOTE_ADDR="192.0.2.1").text
    assert log_in("carol", "the old password", "192.0.2.2").status_code == 201
    Strike.objects.update(at=F("at") - timedelta(minutes=15))
    assert log_in("carol", "the old password").status_code == 201


def test_many_names_from_one_address_and_one_name_from_many_are_stopped(carol, monkeypatch):
    monkeypatch.setattr(passwords, "TRIES_FROM_AN_ADDRESS", 3)
    monkeypatch.setattr(passwords, "TRIES_OF_A_NAME", 3)
    assert {log_in("carol", "the old password").status_code for _ in range(5)} == {201}
    assert [log_in(f"user{n}", "x").status_code for n in range(4)] == [403, 403, 403, 429]
    assert [log_in("carol", "x", f"192.0.2.1{n}").status_code for n in range(4)][2:] == [403, 429]


def test_guessing_the_current_password_is_stopped(carol):
    client, given = api_client(carol), {"current": "guess", "new": PASSWORD}
    answers = [client.put("/api/v1/me/password/", given).status_code for _ in range(11)]
    assert answers == [403] * 10 + [429]


def test_an_ipv6_network_counts_as_one_address():
    assert throttle.network_of("2001:db8::1") == throttle.network_of("2001:db8::2:3")
    assert throttle.network_of("2001:db8::1") != throttle.network_of("2001:db8:1::1")
    assert throttle.network_of("::ffff:192.0.2.1") == "192.0.2.1"
