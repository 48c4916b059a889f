"""Users, passwords, API tokens and sign-in links."""

from datetime import timedelta

import pytest
from django.contrib.auth import authenticate
from django.utils import timezone

from portal.accounts import actions
from portal.accounts.authentication import user_for_token
from portal.accounts.models import ApiToken, SignInLink, User
from portal.refusals import Refusal
from tests.portal.clients import api_client

PASSWORD = "correct horse battery"


def secret_of(link):
    return link.split("/")[2]


@pytest.mark.parametrize("name", ["", "two words", "-dash", "a/b", "..", "a\n", "аdmin", "x" * 65])
def test_a_name_that_could_mislead_is_refused(db, name):
    with pytest.raises(Refusal, match="cannot be a user's name"):
        actions.add_user(name)


def test_names_are_the_same_in_any_letter_case(db):
    user = actions.add_user("Ada.L@lab", password=PASSWORD)
    with pytest.raises(Refusal, match="already a user"):
        actions.add_user("ada.l@LAB")
    assert authenticate(username="ADA.L@lab", password=PASSWORD) == user


def test_a_weak_password_is_refused_and_makes_no_user(admin):
    answer = api_client(admin).post("/api/v1/users/", {"username": "carol", "password": "12345"})
    assert (answer.status_code, answer.json()["code"]) == (400, "weak_password")
    assert not User.objects.filter(username="carol").exists()


def test_a_password_buys_a_token(db):
    actions.add_user("carol", password=PASSWORD)
    answer = api_client().post("/api/v1/login/", {"username": "carol", "password": PASSWORD})
    assert user_for_token(answer.json()["token"]).username == "carol"


@pytest.mark.parametrize("name", ["carol", "nobody", "alice"])
def test_a_failed_login_does_not_say_whether_the_user_exists(alice, name):
    actions.add_user("carol", password=PASSWORD)
    answer = api_client().post("/api/v1/login/", {"username": name, "password": "!"})
    assert answer.status_code == 403
    assert answer.json()["detail"] == "The name or the password is wrong."


def test_changing_a_password_takes_the_current_one_and_ends_other_sessions(alice):
    here, elsewhere = api_client(), api_client()
    here.force_login(alice)
    elsewhere.force_login(alice)
    assert here.put("/api/v1/me/password/", {"new": PASSWORD}).status_code == 204
    assert here.get("/api/v1/me/").json()["has_password"]
    assert elsewhere.get("/api/v1/me/").status_code == 401

    change = {"new": "another long phrase"}
    assert here.put("/api/v1/me/password/", change).status_code == 403
    assert here.put("/api/v1/me/password/", {**change, "current": PASSWORD}).status_code == 204
    assert authenticate(username="alice", password=change["new"]) == alice


def test_a_token_is_shown_once_and_never_stored(alice):
    client = api_client(alice)
    secret = client.post("/api/v1/tokens/", {"name": "laptop"}).json()["token"]
    assert user_for_token(secret) == alice
    listed = client.get("/api/v1/tokens/")
    assert listed.json()["results"][-1]["name"] == "laptop"
    assert secret not in listed.text
    assert secret not in str(list(ApiToken.objects.values()))


def test_a_token_costs_one_read(alice, django_assert_num_queries):
    client = api_client(alice)
    with django_assert_num_queries(2):  # the second is of her groups
        assert client.get("/api/v1/me/").json()["username"] == "alice"


def test_only_its_user_sees_and_revokes_a_token(alice, admin):
    token, secret = actions.create_token(alice, "laptop")
    assert "laptop" not in api_client(admin).get("/api/v1/tokens/").text
    assert api_client(admin).delete(f"/api/v1/tokens/{token.pk}/").status_code == 404
    assert api_client(alice).delete(f"/api/v1/tokens/{token.pk}/").status_code == 204
    answer = api_client().get("/api/v1/me/", headers={"Authorization": f"Bearer {secret}"})
    assert answer.status_code == 401
    assert "unknown, expired or revoked" in answer.json()["detail"]


def test_a_token_ends_at_its_expiry(alice):
    token, secret = actions.create_token(alice, "brief", timezone.now() + timedelta(hours=1))
    assert user_for_token(secret) == alice
    ApiToken.objects.filter(pk=token.pk).update(expires=timezone.now())
    assert user_for_token(secret) is None
    with pytest.raises(Refusal, match="in the past"):
        actions.create_token(alice, "late", timezone.now())


def test_a_link_signs_in_once(alice):
    secret = secret_of(actions.create_sign_in_link(alice))
    assert actions.redeem_sign_in_link(secret) == alice
    with pytest.raises(Refusal, match="has been used"):
        actions.redeem_sign_in_link(secret)


def test_a_link_ends_at_its_expiry_and_with_a_new_password(alice):
    expired = secret_of(actions.create_sign_in_link(alice))
    SignInLink.objects.update(expires=timezone.now())
    with pytest.raises(Refusal):
        actions.redeem_sign_in_link(expired)
    earlier = secret_of(actions.create_sign_in_link(alice))
    actions.set_password(alice, PASSWORD)
    with pytest.raises(Refusal):
        actions.redeem_sign_in_link(earlier)


def test_closing_an_account_shuts_every_way_in(admin, alice):
    actions.set_password(alice, PASSWORD)
    link = secret_of(actions.create_sign_in_link(alice))
    by_token, by_session = api_client(alice), api_client()
    by_session.force_login(alice)

    answer = api_client(admin).patch("/api/v1/users/ALICE/", {"is_active": False})
    assert answer.json()["is_active"] is False
    assert by_token.get("/api/v1/me/").status_code == 401
    assert by_session.get("/api/v1/me/").status_code == 401
    assert authenticate(username="alice", password=PASSWORD) is None
    with pytest.raises(Refusal):
        actions.redeem_sign_in_link(link)


@pytest.mark.parametrize("field", ["is_admin", "is_active"])
def test_the_last_admin_stays(admin, alice, field):
    client = api_client(admin)
    assert client.patch("/api/v1/users/admin/", {field: False}).json()["code"] == "last_admin"
    client.patch("/api/v1/users/alice/", {"is_admin": True})
    assert client.patch("/api/v1/users/admin/", {field: False}).json()[field] is False


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("get", "users/"),
        ("post", "users/"),
        ("get", "users/alice/"),
        ("patch", "users/alice/"),
        ("post", "users/alice/sign-in-link/"),
        ("get", "join-tokens/"),
        ("post", "join-tokens/"),
        ("delete", "join-tokens/1/"),
    ],
)
def test_users_and_join_tokens_are_for_admins(alice, method, path):
    assert getattr(api_client(alice), method)(f"/api/v1/{path}").status_code == 403


def test_an_admin_adds_a_user_and_gets_a_link_for_them(admin):
    client = api_client(admin)
    added = client.post("/api/v1/users/", {"username": "c.jones", "email": "c@example.org"})
    assert (added.status_code, added.json()["is_admin"]) == (201, False)
    url = client.post("/api/v1/users/c.jones/sign-in-link/").json()["url"]
    assert actions.redeem_sign_in_link(url.split("/")[-2]).email == "c@example.org"
