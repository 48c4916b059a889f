import pytest

from portal.dispatch.blame import FIRST_PROBE_SECONDS
from portal.jobs import actions
from portal.jobs.models import Attempt, Bar
from portal.pool.models import Machine
from roost.protocol import Outcome
from tests.dispatch.simulation import counts, job


def play(sim, fails, fault=None):
    """Failures come at once; each round, every machine also ends one job that does not fail."""
    while any(machine.claims for machine in sim.agents.values()):
        for machine in list(sim.agents.values()):
            while machine.claims and fails(machine.row.name, machine.claims[0].proc):
                machine.end(**(fault or {"exit_code": 1}))
        for machine in list(sim.agents.values()):
            if machine.claims and not fails(machine.row.name, machine.claims[0].proc):
                machine.end()


def on_bad(name, proc):
    return name == "bad"


@pytest.fixture
def three(sim):
    return [sim.machine(name, cpus=2) for name in ("bad", "b", "c")]


@pytest.mark.parametrize("retries", ["", "max_retries = 1"])
@pytest.mark.parametrize("fault", [{"exit_code": 1}, {"outcome": Outcome.START_FAILED}])
def test_a_machine_that_fails_what_others_complete_is_barred(sim, three, retries, fault):
    batch = sim.submit(f"{retries}\nqueue 40")
    play(sim, on_bad, fault)
    assert counts(batch) == {"completed": 40}
    assert [bar.machine.name for bar in Bar.objects.all()] == ["bad"]
    assert Attempt.objects.filter(machine__name="bad").count() <= 5
    assert {job(batch, proc).completions for proc in range(40)} == {1}
    assert not Machine.objects.exclude(quarantined=None).exists()


def test_a_bar_outlives_a_restart_and_binds_only_its_batch(sim, three):
    batch = sim.submit("queue 10")
    play(sim, on_bad)
    sim.restart()
    three[0].connect()
    sim.do(actions.rerun, sim.user, batch)
    other = sim.submit()
    assert three[0].jobs == [(other.pk, 0)]


def test_a_batch_that_fails_everywhere_blames_no_machine(sim, three):
    batch = sim.submit("queue 40")
    play(sim, lambda name, proc: True)
    assert (counts(batch), Bar.objects.count(), Attempt.objects.count()) == ({"failed": 40}, 0, 40)


def test_a_mended_batch_does_not_turn_its_earlier_failures_against_a_machine(sim, three):
    batch = sim.submit("queue 40")
    while any(machine.claims for machine in three):
        for machine in (each for each in three if each.claims):
            machine.end(exit_code=1)
    sim.do(actions.rerun, sim.user, batch)
    while three[1].claims:
        three[1].end()
    assert not Bar.objects.exists()


def test_bad_rows_that_one_machine_happens_to_get_are_the_jobs_fault(sim, three):
    batch = sim.submit("queue 40")
    bad_rows = {0, 1, 6, 7, 8}
    play(sim, lambda name, proc: proc in bad_rows)
    assert (counts(batch), Bar.objects.count()) == ({"completed": 35, "failed": 5}, 0)
    assert Attempt.objects.count() <= 41


def test_a_job_that_must_not_run_twice_is_not_tried_elsewhere(sim, three):
    sim.submit("rerun = never\nqueue 20")
    play(sim, on_bad)
    assert Attempt.objects.count() == 20


def test_jobs_that_fit_only_the_suspect_still_run(sim, three):
    batch = sim.submit('queue 6\nrequirements = Machine == "bad"\nqueue 8')
    play(sim, on_bad)
    sim.wait(2)
    play(sim, on_bad)
    assert "idle" not in counts(batch)
    assert counts(batch)["failed"] >= 8


def test_several_batches_bring_quarantine_and_a_probe_ends_it(sim, three):
    for _ in range(3):
        sim.submit("queue 20")
        play(sim, on_bad)
    bad = three[0]
    assert Machine.objects.get(name="bad").quarantined
    batch = sim.submit("queue 20")
    assert not bad.claims
    sim.wait(FIRST_PROBE_SECONDS + 20, step=20)
    (probe,) = bad.claims
    bad.end(exit_code=1)
    assert (job(batch, probe.proc).state, bad.claims) == ("idle", [])
    sim.wait(2 * FIRST_PROBE_SECONDS + 20, step=20)
    bad.end()
    assert (Machine.objects.get(name="bad").quarantined, len(bad.claims)) == (None, 2)
