"""Whom a client believes, and what it sends to those that it does not."""

import asyncio
import socket
import ssl
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from cryptography import x509

import roost
from agent.identity import StateFolder
from agent.route import Obstacle, Route
from portal.data_folder import DataFolder
from portal.embedded import up
from portal.embedded.door import Door
from portal.pool import whereabouts
from portal.refusals import Refusal
from portal.tls import authority, certificates
from portal.tls.contexts import OwnCertificate, SiteCertificate
from roost import addresses, protocol, trust
from roost.client import addresses as typed
from roost.client import securing
from tests.joining import servers


@pytest.fixture
def own(tmp_path):
    issuer = servers.Issuer(tmp_path, "own")
    issuer.pin = addresses.pin_of(issuer.certificate)
    issuer.token = f"roost_{'0' * 48}_{issuer.pin}"
    return issuer


@pytest.fixture
def data(settings, tmp_path):
    settings.ROOST_DATA = tmp_path
    return DataFolder(tmp_path)


def like_a_portal(certificate, pins=()):
    about = protocol.About(protocols=[protocol.VERSION], version="1", time=0, pins=list(pins))
    bodies = {"/ca.crt": certificate.encode(), protocol.ABOUT_PATH: msgspec.json.encode(about)}
    return lambda path: (200, {}, bodies.get(path.partition("?")[0], b'{"username": "alice"}'))


def whoami(url, token):
    with roost.Client(url, token) as client:
        return client.whoami()


def locate(folder, url, token=None):
    route = Route(StateFolder(folder), url, token, None)
    asyncio.run(route.locate())
    return route


@pytest.mark.parametrize("offer", ["its own CA", "the pinned CA", "both"])
def test_a_server_without_the_pinned_key_gets_no_secret(own, tmp_path, offer):
    stranger = servers.Issuer(tmp_path)
    offered = {"its own CA": stranger.certificate, "the pinned CA": own.certificate}
    answer = like_a_portal(offered.get(offer, own.certificate + stranger.certificate))
    with servers.site(answer, stranger.context()) as server:
        with pytest.raises(roost.RoostError, match="token pins"):
            whoami(server.url, own.token)
        with pytest.raises(Obstacle, match="token pins"):
            locate(tmp_path, server.url, own.token)
    assert set(server.requests) == {(f"/ca.crt?pin={own.pin}", None, "GET")}


@pytest.mark.parametrize("days", [-400, 400])
def test_under_the_pinned_ca_neither_the_name_nor_the_clock_matters(own, days):
    context = own.context(host="elsewhere.test", now=datetime.now(UTC) + timedelta(days=days))
    with servers.site(like_a_portal(own.certificate), context) as server:
        assert whoami(server.url, own.token) == whoami(server.url, own.token) == "alice"
    assert [path for path, *_ in server.requests].count(f"/ca.crt?pin={own.pin}") == 1


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"host": "elsewhere.test"}, "address that it covers"), ({"days": 400}, "clock")],
)
def test_under_a_sites_ca_both_matter(own, tmp_path, monkeypatch, fault, words):
    site = servers.Issuer(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(site.file))
    now = datetime.now(UTC) + timedelta(days=fault.get("days", 0))
    context = site.context(host=fault.get("host", "127.0.0.1"), now=now)
    with (
        servers.site(like_a_portal(own.certificate), context) as server,
        pytest.raises(roost.RoostError, match=words),
    ):
        whoami(server.url, own.token)


def test_a_runtime_whose_openssl_knows_no_cas_finds_the_hosts(own, tmp_path, monkeypatch):
    site = servers.Issuer(tmp_path)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "where it was built"))
    monkeypatch.setattr(trust, "HOST_BUNDLES", [str(tmp_path / "absent"), str(site.file)])
    with servers.site(like_a_portal(""), site.context()) as server:
        assert whoami(server.url, own.token) == "alice"


def test_a_damaged_copy_of_the_ca_is_fetched_again(own, tmp_path):
    securing._keep(own.certificate)
    securing._file(own.pin).write_text(servers.Issuer(tmp_path).certificate)
    with servers.site(like_a_portal(own.certificate), own.context()) as server:
        assert whoami(server.url, own.token) == "alice"


def test_a_plain_address_is_first_asked_with_no_token(own):
    def to_https(path):
        return 307, {"Location": addresses.secured(server.url) + path}, b""

    with servers.site(to_https) as server, roost.Client(server.url, own.token) as client:
        assert client.url == addresses.secured(server.url)
    assert server.requests == [("/healthz", None, "GET")]


@pytest.mark.parametrize(
    ("text", "url"),
    [("Roost.test:8000", "https://roost.test:8000"), ("localhost:8000", "http://localhost:8000")],
)
def test_an_address_without_a_scheme_is_secure_unless_it_is_this_machine(text, url):
    assert typed.tidy(text) == url


