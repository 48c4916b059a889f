import socket

import pytest

from portal.accounts import actions, directory_settings, resets
from portal.accounts.models import User
from portal.pool.models import UserGroup
from portal.refusals import Refusal
from tests.people import slapd
from tests.people.looking import PASSWORD, is_signed_in, logged
from tests.people.slapd import BASE
from tests.portal.clients import api_client


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with slapd.running(tmp_path_factory.mktemp("slapd")) as running:
        yield running


@pytest.fixture
def configure(server, admin, settings, monkeypatch):
    def configure(**changes):
        usual = {"URL": server.url, "CA": server.authority, "BASE": BASE}
        usual |= {"BIND_DN": slapd.READER, "BIND_PASSWORD": "reader's"}
        for name, value in (usual | changes).items():
            monkeypatch.setenv(f"ROOST_LDAP_{name}", value)
        settings.ROOST_LDAP = directory_settings.from_environment()

    actions.set_password(admin, PASSWORD)
    configure()
    return configure


def log_in(name, password=None):
    """The account as the API then shows it, or the refusal's code."""
    given = {"username": name, "password": password or f"{name.lower()}-secret"}
    answer = api_client().post("/api/v1/login/", given).json()
    if "token" not in answer:
        return answer["code"]
    headers = {"Authorization": f"Bearer {answer['token']}"}
    return api_client().get("/api/v1/me/", headers=headers).json()


@pytest.mark.parametrize("url", ["url", "secure_url"])
def test_the_first_sign_in_makes_an_account_without_a_password(client, configure, server, url):
    configure(URL=getattr(server, url))
    client.post("/sign-in/", {"username": "ADA", "password": "ada-secret"})
    assert is_signed_in(client)
    ada = log_in("Ada")
    assert (ada["username"], ada["email"]) == ("ada", "ada@example.org")
    assert (ada["from_directory"], ada["has_password"], ada["is_admin"]) == (True, False, False)
    assert logged("actor", action="user.created", target="ada") == [("ldap:directory",)]


@pytest.mark.parametrize(
    ("name", "password"), [("ada", "wrong"), ("ad*", "ada-secret"), ("nobody", "ada-secret")]
)
def test_a_wrong_name_or_password_makes_no_account(configure, name, password):
    assert log_in(name, password) == "wrong_password"
    assert User.objects.count() == 1


def test_an_empty_password_is_no_anonymous_way_in(configure):
    from portal.accounts import directory

    assert directory.sign_in("ada", "") is None


def test_admins_and_groups_follow_the_directory(configure):
    groups = f"Physics: cn=physics, {BASE}; everyone:cn=staff,{BASE}"
    configure(ADMIN_GROUP=f"CN=operators, {BASE}", GROUPS=groups)
    assert (log_in("ada")["is_admin"], log_in("ada")["groups"]) == (True, ["everyone"])
    assert log_in("grace")["groups"] == ["Physics", "everyone"]
    UserGroup.objects.create(name="local").members.add(User.objects.get(username="grace"))
    configure(ADMIN_GROUP=f"cn=wheel,{BASE}", GROUP_STYLE="memberUid")
    assert log_in("ada")["is_admin"] is False
    assert (log_in("grace")["is_admin"], log_in("grace")["groups"]) == (True, ["local"])


@pytest.mark.parametrize(
    "limit", [{"REQUIRE_GROUP": f"cn=staff,{BASE}"}, {"USER_FILTER": "(!(sn=guest))"}]
)
def test_only_chosen_people_come_in(configure, limit):
    configure(**limit)
    assert (log_in("grace")["username"], log_in("guest")) == ("grace", "wrong_password")


def test_a_closed_account_stays_closed(configure):
    log_in("ada")
    actions.update_user(User.objects.get(username="ada"), is_active=False)
    assert log_in("ada") == "wrong_password"


def test_a_directory_name_never_takes_over_a_local_account(configure):
    from portal.accounts import directory

    assert log_in("admin") == "wrong_password"
    assert directory.sign_in("admin", "admin-secret") is None
    assert log_in("admin", PASSWORD)["email"] == ""


def test_a_directory_account_gets_no_local_password(configure):
    log_in("ada")
    ada = User.objects.get(username="ada")
    answer = api_client(ada).put("/api/v1/me/password/", {"new": PASSWORD})
    assert answer.json()["code"] == "directory_account"
    with pytest.raises(Refusal, match="kept in the directory"):
        resets.create_link(ada)


@pytest.mark.parametrize("url", ["url", "secure_url"])
def test_a_server_that_cannot_be_verified_gets_no_password(configure, server, url, tmp_path):
    for authority in (slapd.certify(tmp_path, "other"), ""):
        configure(URL=getattr(server, url), CA=authority)
        assert log_in("ada") == "directory_unavailable"


def test_local_accounts_get_in_while_the_directory_is_down(configure, server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = f"ldap://127.0.0.1:{deaf.getsockname()[1]}"
        configure(URL=down)
        assert log_in("ada") == "directory_unavailable"
        assert log_in("admin", PASSWORD)["is_admin"]
        configure(URL=f"{down} {server.url}")
        assert log_in("ada")["username"] == "ada"


@pytest.mark.parametrize("scheme", ["ldap", "ldaps"])
def test_a_silent_server_is_given_up(configure, monkeypatch, scheme):
    monkeypatch.setattr("portal.accounts.directory.TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(URL=f"{scheme}://127.0.0.1:{silent.getsockname()[1]}")
        assert log_in("ada") == "directory_unavailable"


@pytest.mark.parametrize("fault", [{"GROUP_BASE": f"ou=none,{BASE}"}, {"BIND_PASSWORD": "stale"}])
def test_a_failed_search_is_reported_and_demotes_nobody(configure, fault):
    configure(ADMIN_GROUP=f"cn=operators,{BASE}")
    log_in("ada")
    configure(**fault)
    assert log_in("ada") == "directory_unavailable"
    assert User.objects.get(username="ada").is_admin


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("URL", "https://ldap.example.org"),
        ("URL", "ldaps://ldap.example.org:port"),
        ("BASE", ""),
        ("BASE", "example.org"),
        ("CA", "no-such-file"),
        ("GROUPS", f"cn=physics,{BASE}"),
        ("USER_FILTER", "objectClass=person"),
        ("STARTTLS", "maybe"),
    ],
)
def test_a_bad_setting_is_refused_by_name(configure, name, value):
    with pytest.raises(Refusal, match=f"ROOST_LDAP_{name}"):
        configure(**{name: value})


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setenv("ROOST_LDAP_URL", "ldaps://ldap.example.org")
    monkeypatch.setattr(directory_settings, "find_spec", lambda name: None)
    with pytest.raises(Refusal, match=r"pip install 'roost\[ldap\]'"):
        directory_settings.from_environment()
