import asyncio

import pytest

from portal.accounts.actions import create_token
from portal.db import in_thread
from portal.jobs import actions
from portal.jobs.api import waiting
from tests.pages.batches import submit

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _only_announcements_wake_it(monkeypatch):
    monkeypatch.setattr(waiting, "_SWEEP_SECONDS", 1000)


class Wait:
    """One request. `passed_on` says that it reached the view."""

    def __init__(self, user, batch, query=b"timeout_ms=50000"):
        self._user = user.pk
        self._scope = {
            "type": "http",
            "method": "GET",
            "path": f"/api/v1/batches/{batch.pk}/wait/",
            "query_string": query,
            "headers": [(b"authorization", f"Bearer {create_token(user, 'a')[1]}".encode())],
        }
        self.incoming, self.sent, self.passed_on = asyncio.Queue(), asyncio.Queue(), False

    async def _site(self, scope, receive, send):
        self.passed_on = True

    async def run(self):
        application = waiting.delayed(self._site)
        async with asyncio.timeout(20):
            await application(self._scope, self.incoming.get, self.sent.put)

    async def parked(self):
        task = asyncio.create_task(self.run())
        while not (waiting._under_way[self._user] or task.done()):
            await in_thread(bool)
        assert not task.done()
        return task


def test_a_wait_ends_when_its_batch_does(alice):
    batch = submit(alice)
    wait = Wait(alice, batch)

    async def scenario():
        task = await wait.parked()
        await in_thread(actions.hold, alice, batch, [0])
        assert not wait.passed_on
        await in_thread(actions.remove, alice, batch)
        await task

    asyncio.run(scenario())
    assert wait.passed_on


def test_a_client_that_hangs_up_is_forgotten_and_too_many_are_refused(alice, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAITS", 1)
    batch = submit(alice)
    first, second = Wait(alice, batch), Wait(alice, batch)

    async def scenario():
        task = await first.parked()
        await second.run()
        await first.incoming.put({"type": "http.disconnect"})
        await task

    asyncio.run(scenario())
    assert second.sent.get_nowait()["status"] == 429
    assert not first.passed_on
    assert not waiting._under_way[alice.pk]


def test_a_timeout_a_bad_request_and_a_stranger_are_passed_to_the_view(alice, bob):
    batch = submit(alice)
    own = [Wait(alice, batch, b"timeout_ms=" + each) for each in (b"1", b"\xb2", b"999999")]
    for wait in [*own, Wait(bob, batch)]:
        asyncio.run(wait.run())
        assert wait.passed_on
