import socket

import pytest
from django.utils import timezone

from portal.accounts import actions
from portal.accounts.models import Invitation, User
from portal.pool.models import UserGroup
from tests.people.looking import PASSWORD, TWICE, is_signed_in, link_in, secret_of
from tests.portal.clients import api_client


def invite(admin, **given):
    return api_client(admin).post("/api/v1/invitations/", given).json()


def accept(invitation, username="carol", password=PASSWORD):
    given = {"secret": secret_of(invitation["url"]), "username": username, "password": password}
    return api_client().post("/api/v1/login/invitation/", given)


def test_an_invitation_makes_one_account_with_its_rights(as_admin, client):
    UserGroup.objects.create(name="physics")
    asked = {"email": "c@example.org", "days": 7, "groups": ["physics"], "is_admin": "on"}
    link = link_in(as_admin.post("/users/", asked).text)
    assert secret_of(link) not in as_admin.get("/users/").text
    assert "into the group physics" in client.get(link).text
    assert client.post(link, {"username": "carol", **TWICE}).url == "/queue/"
    assert is_signed_in(client)
    carol = User.objects.get(username="carol")
    assert (carol.email, carol.is_admin) == ("c@example.org", True)
    assert carol.user_groups.get().name == "physics"
    assert client.post(link, {"username": "dave", **TWICE}).status_code == 403


def test_it_is_mailed_with_the_portals_own_address(admin, mail_server, mailoutbox):
    made = invite(admin, email="c@example.org")
    (mail,) = mailoutbox
    assert made["mailed"]
    assert mail.to == ["c@example.org"]
    assert link_in(mail.body) == f"https://roost.example.org/invitation/{secret_of(made['url'])}/"


def test_a_dead_mail_server_leaves_a_link_to_copy(admin, mail_server, settings):
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        settings.EMAIL_HOST, settings.EMAIL_PORT = deaf.getsockname()
        made = invite(admin, email="c@example.org")
    assert (made["mailed"], "not sent" in made["mail_error"]) == (False, True)
    assert accept(made).status_code == 201


def test_a_refused_name_or_password_leaves_it_unused(admin, alice):
    made = invite(admin)
    assert accept(made, "ALICE").json()["code"] == "name_taken"
    assert accept(made, "two words").json()["code"] == "bad_name"
    assert accept(made, password="12345678").json()["code"] == "weak_password"
    assert accept(made).json()["is_admin"] is False


def test_the_admins_choice_of_name_wins(admin):
    assert accept(invite(admin, username="c.jones"), "root").json()["username"] == "c.jones"


@pytest.mark.parametrize("end", ["expiry", "revocation", "demotion", "closing"])
def test_an_invitation_ends(admin, end):
    inviter = actions.add_user("second", is_admin=True)
    made = invite(inviter, is_admin=True)
    listed = api_client(admin).get("/api/v1/invitations/").json()["results"]
    assert [(each["id"], each["url"]) for each in listed] == [(made["id"], None)]
    {
        "expiry": lambda: Invitation.objects.update(expires=timezone.now()),
        "revocation": lambda: api_client(admin).delete(f"/api/v1/invitations/{made['id']}/"),
        "demotion": lambda: actions.update_user(inviter, is_admin=False),
        "closing": lambda: actions.update_user(inviter, is_active=False),
    }[end]()
    assert accept(made).json()["code"] == "bad_link"
    assert api_client(admin).get("/api/v1/invitations/").json()["results"] == []


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"email": "a@b.org\nBcc: c@d.org"}, "invalid"),
        ({"days": 0}, "invalid"),
        ({"days": 10**12}, "invalid"),
        ({"rights": "all"}, "invalid"),
        ({"username": "Admin"}, "name_taken"),
        ({"groups": ["nope"]}, "no_such_group"),
    ],
)
def test_a_bad_invitation_is_refused(admin, given, code):
    assert invite(admin, **given)["code"] == code
    assert not Invitation.objects.exists()


def test_a_users_groups_are_edited_on_their_page_and_in_the_api(as_admin, admin, alice):
    for name in ("physics", "Biology"):
        UserGroup.objects.create(name=name)
    as_admin.post("/users/alice/", {"email": "a@example.org", "groups": ["physics"]})
    client = api_client(admin)
    assert client.get("/api/v1/users/alice/").json()["groups"] == ["physics"]
    assert client.patch("/api/v1/users/alice/", {"email": ""}).json()["groups"] == ["physics"]
    changed = client.patch("/api/v1/users/alice/", {"groups": ["biology"]})
    assert changed.json()["groups"] == ["Biology"]
    assert 'data-label="Groups">Biology<' in as_admin.get("/users/").text
    assert "only admin" in as_admin.post("/users/admin/", {}).text


@pytest.mark.parametrize(
    "path",
    [
        *("/audit/", "/users/bob/", "/users/bob/close/", "/invitations/1/revoke/"),
        *("/api/v1/audit/", "/api/v1/invitations/", "/api/v1/users/bob/close/"),
        *("/api/v1/users/bob/estate/", "/api/v1/users/bob/reset-link/"),
    ],
)
def test_only_admins_manage_people(client, alice, bob, path):
    client.force_login(alice)
    assert client.get(path).status_code == client.post(path).status_code == 403


@pytest.mark.parametrize("path", ["/users/", "/users/admin/", "/audit/", "/api/v1/users/"])
def test_a_pages_queries_do_not_grow_with_the_users(
    as_admin, admin, path, django_assert_max_num_queries
):
    group = UserGroup.objects.create(name="physics")
    for number in range(15):
        group.members.add(actions.add_user(f"user{number}"))
        invite(admin, groups=["physics"])
    with django_assert_max_num_queries(10):
        assert as_admin.get(path).status_code == 200
