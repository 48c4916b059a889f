import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from portal.jobs import actions, invariants, job_queries
from portal.jobs.models import Attempt, Batch, Event, Job, Step
from portal.refusals import Refusal
from tests.dispatch.simulation import Simulation, counts

OUTCOMES = {
    "hold": {"idle": "held"},
    "release": {"held": "idle"},
    "remove": {"idle": "removed", "held": "removed"},
    "rerun": {"removed": "idle"},
}
selections = st.none() | st.lists(st.integers(0, 11), min_size=1, max_size=4)


@pytest.fixture
def sim(alice):
    return Simulation(alice)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(st.sampled_from(list(OUTCOMES)), selections), max_size=8))
def test_actions_treat_jobs_alike_with_and_without_rows(sim, monkeypatch, script):
    monkeypatch.setattr(actions, "ROWS_PER_TRANSACTION", 3)
    batch = sim.submit("queue 5\nhold = $(h)\nqueue h in false true false\nhold = true\nqueue 4")
    states = ["idle"] * 6 + ["held", "idle"] + ["held"] * 4
    for name, procs in script:
        moved = [proc for proc in set(procs or range(12)) if states[proc] in OUTCOMES[name]]
        for proc in moved:
            states[proc] = OUTCOMES[name][states[proc]]
        assert getattr(actions, name)(sim.user, batch, procs) == len(moved)
    assert [row.state for row in job_queries.job_rows(sim.user, batch, (), None, 100)[0]] == states
    assert counts(batch) == {state: states.count(state) for state in states}


def test_a_whole_batch_gets_one_event_however_many_chunks_it_takes(sim, monkeypatch):
    monkeypatch.setattr(actions, "ROWS_PER_TRANSACTION", 3)
    batch = sim.submit("queue 20")
    actions.hold(sim.user, batch, [18, 19])
    assert actions.release(sim.user, batch) == 2
    assert list(Event.objects.filter(kind="release").values_list("proc", "actor")) == [
        (None, "alice")
    ]


def test_only_the_owner_and_admins_act(sim, bob, admin):
    batch = sim.submit()
    with pytest.raises(Refusal, match="not yours"):
        actions.remove(bob, batch)
    assert actions.remove(admin, batch) == 1


@pytest.mark.parametrize("name", ["+Owner", "+OwnerGroups", "+AcctGroup", "+JobUniverse"])
def test_an_edit_cannot_change_what_rules_of_access_read(sim, name):
    with pytest.raises(Refusal):
        actions.edit(sim.user, sim.submit(), None, {name: '"x"'})


def test_an_edit_of_the_batch_wins_over_an_earlier_one_of_a_job(sim):
    batch = sim.submit("queue 2")
    sim.do(actions.edit, sim.user, batch, [0], {"request_memory": "1GB", "request_cpus": "2"})
    sim.do(actions.edit, sim.user, batch, None, {"REQUEST_MEMORY": "500MB"})
    claims = sim.machine(cpus=3).claims
    assert sorted((each.proc, each.cpus, each.memory_mb) for each in claims) == [
        (0, 2, 500),
        (1, 1, 500),
    ]


def test_a_batchs_name_may_hold_its_number(sim):
    batch = sim.submit("batch_name = run-$(Cluster)\nqueue")
    assert Batch.objects.get().name == f"run-{batch.pk}"


def test_the_database_allows_one_live_attempt_for_a_job(sim):
    sim.machine()
    sim.submit()
    second = Attempt.objects.get()
    second.pk, second.number = "f" * 32, 2
    with pytest.raises(IntegrityError), transaction.atomic():
        second.save(force_insert=True)


@pytest.mark.breaks_invariants
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda: Batch.objects.update(idle=0, held=1), "counts 1 jobs as held"),
        (lambda: Batch.objects.update(finished=timezone.now()), "finished"),
        (lambda: Step.objects.update(rows=1), "not its first"),
        (lambda: Attempt.objects.filter(ended=None).delete(), "not live"),
        (lambda: Job.objects.update(result=0), "no result"),
        (lambda: Attempt.objects.update(stdout_sha256="0" * 64), "no blob"),
    ],
)
def test_the_invariants_notice_damage(sim, damage, words):
    machine = sim.machine()
    sim.submit("queue 3")
    machine.end()
    assert invariants.check() == []
    damage()
    assert words in " ".join(invariants.check())
