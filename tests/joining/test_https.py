"""A real portal under HTTPS, and agents that outlast changes to it."""

import socket
import ssl

import pytest
import requests

from roost import Client, RoostError
from tests.e2e.harness import Pool
from tests.joining import servers
from tests.joining.steps import (
    arrival,
    identity,
    join,
    join_all,
    runs_a_job,
    says,
    start_agent,
    works_through_a_proxy,
)


def port_of(pool):
    return int(pool.url.rpartition(":")[2])


def presented(pool):
    return ssl.get_server_certificate(("127.0.0.1", port_of(pool)))


def test_a_portal_open_to_the_network_serves_https_to_holders_of_earlier_tokens(unstarted_pool):
    pool = unstarted_pool
    portal = pool.start_portal("--host", "0.0.0.0", local_agent=True)
    assert "Roost is at https://" in portal.output()
    plain = pool.url.replace("https", "http")
    agent = start_agent(pool, "far", "--portal", plain, "--token", pool.join_token)
    arrival(pool, "far", f"{socket.gethostname()}-portal")
    assert f"Connected to {pool.url}" in agent.output()
    assert runs_a_job(pool, "far")
    assert len(pool.json("status")) == len(pool.json("status", env={"ROOST_URL": plain})) == 2

    with requests.Session() as browser:
        browser.trust_env = False
        assert browser.get(f"{plain}/queue/?a=b", allow_redirects=False).headers["Location"] == (
            f"{pool.url}/queue/?a=b"
        )
        page = browser.get(f"{pool.url}/sign-in/", verify=pool.authority())
        assert "Secure" in page.headers["Set-Cookie"]
    strict = ssl.create_default_context(cafile=pool.authority())
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with strict.wrap_socket(socket.socket(), server_hostname=socket.gethostname()) as named:
        named.connect(("127.0.0.1", port_of(pool)))
    agent.stop()


def test_agents_outlast_https_a_renewed_certificate_and_a_new_ca(unstarted_pool):
    pool = unstarted_pool
    pool.start_portal()
    present, away, lost = join_all(pool, "present", "away", "lost")
    away.stop(), lost.stop()
    pool.restart_portal("--https", ROOST_LEASE_SECONDS="4")
    says(pool, present, "Connected to https:")

    first = presented(pool)
    pool.manage("announce_address", f"https://127.0.0.2:{port_of(pool)}/")
    pool.wait_until(lambda: presented(pool) != first, "a certificate for the new name")
    pool.manage("ca", "--new")
    says(pool, present, "has a new CA")
    away.start()
    says(pool, away, "has a new CA")
    assert pool.json("status")  # with a token of the old CA

    assert ": lost. Wait" in pool.roost("manage", "ca", "--forget-old", status=2).stderr
    pool.manage("ca", "--forget-old", "--force")
    old_token, pool.token = pool.token, pool.manage("api_token", "admin")
    pool.restart_portal("--https")
    arrival(pool, "present", "away")
    assert "token pins" in pool.roost("status", token=old_token, status=2).stderr

    lost.start()
    says(pool, lost, "token pins")
    lost.stop()
    fresh = pool.request("POST", "/api/v1/join-tokens/", json={}).json()["token"]
    start_agent(pool, "lost", "--token", fresh)
    assert runs_a_job(pool, "lost")
    assert len(pool.get("machines/")["results"]) == 3
    assert list(identity(pool, "lost")["portal"]["authorities"]) == [fresh[-32:]]


def test_agents_follow_the_portal_to_a_new_address(unstarted_pool):
    pool = unstarted_pool
    pool.start_portal("--https", ROOST_LEASE_SECONDS="4")
    present, away, untold = join_all(pool, "present", "away", "untold")
    untold.stop()
    new = f"https://127.0.0.2:{port_of(pool)}"
    pool.manage("announce_address", new)
    for name in ("present", "away"):
        pool.wait_until(lambda name=name: new in identity(pool, name)["portal"]["others"])
    away.stop()

    pool.portal.stop()
    command = [pool.bin / "roost", "up", "--no-agent", "--https", "--host", "127.0.0.2"]
    pool.portal, pool.url = pool.spawn("moved", [*command, "--port", port_of(pool)]), new
    says(pool, present, f"Connected to {new}")
    away.start()
    start_agent(pool, "untold", "--portal", new)
    arrival(pool, "present", "away", "untold")
    assert runs_a_job(pool, "away")


def test_a_sites_certificate_is_served_and_renewed_without_a_restart(unstarted_pool, monkeypatch):
    pool, site = unstarted_pool, servers.Issuer(unstarted_pool.root)
    trusting = {"SSL_CERT_FILE": str(site.file)}
    pool.start_portal("--https")
    agent = join(pool, "m", **trusting)
    pool.restart_portal("--cert", site.issue(), local_agent=True, **trusting)
    arrival(pool, "m", f"{socket.gethostname()}-portal")
    assert "SSL_CERT_FILE" in pool.roost("status", status=2).stderr

    first = presented(pool)
    site.server_file.write_text("half written")
    says(pool, pool.portal, "Still serving the earlier certificate")
    assert presented(pool) == first
    site.issue()
    pool.wait_until(lambda: presented(pool) != first, "the renewed certificate")
    agent.restart()
    monkeypatch.setenv("SSL_CERT_FILE", str(site.file))
    assert runs_a_job(pool, "m")


@pytest.fixture(scope="module")
def secure_pool(pool_template):
    with Pool(pool_template) as pool:
        pool.start_portal("--https")
        yield pool


def test_an_agent_pins_the_ca_and_works_through_a_proxy(secure_pool):
    assert works_through_a_proxy(secure_pool, by_flag=True) == {"CONNECT PORTAL"}


def test_plain_http_is_refused_with_a_certificate(bare_pool):
    flags = ("--port", 0, "--cert", "site.pem", "--plain-http")
    assert "serves no certificate" in bare_pool.roost("up", *flags, status=2).stderr


def test_a_password_goes_to_an_own_ca_only_with_its_pin(secure_pool):
    pool, password = secure_pool, "a long enough password"
    assert pool.request("PUT", "/api/v1/me/password/", json={"new": password}).ok
    with pytest.raises(RoostError, match="is refused"):
        Client.login(pool.url, user="admin", password=password)
    asked = ("login", pool.url, "--user", "admin", "--pin", pool.token[-32:].upper())
    assert "Logged in" in pool.roost(*asked, input=password).stdout