def test_an_agent_follows_a_redirect_from_the_old_address_but_not_out_of_https(own, tmp_path):
    answer = like_a_portal(own.certificate, [own.pin])
    with servers.site(answer, own.context()) as secure, servers.site(answer) as plain:

        def old(path):
            return (308, {"Location": to + path}, b"") if "about" in path else answer(path)

        with servers.site(old, own.context()) as server:
            to = plain.url
            with pytest.raises(Obstacle, match="pointing to http:"):
                locate(tmp_path, server.url, own.token)
            to = secure.url
            assert locate(tmp_path, server.url, own.token).url == secure.url
    assert plain.requests == []


def test_a_remembered_address_that_now_has_another_portal_is_not_used(own, tmp_path):
    with servers.site(lambda path: (503, {}, b"")) as down:
        route = Route(StateFolder(tmp_path), down.url, own.token, None)
        with servers.site(like_a_portal("", ["f" * 32])) as other:
            route.learn(protocol.Whereabouts(authority=own.certificate, addresses=[other.url]))
            with pytest.raises(Obstacle, match="503"):
                asyncio.run(route.locate())
    assert other.requests == [(protocol.ABOUT_PATH, None, "GET")]


def test_an_installers_old_token_does_not_bring_a_replaced_ca_back(own, tmp_path):
    state, new = StateFolder(tmp_path), servers.Issuer(tmp_path).certificate
    state.identity.name = "m"
    route = Route(state, "https://127.0.0.1:1", own.token, None)
    route.learn(protocol.Whereabouts(authority=new, addresses=[]))
    again = Route(StateFolder(tmp_path), "https://127.0.0.1:1", own.token, None)
    assert list(again.trust.known.values()) == [new]


def test_a_name_that_does_not_resolve_is_named(tmp_path, monkeypatch):
    def unknown(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(Obstacle, match="Cannot look up localhost") as raised:
        locate(tmp_path, "https://localhost:1")
    assert (raised.value.stage, raised.value.is_lasting) == ("name resolution", False)


def test_the_server_certificate_renews_itself_long_before_it_expires(data):
    def expiry():
        text = (data.path / "server.pem").read_bytes()
        return x509.load_pem_x509_certificate(text).not_valid_after_utc

    certificate, now = OwnCertificate(data, lambda: ["büro.test", "::1"]), datetime.now(UTC)
    certificate.refresh(now)
    first = certificate.context
    certificate.refresh(now + timedelta(days=1))
    assert certificate.context is first
    for day in range(0, 400, 10):
        certificate.refresh(now + timedelta(days=day))
        assert expiry() > now + timedelta(days=day + 45)
    hosts = certificates.hosts_of((data.path / "server.pem").read_bytes())
    assert hosts == ["xn--bro-hoa.test", "::1"]


def test_each_earlier_ca_vouches_for_the_present_one_also_to_a_strict_client(data):
    generations = [authority.current(), authority.replace(), authority.replace()]
    certificate = OwnCertificate(data, lambda: ["localhost"])
    certificate.refresh()
    with servers.site(like_a_portal(""), certificate.context) as server:
        for each in generations:
            context = ssl.create_default_context(cadata=each.certificate)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            with context.wrap_socket(socket.socket(), server_hostname="localhost") as connection:
                connection.connect(("127.0.0.1", server.port))
    assert generations[0].key not in (data.path / authority.FILE).read_text().replace("\\n", "\n")


@pytest.mark.parametrize(
    ("certificate", "key", "words"),
    [
        ("missing.pem", "site.pem", "Cannot read .*missing.pem"),
        ("site-ca.crt", "site.pem", "another certificate's"),
        ("site.pem", "site-ca.crt", "unreadable"),
    ],
)
def test_a_sites_files_that_cannot_be_served_are_refused(tmp_path, certificate, key, words):
    servers.Issuer(tmp_path).issue()
    with pytest.raises(Refusal, match=words):
        SiteCertificate(tmp_path / certificate, tmp_path / key)


@pytest.mark.parametrize("secure", [True, False])
def test_agents_are_told_no_plain_way_around_a_proxy(data, settings, secure):
    settings.ROOST_URL, direct = "https://roost.test", "http" + "s" * secure + "://inner.test:8000"
    up._record(data, [direct], secure=secure, own_ca=secure)
    assert whereabouts.addresses() == [settings.ROOST_URL] + [direct] * secure


def test_a_damaged_authority_is_reported_and_not_replaced(data):
    data.store(authority.FILE, "{")
    with pytest.raises(Refusal, match="Restore it"):
        authority.current()


@pytest.mark.parametrize(
    ("address", "https", "secure"),
    [("127.0.0.1", None, False), ("192.0.2.1", None, True), ("192.0.2.1", False, False)],
)
def test_only_loopback_or_an_explicit_wish_gives_plain_http(address, https, secure):
    class Bound:
        def getsockname(self):
            return address, 8000

    assert Door(address, 8000, https).is_secure(Bound()) is secure
