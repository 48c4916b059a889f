import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from portal.accounts.models import User
from portal.dispatch import questions
from portal.jobs import actions
from portal.overview import queries, sampling
from portal.overview.models import Sample
from roost.protocol import Outcome
from tests.dispatch.simulation import Simulation
from tests.portal.clients import api_client

HOUR = 3600


@pytest.fixture
def sim(alice, monkeypatch):
    simulation = Simulation(alice)
    monkeypatch.setattr(questions, "ask", lambda ask: ask(simulation.dispatcher.state))
    queries._storage.cache_clear()
    return simulation


def test_core_hours_are_split_by_user_and_by_what_came_of_them(sim, bob):
    machine = sim.machine(cpus=9)
    batch = sim.submit("request_cpus = 2\nqueue 4")
    sim.submit(user=bob)
    machine.end(seconds=HOUR)
    machine.end(seconds=2 * HOUR, exit_code=1)
    machine.end(seconds=3 * HOUR, outcome=Outcome.EVICTED)
    sim.do(actions.remove, sim.user, batch, [3])
    machine.end(seconds=4 * HOUR, outcome=Outcome.STOPPED)
    machine.start(run_seconds=HOUR)  # bob's, which goes on
    sim.wait(1)
    found = queries.overview(24)
    assert found.wasted_hours == pytest.approx({"failed": 4, "cut_off": 6, "stopped": 8})
    assert [(u.name, round(u.core_hours), round(u.wasted_hours)) for u in found.users] == [
        ("alice", 20, 18),
        ("bob", 1, 0),
    ]
    assert found.stored_bytes == found.users[0].stored_bytes == len(b"#!/bin/sh\n")


def test_a_long_attempt_counts_only_for_the_hours_that_are_asked_about(sim):
    machine = sim.machine()
    sim.submit()
    machine.end(seconds=100 * HOUR)
    sim.wait(1)
    assert 24 <= queries.overview(24).core_hours <= 25.01


def test_waits_are_counted_by_their_length(sim):
    batch = sim.submit("queue 2")
    sim.wall = batch.created.timestamp()
    machine = sim.machine()
    sim.wait(300, step=20)
    machine.end()
    machine.end()
    sim.wait(1)
    assert {each.seconds: each.jobs for each in queries.overview(1).waits if each.jobs} == {
        10: 1,
        600: 1,
    }


def test_samples_give_use_over_time_and_old_ones_go(sim):
    sim.machine(cpus=4)
    sim.machine("away", cpus=8).disconnect()
    sim.submit("request_cpus = 3\nqueue 5")
    sampling.store(time.time() - 100 * 24 * HOUR, 1, 1)
    sampling.sample()
    (moment,) = queries.overview(1).moments
    assert (moment.cores, moment.used_cores, moment.idle_jobs, Sample.objects.count()) == (
        4,
        3,
        4,
        1,
    )


def test_what_needs_attention_is_named(sim):
    sim.machine("fine")
    assert [each for each in queries.overview(1).attention if each.page != "#storage"] == []
    sim.machine("away").disconnect()
    sim.machine("full", paused="Its disk is full.", config_problems=["pool:1: bad"])
    sim.submit("request_cpus = 64\nqueue 7")
    sim.submit("hold = true\nqueue")
    assert [each.message for each in queries.overview(1).attention][-5:] == [
        "Offline: away.",
        "full takes no jobs: Its disk is full.",
        "full has a fault in its configuration.",
        "7 jobs cannot start. No machine has 64 cores; the largest has 1.",
        "Held: 1 job in 1 batch.",
    ]


def test_only_admins_see_it_and_its_queries_do_not_grow(sim, admin, client):
    def page_queries():
        queries._storage.cache_clear()
        with CaptureQueriesContext(connection) as captured:
            assert b"Time before now" in client.get("/overview/").content
        return len(captured)

    client.force_login(sim.user)
    assert client.get("/overview/").status_code == 403
    assert api_client(sim.user).get("/api/v1/overview/").status_code == 403
    assert api_client(admin).get("/api/v1/overview/?hours=5").json()["hours"] == 5
    client.force_login(admin)
    counts = []
    for round_ in range(2):
        for number in range(1 + 3 * round_):
            sampling.store(time.time() - 600 * (number + round_), 1, 1)
            sim.machine(f"m{round_}{number}")
            sim.submit("queue 3", user=User.objects.create(username=f"u{round_}{number}"))
        sampling.store(time.time() - HOUR, 1, 1)
        counts.append(page_queries())
    assert counts[0] == counts[1]
