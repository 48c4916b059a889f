import random
import re

import pytest
from django.http import QueryDict

from portal.jobs import actions
from portal.jobs.views.batch import BatchScreen
from portal.jobs.views.job import JobScreen
from portal.jobs.views.queue import QueueScreen
from portal.refusals import Refusal
from tests.pages.batches import submit


class Viewer:
    """Applies messages as the page's script does, and forgets a part that leaves the page."""

    def __init__(self, screen, user):
        self.screen, self.user = screen, user
        self.html, self.order = {}, {}
        self.heard = ""

    def catch_up(self):
        message = self.screen.advance(self.user)
        self.heard += repr(message)
        self.order |= message.get("order", {})
        known = self.html | message.get("html", {})
        self.html = {id: known[id] for ids in self.order.values() for id in ids}
        return message

    def shown(self):
        self.catch_up()
        return {region: [self.html[id] for id in ids] for region, ids in self.order.items()}


def stir(chance, batches, owners):
    if chance.random() < 0.3:
        name = chance.choice(["", "nightly", "sweep"])
        batches.append(submit(chance.choice(owners), chance.randint(1, 4), name))
        return
    batch = chance.choice([batches[0], chance.choice(batches)])
    act = chance.choice([actions.hold, actions.release, actions.remove, actions.rerun])
    act(batch.owner, batch, chance.choice([None, [chance.randrange(batch.total)]]))


@pytest.mark.parametrize(
    ("make", "asked"),
    [
        (QueueScreen, ""),
        (QueueScreen, "state=held"),
        (QueueScreen, "name=sweep&owner=alice"),
        (BatchScreen, "state=idle"),
        (JobScreen, ""),
    ],
)
def test_a_snapshot_and_its_updates_equal_a_fresh_snapshot(alice, bob, admin, make, asked):
    chance, batches = random.Random(7), [submit(alice)]
    keys = {QueueScreen: (), BatchScreen: (batches[0].pk,), JobScreen: (batches[0].pk, 1)}[make]
    viewers = [Viewer(make(QueryDict(asked), *keys), user) for user in (alice, admin)]
    pictures = set()
    for _ in range(20):
        for _ in range(chance.randint(1, 3)):
            stir(chance, batches, [alice, bob])
        for viewer in viewers:
            fresh = Viewer(make(QueryDict(asked), *keys), viewer.user).shown()
            assert viewer.shown() == fresh
            pictures.add(repr(fresh))
    assert len(pictures) > 4


def test_an_update_holds_only_what_changed(alice):
    submit(alice)
    changing = submit(alice)
    viewer = Viewer(QueueScreen(QueryDict()), alice)
    viewer.catch_up()
    assert viewer.catch_up() == {}
    actions.hold(alice, changing)
    update = viewer.catch_up()
    assert set(update) == {"html"}
    assert set(update["html"]) == {f"batch-{changing.pk}", "queue-totals"}


@pytest.mark.parametrize("asked", ["", "owner=bob", "search=secret", "name=secret&owner=bob"])
def test_no_user_hears_of_another_s_batches(alice, bob, asked):
    own = submit(alice, name="secret")
    viewer = Viewer(QueueScreen(QueryDict(asked)), alice)
    viewer.catch_up()
    actions.hold(bob, submit(bob, 777, "secret"))
    assert viewer.catch_up() == {}
    assert set(re.findall(r'data-batch="(\d+)"', viewer.heard)) <= {str(own.pk)}


def test_another_user_s_batch_and_job_have_no_feed(alice, bob):
    batch = submit(bob).pk
    for screen in BatchScreen(QueryDict(), batch), JobScreen(QueryDict(), batch, 0):
        with pytest.raises(Refusal, match="no batch"):
            screen.advance(alice)
