"""Credentials end here by bare SQL. No hint is sent, just as when another process ends them."""

import asyncio
import json
import time
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone

from portal.accounts import revocation
from portal.accounts.models import ApiToken, User
from portal.db import in_thread
from portal.dispatch import dispatcher
from portal.live import consumers
from portal.pool.models import Machine
from portal.storage import zips
from roost import protocol
from tests.access.connections import Connection, bearer, cookie, with_dispatcher

pytestmark = pytest.mark.django_db(transaction=True)

TOKEN_ENDS = {
    "revoked": lambda: ApiToken.objects.all().delete(),
    "expired": lambda: ApiToken.objects.update(expires=timezone.now() - timedelta(seconds=1)),
    "closed": lambda: User.objects.update(is_active=False),
}
SESSION_ENDS = {
    "signed out": lambda: Session.objects.all().delete(),
    "new password": lambda: User.objects.update(password="another"),
}


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(revocation, "RECHECK_SECONDS", 0.02)
    monkeypatch.setattr(consumers, "LONGEST_PAUSE", 0.02)
    monkeypatch.setattr(dispatcher, "SWEEP_SECONDS", 0.02)


async def stays_open(connection):
    """For several checks of its credential."""
    return await connection.receive_nothing(0.1) and not connection.future.done()


async def refusal_on(connection):
    status = (await connection.next())["status"]
    return status, json.loads((await connection.next())["body"])["code"]


@pytest.mark.parametrize("end", TOKEN_ENDS)
def test_a_wait_and_an_upload_end_with_their_token(world, end):
    headers = bearer(world.tokens["owner"])

    async def scenario():
        async with (
            Connection("GET", f"/api/v1/batches/{world.names['batch']}/wait/", headers) as wait,
            Connection("POST", "/api/v1/blobs/pack", headers | {"content-length": 99}) as upload,
        ):
            await wait.request()
            await upload.request(b"a start", more=True)
            assert await stays_open(wait)
            assert await stays_open(upload)
            await in_thread(TOKEN_ENDS[end])
            assert await refusal_on(wait) == await refusal_on(upload) == (401, "revoked")

    asyncio.run(scenario())


@pytest.mark.parametrize("end", SESSION_ENDS)
def test_a_live_page_and_a_download_end_with_their_session(world, end, monkeypatch):
    def endless(*_):
        while True:
            time.sleep(0.01)  # a slow disk
            yield bytes(2**19)

    monkeypatch.setattr(zips, "stream", endless)
    headers = cookie(world.sessions["owner"])

    async def scenario():
        async with (
            Connection("SOCKET", "/live/queue/", headers) as page,
            Connection("GET", f"/batches/{world.names['batch']}/results.zip", headers) as download,
        ):
            await download.request()
            assert "text" in await page.greet()
            assert (await download.next())["status"] == 200
            assert not download.future.done()
            await in_thread(SESSION_ENDS[end])
            assert await page.close_code() == consumers.PAGE_IS_GONE
            async with asyncio.timeout(60):
                await asyncio.shield(download.future)

    asyncio.run(scenario())


def test_a_machines_socket_poll_and_upload_end_with_it(world):
    headers = bearer(world.tokens["machine"])

    async def scenario():
        async with Connection("SOCKET", protocol.SOCKET_PATH, headers) as socket:
            session = json.loads((await socket.greet(world.names["hello"]))["text"])["session"]
            body = json.dumps({"session": session, "seen": 0}).encode()
            sized = headers | {"content-length": len(body)}
            async with (
                Connection("POST", protocol.POLL_PATH, sized) as poll,
                Connection("POST", f"{protocol.BLOBS_PATH}/pack", sized) as upload,
            ):
                await poll.request(body)
                await upload.request(b"a start", more=True)
                assert await stays_open(poll)
                await in_thread(Machine.objects.update, standing="revoked")
                assert await socket.close_code() == protocol.CLOSE_REVOKED
                assert await refusal_on(poll) == (409, "session_over")
                assert await refusal_on(upload) == (401, "revoked")

    with_dispatcher(scenario)


def test_a_socket_over_https_takes_no_page_that_came_without_it(world):
    async def opens(origin):
        headers = cookie(world.sessions["owner"]) | {"origin": origin}
        async with Connection("SOCKET", "/live/queue/", headers, scheme="wss") as page:
            return "text" in await page.greet()

    assert asyncio.run(opens("https://testserver"))
    assert not asyncio.run(opens("http://testserver"))
