"""A flood's requests are held inside their view, so nothing here depends on time."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack, contextmanager

import pytest
from django.db.backends.utils import CursorWrapper

from portal import admission, bridge, threads
from portal.accounts import actions
from portal.jobs.api import waiting
from portal.jobs.api.submitting import Batches
from portal.storage import exchange, intake
from tests.access.connections import PATIENCE, Connection, bearer, cookie

pytestmark = pytest.mark.django_db(transaction=True)


class Gate:
    """Holds every call of a function."""

    def __init__(self, monkeypatch, owner, name):
        self.entered, self._open, original = [], threading.Event(), getattr(owner, name)

        def held(*arguments, **options):
            self.entered.append(threads.caller.get())
            assert self._open.wait(PATIENCE)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, held)
        self.open = self._open.set


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.005)


async def begin(stack, path, headers, method="GET", body=b"", **scope):
    headers = {**headers, "content-length": len(body)}
    connection = await stack.enter_async_context(Connection(method, path, headers, **scope))
    await connection.request(body)
    return connection


async def answer(connection):
    start = await connection.next()
    return start["status"], dict(start["headers"]), (await connection.next()).get("body")


async def ask(path, headers, **options):
    async with AsyncExitStack() as stack:
        return await answer(await begin(stack, path, headers, **options))


@contextmanager
def queries(monkeypatch):
    """Of any thread."""
    made, execute = [], CursorWrapper._execute
    with monkeypatch.context() as patch:
        patch.setattr(CursorWrapper, "_execute", lambda *a: made.append(a[1]) or execute(*a))
        yield made


def test_one_users_flood_takes_a_share_of_the_threads_and_anothers_page_is_served(
    world, monkeypatch
):
    gate, owner = Gate(monkeypatch, Batches, "get"), f"user {world.owner.pk}"
    ways_in = [bearer(world.tokens["owner"]), bearer(world.token("owner"))]
    ways_in.append(cookie(world.sessions["owner"]))

    async def scenario():
        async with AsyncExitStack() as stack:
            flood = [
                await begin(stack, "/api/v1/batches/", ways_in[number % 3])
                for number in range(admission.MAX_REQUESTS)
            ]
            stack.callback(gate.open)
            await until(lambda: admission._requests[owner] == admission.MAX_REQUESTS)
            await until(lambda: len(gate.entered) >= bridge.THREADS_PER_CALLER)
            with queries(monkeypatch) as made:
                status, headers, body = await ask("/api/v1/batches/", ways_in[0])
                page = await ask("/queue/", ways_in[2] | {"accept": "text/html"})
            assert (status, headers[b"retry-after"], made) == (429, b"1", [])
            assert json.loads(body)["code"] == "too_many_requests"
            assert (page[0], page[2][:26]) == (429, b"You have 256 requests open")
            assert (await ask("/queue/", cookie(world.sessions["other"])))[0] == 200
            assert gate.entered == [owner] * bridge.THREADS_PER_CALLER
            gate.open()
            assert {(await answer(each))[0] for each in flood} == {200}
        assert not admission._requests

    asyncio.run(scenario())


def test_a_flood_of_file_requests_leaves_the_databases_threads_to_others(world, monkeypatch):
    gate, body = Gate(monkeypatch, intake, "recall"), b'{"fingerprints": []}'

    async def scenario():
        async with AsyncExitStack() as stack:
            for _ in range(20):
                headers = bearer(world.tokens["owner"])
                await begin(stack, "/api/v1/blobs/recall", headers, "POST", body)
            stack.callback(gate.open)
            await until(lambda: len(gate.entered) == 3)
            async with Connection(
                "SOCKET", "/live/queue/", cookie(world.sessions["other"])
            ) as page:
                assert "text" in await page.greet()
            assert len(gate.entered) == 3

    asyncio.run(scenario())


def test_made_up_credentials_gain_no_share_and_keep_no_user_out(alice, monkeypatch):
    monkeypatch.setattr(admission, "MAX_REQUESTS", 5)
    gate, token = Gate(monkeypatch, Batches, "initial"), actions.create_token(alice, "a")[1]

    async def scenario():
        async with AsyncExitStack() as stack:
            for number in range(5):
                await begin(stack, "/api/v1/batches/", bearer(f"guess{number}"))
            stack.callback(gate.open)
            await until(lambda: admission._requests["strangers at "] == 5)
            assert (await ask("/sign-in/", cookie("another-guess")))[0] == 429
            assert (await ask("/sign-in/", {}, client=("192.0.2.1", 1)))[0] == 200
            assert (await ask("/api/v1/tokens/", bearer(token)))[0] == 200

    asyncio.run(scenario())


def test_a_known_credential_costs_no_query_and_requests_in_a_row_meet_no_limit(alice, monkeypatch):
    headers = bearer(actions.create_token(alice, "a")[1])

    async def nothing(scope, receive, send):
        assert threads.caller.get() == f"user {alice.pk}"

    async def scenario():
        scope = {"type": "http", "path": "/api/v1/batches/"}
        scope["headers"] = [(name.encode(), text.encode()) for name, text in headers.items()]
        with queries(monkeypatch) as made:
            for _ in range(20_000):
                await admission.admitted(nothing)(scope, None, None)
        assert len(made) == 1

    asyncio.run(scenario())


def test_parked_waits_are_no_open_requests(world, monkeypatch):
    monkeypatch.setattr(admission, "MAX_REQUESTS", 1)
    headers = bearer(world.tokens["owner"])

    async def scenario():
        async with AsyncExitStack() as stack:
            await begin(stack, f"/api/v1/batches/{world.names['batch']}/wait/", headers)
            await until(lambda: waiting._under_way[world.owner.pk])
            assert (await ask("/api/v1/batches/", headers))[0] == 200
        assert not admission._requests

    asyncio.run(scenario())


def test_a_socket_past_the_limit_is_closed_with_the_reason_and_so_is_one_that_talks(
    world, monkeypatch
):
    assert admission.MAX_SOCKETS >= 4 * 50
    monkeypatch.setattr(admission, "MAX_SOCKETS", 3)

    async def scenario():
        async with AsyncExitStack() as stack:

            async def page(role):
                socket = Connection("SOCKET", "/live/queue/", cookie(world.sessions[role]))
                return socket, await (await stack.enter_async_context(socket)).greet()

            pages = [await page("owner") for _ in range(4)]
            assert ["text" in first for _, first in pages] == [True, True, True, False]
            assert pages[3][1]["code"] == admission.CLOSE_TOO_MANY
            assert "3 sockets" in pages[3][1]["reason"]
            assert "text" in (await page("other"))[1]
            await pages[0][0].send_input({"type": "websocket.receive", "text": "hello"})
            assert await pages[0][0].close_code() == 4400
            await pages[0][0].wait(PATIENCE)
            assert "text" in (await page("owner"))[1]

    asyncio.run(scenario())


@pytest.mark.parametrize(("length", "status"), [(100, 408), (10**6, 400)])
def test_a_body_that_stops_arriving_gives_its_place_back(alice, monkeypatch, length, status):
    monkeypatch.setattr(exchange, "SILENT_SENDER_SECONDS", 0.01)
    headers = bearer(actions.create_token(alice, "a")[1])
    headers |= {"content-length": length, "content-type": "application/json"}

    async def scenario():
        async with Connection("POST", "/api/v1/batches/", headers) as slow:
            await slow.request(b"{", more=True)
            assert (await answer(slow))[0] == status
        assert not admission._requests

    asyncio.run(scenario())


def submit(pool, who, function):
    before = threads.caller.set(who)
    try:
        return pool.submit(function)
    finally:
        threads.caller.reset(before)


def test_a_cancelled_call_takes_no_thread():
    ends = threading.Event()
    with threads.SharedThreads("test", threads=1, share=1) as pool:
        submit(pool, "a", ends.wait)
        assert submit(pool, "a", bool).cancel()
        pool.shutdown(wait=False)
        ends.set()
    assert not pool._running
    assert not pool._waiting


def test_a_flood_keeps_one_thread_while_another_has_work():
    began, ends = threading.Semaphore(0), threading.Semaphore(0)
    other_ends = threading.Event()

    with threads.SharedThreads("test", threads=8, share=4) as pool:
        flood = [submit(pool, "a", lambda: began.release() or ends.acquire()) for _ in range(30)]
        submit(pool, "b", other_ends.wait)
        assert flood.pop().cancel()
        ends.release(4)
        assert all(began.acquire(timeout=PATIENCE) for _ in range(5))
        running = dict(pool._running)
        other_ends.set()
        ends.release(30)
        assert all(each.result(PATIENCE) for each in flood)
    assert running == {"a": 1, "b": 1}
    assert not pool._running
