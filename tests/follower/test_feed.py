"""The event feed, against the real dispatcher with scripted machines."""

import threading

import msgspec
import pytest
from django.db import connection

from portal.db import write
from portal.jobs import actions, feed, moves, submission
from portal.jobs.models import FeedEntry
from roost.feed_records import Cursor, Feed, FeedRequest
from roost.protocol import Outcome, Progress
from roost.submit.source import Source
from tests.dispatch.simulation import upload
from tests.portal.clients import api_client


class Reader:
    def __init__(self, user, *batches, only=None):
        self.user, self.only = user, only
        self.cursors = {each.pk: Cursor(each.pk) for each in batches}

    def events(self):
        found, more = [], True
        while more:
            page = feed.read(self.user, FeedRequest(list(self.cursors.values()), self.only))
            for self.last in page.news:
                self.cursors[self.last.cursor.batch] = self.last.cursor
                found += self.last.events
            more = page.more
        return found

    def kinds(self):
        return [
            (each.kind, proc)
            for each in self.events()
            for proc in range(each.proc, each.proc + each.count)
        ]


def test_each_move_is_told_once_and_in_order(sim, alice):
    machine, batch = sim.machine(), sim.submit("max_retries = 1\nqueue")
    reader = Reader(alice, batch)
    machine.start()
    machine.start()
    machine.report(Progress(attempt=machine.attempts[0], state="suspended"))
    machine.end(outcome=Outcome.EVICTED)
    sim.wait(1)
    machine.end(exit_code=3)
    sim.do(actions.hold, alice, batch)
    machine.end(outcome=Outcome.STOPPED)
    sim.do(actions.release, alice, batch)
    machine.end(files={"r.txt": b"r"})
    events = reader.events()
    assert [(each.kind, each.run and each.run.number) for each in events] == [
        *(("submitted", None), ("running", 1), ("suspended", 1), ("evicted", 1)),
        *(("retried", 2), ("held", 3), ("released", None), ("completed", 4)),
    ]
    assert [each.destination for each in events[-1].run.results] == ["r.txt"]
    assert reader.last.finished
    assert reader.events() == []


@pytest.mark.parametrize("page", [2, 3, 1000])
def test_pages_of_any_size_tell_the_same(sim, alice, monkeypatch, page):
    monkeypatch.setattr(feed, "PAGE_EVENTS", page)
    machine = sim.machine(cpus=3)
    first = sim.submit("log = a.log\nqueue 50\nlog = $(Process).log\nqueue 4")
    second = sim.submit("hold = true\nqueue 2")
    machine.end()
    sim.do(actions.remove, alice, first)
    told = Reader(alice, first, second).kinds()
    expected = [("submitted", proc) for proc in [*range(54), 0, 1]] + [("completed", 0)]
    assert sorted(told) == sorted(expected + [("removed", proc) for proc in range(1, 54)])


def test_a_page_ends_once_its_results_are_large(sim, alice, monkeypatch):
    monkeypatch.setattr(feed, "PAGE_BYTES", 5)
    machine, batch = sim.machine(), sim.submit("queue 3")
    for _ in range(3):
        machine.end(files={"r": b"123"})
    (news,) = feed.read(alice, FeedRequest([Cursor(batch.pk)], "results")).news
    assert ([each.proc for each in news.events], news.more) == ([0, 1], True)


def test_a_whole_batch_is_one_row_and_one_event(sim, alice):
    batch = sim.submit("queue 1000000")
    sim.do(actions.hold, alice, batch)
    assert FeedEntry.objects.count() == 1
    assert [each.count for each in Reader(alice, batch).events()] == [10**6, 10**6]


def test_logs_are_named_from_the_job_folder(sim, alice):
    text = "initialdir = $(d)\nlog = ../$(d).log\ndagman_log = n.log\nsubmit_event_notes = in $(d)"
    batch = sim.submit(f"{text}\nqueue d in a, b", files={"a/x": b"", "b/x": b""})
    assert [(each.logs, each.notes) for each in Reader(alice, batch).events()] == [
        (("a.log", "a/n.log"), ("in a",)),
        (("b.log", "b/n.log"), ("in b",)),
    ]


def test_only_the_results_that_count_now_are_told(sim, alice):
    machine, batch = sim.machine(), sim.submit("queue x in one")
    machine.end(exit_code=1)
    sim.do(actions.rerun, alice, batch)
    machine.end()
    (event,) = Reader(alice, batch, only="results").events()
    assert (event.kind, event.run.number, event.variables) == ("completed", 2, {"x": "one"})


def test_events_after_a_restore_are_not_taken_for_known_ones(sim, alice):
    batch = sim.submit("queue")
    reader = Reader(alice, batch)
    for action in (actions.hold, actions.release, actions.hold):
        sim.do(action, alice, batch)
    reader.events()
    _, lost, last = FeedEntry.objects.order_by("pk").values_list("pk", flat=True)
    FeedEntry.objects.filter(pk__in=[lost, last]).delete()
    sim.do(actions.remove, alice, batch)
    FeedEntry.objects.filter(kind="removed").update(id=lost)
    assert reader.kinds() == [("removed", 0)]


def test_anothers_batch_or_an_earlier_portals_is_gone(sim, alice, admin):
    batch = sim.submit("queue")

    def ask(user, **cursor):
        asked = {"cursors": [{"batch": batch.pk, **cursor}]}
        return msgspec.json.decode(api_client(user).post("/api/v1/feed/", asked).content, type=Feed)

    assert ask(alice, created=batch.created.isoformat()).gone == []
    assert ask(alice, created="2020-01-01T00:00:00Z").gone == [batch.pk]
    assert (ask(admin).gone, ask(admin).news) == ([batch.pk], [])


def test_an_entry_that_commits_after_a_later_one_is_not_missed(transactional_db, alice):
    if connection.vendor != "postgresql":
        return _reads_both_in_order(alice)
    slow, quick = _two_batches(alice)
    reader, written, may_commit = Reader(alice, slow, quick), threading.Event(), threading.Event()
    reader.events()

    def hold_slowly():
        with write():
            moves.lock(slow.pk)
            moves.apply_to_rest(moves.Move.HOLD, slow.pk, moves.Cause("held_by_user", "Held."))
            written.set()
            may_commit.wait(30)
        connection.close()

    thread = threading.Thread(target=hold_slowly)
    thread.start()
    written.wait(30)
    actions.remove(alice, quick)
    early = reader.kinds()
    may_commit.set()
    thread.join()
    assert [each.batch_id for each in FeedEntry.objects.order_by("pk")] == [slow.pk, quick.pk]
    assert (early, reader.kinds()) == ([("removed", 0)], [("held", 0)])
    return None


def _two_batches(user):
    source = Source(text="executable = run.sh\nqueue")
    return [submission.submit(user, upload(user), source) for _ in range(2)]


def _reads_both_in_order(user):
    """SQLite has one writer, so there the ids can only be read out of order."""
    first, second = _two_batches(user)
    actions.hold(user, first)
    actions.remove(user, second)
    reader = Reader(user, second)
    assert reader.kinds() == [("submitted", 0), ("removed", 0)]
    reader.cursors[first.pk] = Cursor(first.pk)
    assert reader.kinds() == [("submitted", 0), ("held", 0)]
