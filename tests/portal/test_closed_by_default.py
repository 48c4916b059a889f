"""What every route has in common, whoever adds it."""

import asyncio
import re

import pytest
from asgiref.testing import ApplicationCommunicator
from django.conf import settings
from django.urls import URLResolver, get_resolver, resolve
from django.utils.regex_helper import normalize

from portal.accounts import sockets
from portal.accounts.models import User
from tests.portal.clients import api_client

OPEN = re.compile(
    r"/healthz|/ca\.crt|/api/v1/login/.*|/sign-in/([^/]+/)?|/sign-out/|/favicon\.ico|/installers/[^/]+"
    r"|/reset/([^/]+/)?|/invitation/[^/]+/"
)
SAMPLES = ["1", "1.0", "stdout", "0" * 32, "0" * 64]


def patterns(entries, prefix=""):
    for entry in entries:
        pattern = prefix + entry.pattern.regex.pattern.removeprefix("^")
        if isinstance(entry, URLResolver):
            yield from patterns(entry.url_patterns, pattern)
        else:
            yield pattern


def example_path(pattern):
    """A path that the pattern matches, with the first sample that fits each parameter."""
    template, _ = normalize(pattern)[0]
    values = {
        name: next(value for value in [*SAMPLES, *inner.split("|")] if re.fullmatch(inner, value))
        for name, inner in re.findall(r"\(\?P<(\w+)>((?:[^()]|\([^()]*\))*)\)", pattern)
    }
    return "/" + template % values


def every_path():
    return [example_path(pattern) for pattern in patterns(get_resolver().url_patterns)]


@pytest.mark.parametrize("method", ["get", "post", "put", "patch", "delete", "options"])
def test_every_route_turns_a_stranger_away(db, method):
    paths = [path for path in every_path() if not OPEN.fullmatch(path)]
    assert {"/api/v1/me/", "/api/v1/users/1/sign-in-link/"} <= set(paths)
    client = api_client()
    for path in paths:
        resolve(path)
        answer = getattr(client, method)(path)
        sent_to_sign_in = answer.get("Location", "").startswith(settings.LOGIN_URL)
        assert answer.status_code == 401 or sent_to_sign_in, path


def test_no_route_takes_a_change_from_a_session_without_its_csrf_token(admin):
    client = api_client(enforce_csrf_checks=True)
    client.force_login(admin)
    for path in every_path():
        if not path.startswith("/api/v1/login/"):  # these read no cookie
            answer = client.post(path, {"name": "forged"})
            assert answer.status_code == 403, path
    assert not admin.tokens.exists()

    client.cookies["csrftoken"] = "a" * 32
    answer = client.post("/api/v1/tokens/", {"name": "own"}, headers={"X-CSRFToken": "a" * 32})
    assert answer.status_code == 201


def test_pages_may_load_nothing_inline_or_from_elsewhere(client, admin):
    client.force_login(admin)
    policy = client.get("/api/v1/docs/")["Content-Security-Policy"]
    assert "default-src 'self'" in policy
    assert "frame-ancestors 'none'" in policy
    assert not re.search(r"unsafe|\*|http", policy)


def handshake(session, origin):
    """The name under which the socket is let in, or None."""

    async def greet(scope, receive, send):
        await send({"type": "websocket.accept", "subprotocol": scope["user"].username})

    async def connect():
        headers = {"host": "roost.test:8000", "origin": origin}
        headers["cookie"] = f"{settings.SESSION_COOKIE_NAME}={session}"
        encoded = [(name.encode(), text.encode()) for name, text in headers.items() if text]
        scope = {"type": "websocket", "path": "/any/", "headers": encoded}
        socket = ApplicationCommunicator(sockets.for_signed_in_users(greet), scope)
        await socket.send_input({"type": "websocket.connect"})
        answer = await socket.receive_output(60)
        await socket.wait(60)
        return answer.get("subprotocol")

    return asyncio.run(connect())


@pytest.mark.django_db(transaction=True)
def test_a_socket_needs_a_session_and_the_portals_own_origin(client, alice, settings):
    client.force_login(alice)
    session, own = client.session.session_key, "http://roost.test:8000"
    assert handshake(session, own) == "alice"
    for origin in ["http://other.test:8000", "http://roost.test:8001", f"{own}0", "null", ""]:
        assert handshake(session, origin) is None, origin
    settings.CSRF_TRUSTED_ORIGINS = ["https://proxy.test"]
    assert handshake(session, "https://proxy.test") == "alice"

    assert handshake("unknown", own) is None
    User.objects.update(is_active=False)
    assert handshake(session, own) is None
