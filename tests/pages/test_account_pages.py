import re
import shlex

import pytest

from portal.accounts import actions
from portal.accounts.authentication import user_for_token
from portal.accounts.models import User
from portal.pool import actions as pool_actions
from portal.refusals import Refusal

PASSWORD = "correct horse battery"


def to_copy(response):
    return re.search(r'class="copyable"><code>(.*?)</code>', response.text)[1]


def is_signed_in(client):
    return client.get("/account/").status_code == 200


def test_a_link_signs_in_once(client, alice):
    link = actions.create_sign_in_link(alice)
    assert client.get(link).url == "/queue/"
    assert is_signed_in(client)
    client.post("/sign-out/")
    assert "has been used or has expired" in client.get(link).text
    assert not is_signed_in(client)


def test_a_newcomer_sets_a_password_and_signs_in_with_it(client, alice):
    client.force_login(alice)
    assert "too short" in client.post("/account/", {"new": "x", "again": "x"}).text
    assert "differ" in client.post("/account/", {"new": PASSWORD, "again": "other"}).text
    client.post("/account/", {"new": PASSWORD, "again": PASSWORD})
    assert is_signed_in(client)
    again = {"current": "guess", "new": PASSWORD * 2, "again": PASSWORD * 2}
    assert "current password is wrong" in client.post("/account/", again).text
    client.post("/sign-out/")
    assert "is wrong" in client.post("/sign-in/", {"username": "alice", "password": "no"}).text
    given = {"username": "Alice", "password": PASSWORD, "next": "/machines/"}
    assert client.post("/sign-in/", given).url == "/machines/"


def test_a_token_is_shown_once_and_only_its_user_revokes_it(client, alice, bob):
    client.force_login(alice)
    secret = to_copy(client.post("/account/", {"name": "laptop", "days": 30}))
    assert user_for_token(secret) == alice
    assert secret not in client.get("/account/").text
    revoke = f"/account/tokens/{alice.tokens.get().pk}/revoke/"
    client.force_login(bob)
    assert client.post(revoke).status_code == 404
    client.force_login(alice)
    client.post(revoke)
    assert user_for_token(secret) is None


def test_an_admin_adds_promotes_and_closes_a_user(client, admin):
    client.force_login(admin)
    link = to_copy(client.post("/users/", {"username": "carol"}))
    assert "already a user" in client.post("/users/", {"username": "Carol"}).text
    assert "only admin" in client.post("/users/", {"user": "admin", "change": "demote"}).text
    client.post("/users/", {"user": "carol", "change": "promote"})
    client.post("/users/carol/close/", {"successor": ""})
    carol = User.objects.get(username="carol")
    assert (carol.is_admin, carol.is_active) == (True, False)
    client.post("/users/", {"user": "carol", "change": "reopen"})
    assert client.get(link).status_code == 403
    client.get(to_copy(client.post("/users/", {"user": "carol", "change": "link"})))
    assert "<strong>carol</strong>" in client.get("/account/").text


@pytest.mark.parametrize(("redis", "advice"), [("", "--host"), ("redis://r", "ROOST_PUBLIC_URL")])
def test_the_way_off_loopback_suits_the_kind_of_portal(client, admin, settings, redis, advice):
    settings.ROOST_REDIS_URL, settings.ALLOWED_HOSTS = redis, ["localhost"]
    client.force_login(admin)
    assert f"<code>{advice}" in client.get("/machines/add/", headers={"Host": "localhost"}).text


def test_the_join_command_enrols_machines_until_it_is_revoked(client, admin, alice):
    client.force_login(admin)
    form = {"max_uses": 5, "days": 1, "owner": alice.pk}
    words = shlex.split(to_copy(client.post("/machines/add/", form)))
    assert words[:5] == ["roost-agent", "run", "--portal", "http://testserver", "--token"]
    machine = pool_actions.enrol(words[5], "desk", "a" * 32)
    assert machine.owner == alice
    assert "Not connected yet" in client.get(f"/machines/{machine.pk}/").text

    client.post(f"/machines/join-tokens/{alice.join_tokens.get().pk}/revoke/")
    with pytest.raises(Refusal, match="revoked"):
        pool_actions.enrol(words[5], "other", "b" * 32)
    client.post(f"/machines/{machine.pk}/revoke/")
    assert pool_actions.machine_for_credential("a" * 32) is None


@pytest.mark.parametrize(
    "address",
    ["/users/", "/machines/add/", "/machines/1/revoke/", "/machines/join-tokens/1/revoke/"],
)
def test_admins_pages_are_closed_to_others(client, alice, address):
    client.force_login(alice)
    assert client.get(address).status_code == client.post(address).status_code == 403


def test_a_button_pressed_after_sign_out_reloads_the_page(client, db):
    assert client.post("/queue/act/", headers={"HX-Request": "true"})["HX-Refresh"] == "true"
