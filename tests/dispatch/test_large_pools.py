"""Work that would grow with the pool is done once, or only where something has changed."""

import threading

import pytest

from portal.dispatch import hearsay, questions, reasons, roster
from portal.jobs import actions
from portal.matchmaking.explain import STARTING
from portal.matchmaking.pool import Clock
from portal.pool import queries
from portal.pool.models import Machine
from roost.reasons import Reason
from tests.dispatch.simulation import LEASE, counts
from tests.e2e.processes import wait_until


def calls_of(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or real(*given))
    return calls


def test_a_sweep_reads_only_the_machines_that_have_changed(sim, monkeypatch):
    _, changed, _ = (sim.machine(name) for name in "abc")
    read = calls_of(monkeypatch, roster, "orders_for")
    Machine.objects.filter(pk=changed.row.pk).update(standing="draining")
    sim.wait(12)
    assert [row.name for row, _ in read] == ["b"]
    assert changed.messages[-1].standing == "draining"


def test_no_lease_lapses_while_messages_wait_to_be_read(sim):
    machine, batch = sim.machine(), sim.submit()
    for _ in range(2 * LEASE // 10):
        sim.now += 10
        sim.dispatcher.cycle([], Clock(sim.now, sim.wall), behind=True)
    assert counts(batch) == {"running": 1}
    machine.awake = False
    sim.wait(1)
    assert counts(batch) == {"idle": 1}


def test_machines_are_listed_with_their_jobs_across_reads(sim, monkeypatch):
    monkeypatch.setattr(queries, "_MACHINES_PER_READ", 2)
    for cpus in range(1, 6):
        sim.machine(f"m{cpus}", cpus=cpus)
    sim.submit("queue 20")
    assert [row.jobs for row in queries.machine_rows()[0]] == [1, 2, 3, 4, 5]


@pytest.fixture
def why(sim, monkeypatch):
    monkeypatch.setattr(reasons, "LARGE_POOL", 1)
    monkeypatch.setattr(reasons, "_REST_PER_SECOND_OF_WORK", 0)
    state = sim.dispatcher.state
    return lambda batch: questions.explain_batches(state, [batch.pk]).whys[batch.pk].code


def test_a_large_pool_works_a_reason_out_once_for_all_who_ask(sim, why, monkeypatch):
    machine, batch = sim.machine(), sim.submit("queue 3")
    worked = calls_of(monkeypatch, reasons, "why_batch")
    assert [why(batch) for _ in range(50)] == [Reason.BUSY] * 50
    assert len(worked) == 1
    machine.disconnect()
    sim.wait(10)
    assert why(batch) == Reason.OFFLINE


def test_a_users_change_outdates_a_kept_reason(sim, why):
    sim.machine()
    batch = sim.submit("request_cpus = 2\nqueue 3")
    assert why(batch) == Reason.NEVER_FITS
    sim.do(actions.edit, sim.user, batch, None, {"request_cpus": "1"})
    assert why(batch) == Reason.BUSY


def test_a_page_takes_the_last_answer_while_the_dispatcher_is_busy(monkeypatch):
    monkeypatch.setattr(hearsay, "FRESH_SECONDS", -1)
    asked, is_free = [], threading.Event()

    def ask(batches):
        asked.append(set(batches))
        if len(asked) > 1:
            is_free.wait()
        return hearsay.Answers(dict.fromkeys(batches, STARTING), may_be_kept=True)

    copy = hearsay.Hearsay(ask, lambda: False)
    try:
        assert [copy.whys([1]) for _ in range(50)] == [{1: STARTING}] * 50
        assert copy.whys([1, 2]) == {1: STARTING}
        assert len(asked) <= 2
    finally:
        is_free.set()
    wait_until(lambda: 2 in copy.whys([2]), "the answer")


def test_a_new_process_of_a_large_pool_does_not_wait_for_its_first_answer():
    is_free, answered = threading.Event(), []

    def ask(batches):
        answered.append(is_free.wait(20))
        return hearsay.Answers(dict.fromkeys(batches, STARTING), may_be_kept=True)

    copy = hearsay.Hearsay(ask, lambda: True)
    try:
        assert (copy.whys([1]), answered) == ({}, [])
    finally:
        is_free.set()
    wait_until(lambda: copy.whys([1]) == {1: STARTING}, "the answer")
