import asyncio
import json

import pytest
from asgiref.testing import ApplicationCommunicator
from channels.exceptions import StopConsumer
from django.http import QueryDict
from django.utils import timezone

from portal.accounts.models import User
from portal.db import in_thread
from portal.jobs import actions, moves, notify
from portal.jobs.models import Attempt, LogChunk, job_id
from portal.jobs.views.log import TAIL_BYTES, LogFeed
from portal.live import consumers
from portal.pool.models import Machine
from portal.refusals import Refusal
from tests.pages.batches import submit


class CountingFeed:
    def __init__(self):
        self.heard = self.advances = 0

    def follows(self, change):
        self.heard += 1
        return change.kind == "batch"

    def advance(self, user):
        self.advances += 1
        return {"heard": self.heard, "is_admin": user.is_admin}


@pytest.fixture
def converse(transactional_db, client, admin, monkeypatch):
    """Runs `talk(feed, receive)` on an open socket, and returns the feed once that has closed."""
    monkeypatch.setattr(consumers, "LONGEST_PAUSE", 600)  # so that only a notice wakes it
    monkeypatch.setattr(consumers, "TIME_SHARE", 1000)
    client.force_login(admin)
    scope = {"type": "websocket", "path": "/live/", "query_string": b""}
    scope |= {"session": client.session, "url_route": {"kwargs": {}}}

    async def run(talk):
        feed = CountingFeed()
        socket = ApplicationCommunicator(consumers.FeedConsumer(lambda query: feed), scope)

        async def receive():
            message = await socket.receive_output(60)
            return json.loads(message["text"]) if "text" in message else message

        await socket.send_input({"type": "websocket.connect"})
        assert (await receive())["type"] == "websocket.accept"
        await talk(feed, receive)
        await socket.send_input({"type": "websocket.disconnect", "code": 1000})
        await asyncio.wait([socket.future], timeout=60)
        socket.future.result()
        return feed

    return lambda talk: asyncio.run(run(talk))


def publish(times=1):
    for _ in range(times):
        notify.publish("batch", [1])


def test_a_burst_of_changes_is_coalesced_and_a_closed_page_costs_nothing(converse):
    async def talk(feed, receive):
        assert (await receive())["heard"] == 0
        await in_thread(publish, 5000)
        assert (await receive())["heard"] > 0

    feed = converse(talk)
    assert feed.advances < 50
    heard = feed.heard
    publish()
    assert (feed.heard, consumers.FeedConsumer.watchers) == (heard, 0)


@pytest.mark.parametrize("turns", range(4))
def test_a_page_that_closes_just_as_a_change_arrives_is_served_no_longer(
    converse, monkeypatch, turns
):
    async def disconnect(consumer, message):
        notify.deliver(notify.Change("batch", frozenset([1])))
        for _ in range(turns):
            await asyncio.sleep(0)
        raise StopConsumer

    async def talk(feed, receive):
        await receive()
        await asyncio.sleep(0.01)

    monkeypatch.setattr(consumers, "SHORTEST_PAUSE", 0)
    monkeypatch.setattr(consumers.FeedConsumer, "websocket_disconnect", disconnect)
    converse(talk)
    assert consumers.FeedConsumer.watchers == 0


def test_an_open_socket_follows_its_user_s_rights(converse):
    async def change(**fields):
        await in_thread(User.objects.update, **fields)
        await in_thread(publish)

    async def talk(feed, receive):
        assert (await receive())["is_admin"]
        await change(is_admin=False)
        assert not (await receive())["is_admin"]
        await change(is_active=False)
        assert (await receive())["code"] == consumers.PAGE_IS_GONE

    converse(talk)


class RunningJob:
    def __init__(self, owner):
        self.batch = submit(owner, 1)
        self.machine = Machine.objects.create(name="desk", owner=owner, credential_digest="d")
        moves.make_rows(self.batch.steps.get().pk, 1)
        self.attempts = 0
        self.start()

    def start(self):
        self.attempts, self.size = self.attempts + 1, 0
        moves.apply(moves.Move.CLAIM, self.batch.pk, [0])
        self.attempt = Attempt.objects.create(
            id=f"{self.attempts:032}",
            job_id=job_id(self.batch.pk, 0),
            number=self.attempts,
            machine=self.machine,
            state="running",
            claimed=timezone.now(),
            **dict.fromkeys(("slot", "cpus", "memory_mb", "disk_kb"), 1),
        )

    def write(self, data):
        LogChunk.objects.create(attempt=self.attempt, stream="stdout", offset=self.size, data=data)
        self.size += len(data)


def test_a_log_arrives_once_with_its_characters_whole(alice):
    job = RunningJob(alice)
    feed, messages = LogFeed(QueryDict(), job.batch.pk, 0), []
    for byte in "é→\n".encode():
        job.write(bytes([byte]))
        messages += [feed.advance(alice), feed.advance(alice)]
    assert "".join(message["text"] for message in messages) == "é→\n"
    assert sum("start" in message for message in messages) == 1


def test_a_log_starts_anew_after_a_flood_or_with_the_next_attempt(alice):
    job = RunningJob(alice)
    feed = LogFeed(QueryDict(), job.batch.pk, 0)
    feed.advance(alice)
    job.write(b"x" * 3 * TAIL_BYTES + b"end")
    flooded = feed.advance(alice)
    assert flooded["start"] + len(flooded["text"]) == job.size
    assert len(flooded["text"]) == TAIL_BYTES

    actions.hold(alice, job.batch)
    actions.release(alice, job.batch)
    job.start()
    job.write(b"again")
    assert feed.advance(alice) == {"start": 0, "text": "again", "attempt": 2, "open": True}


def test_not_even_an_admin_follows_another_user_s_log(alice, admin):
    with pytest.raises(Refusal, match="Only alice"):
        LogFeed(QueryDict(), submit(alice).pk, 0).advance(admin)
