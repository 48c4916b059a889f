"""Who may download and upgrade, and which machines are offered an upgrade."""

import msgspec
import pytest

import roost
from portal.installers import upgrades
from portal.installers.models import upgrade_for
from portal.installers.shelf import Installer, Shelf
from portal.pool.models import JoinToken, Machine
from roost.protocol import Advert, Upgradability
from roost.versions import release
from tests.portal.clients import api_client


@pytest.fixture
def stock(settings, tmp_path):
    settings.ROOST_DATA = tmp_path

    def fill(*kinds, version=roost.__version__):
        shelf = Shelf.of_portal()
        built = [Installer(kind, version, f"agent.{kind}", 4, "a" * 64) for kind in kinds]
        with shelf.workbench() as bench:
            for each in built:
                (bench / each.file).write_text("file")
            shelf.stock(bench, built)

    return fill


def enrolled(owner, name, version="0.0.1", **able):
    able = Upgradability(**able) if able else None
    advert = Advert(ad={}, slots=[], runs_anyone=True, version=version, upgrades=able)
    text = msgspec.json.encode(advert).decode()
    return Machine.objects.create(name=name, owner=owner, credential_digest=name, advert=text)


def states():
    return {row.name: row.state for row in upgrades.outdated()}


def test_releases_are_ordered_by_number():
    versions = ["junk", "0.9.1", "0.10.0rc1", "1.0.0"]
    assert sorted(versions, key=release, reverse=True) == versions[::-1]


def test_only_outdated_agents_that_consent_and_have_an_installer_get_an_order(admin, stock):
    stock("deb", "tar.gz", "zip")
    enrolled(admin, "current", roost.__version__, installer="deb")
    enrolled(admin, "newer", "999.0.0", installer="deb")
    enrolled(admin, "silent")
    enrolled(admin, "unwilling", installer="deb", obstacle="No.")
    enrolled(admin, "unbuilt", installer="msi")
    enrolled(admin, "strange", installer="zip")
    willing = enrolled(admin, "willing", installer="deb")
    blocked = dict.fromkeys(["silent", "unwilling", "unbuilt", "strange"], "blocked")
    assert states() == blocked | {"willing": "ready"}

    answer = api_client(admin).post("/api/v1/upgrades/")
    assert [row["name"] for row in answer.json()["results"]] == ["willing"]
    assert states() == blocked | {"willing": "ordered"}
    order = upgrade_for(Machine.objects.get(pk=willing.pk))
    assert (order.bundle.path, order.installer.path) == (
        "/installers/agent.tar.gz",
        "/installers/agent.deb",
    )
    assert api_client(admin).post(f"/api/v1/machines/{willing.pk}/upgrade/").status_code == 409


def test_installers_of_an_earlier_portal_are_not_sent_and_are_flagged(client, admin, stock):
    stock("deb", "tar.gz", version="0.0.2")
    enrolled(admin, "desk", installer="deb")
    assert "is not built yet" in api_client(admin).post("/api/v1/upgrades/").json()["detail"]
    client.force_login(admin)
    assert "The installers are of version 0.0.2" in client.get("/machines/add/").text


def test_a_user_sees_the_flag_and_may_do_nothing(client, alice, stock):
    stock("deb", "tar.gz")
    own = enrolled(alice, "desk", installer="deb").pk
    client.force_login(alice)
    page = client.get("/machines/").text
    assert (">outdated<" in page, "Upgrade all" in page) == (True, False)
    pages = ["add/", "add/build/", "upgrades/", "upgrades/all/", f"{own}/upgrade/"]
    routes = [f"/machines/{path}" for path in [*pages, f"{own}/upgrade/call-off/"]]
    for path in (*routes, "/api/v1/upgrades/", f"/api/v1/machines/{own}/upgrade/"):
        assert client.post(path).status_code == 403, path
    assert states() == {"desk": "ready"}


def test_a_stranger_gets_the_plain_installers_and_nothing_else_of_their_folder(client, db, stock):
    stock("deb")
    assert client.get("/installers/agent.deb").getvalue() == b"file"
    for name in ("installers.json", "..", "%2e%2e%2fsecret_key", "agent.msi"):
        assert client.get(f"/installers/{name}").status_code in (302, 404), name


def test_a_download_that_cannot_be_made_leaves_no_usable_token(client, admin, stock, monkeypatch):
    stock("msi")
    monkeypatch.setenv("PATH", "")
    client.force_login(admin)
    form = {"max_uses": 1, "days": 1, "owner": admin.pk}
    assert "apt install msitools" in client.post("/machines/add/", {**form, "kind": "msi"}).text
    assert "not built yet" in client.post("/machines/add/", {**form, "kind": "deb"}).text
    assert "field-error" in client.post("/machines/add/", {**form, "days": 0, "kind": "msi"}).text
    assert not JoinToken.objects.filter(revoked=False).exists()
