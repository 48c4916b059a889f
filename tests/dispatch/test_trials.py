import pytest

from portal.jobs import actions, batch_queries, causes, job_queries, safeguards
from roost.protocol import Content, Outcome, Usage
from tests.dispatch.simulation import counts, job


@pytest.mark.parametrize(("stated", "memory"), [("", 600), ("request_memory = 450", 450)])
def test_a_passed_trial_releases_the_rest_with_measured_sizes(sim, stated, memory):
    machine = sim.machine(cpus=8)
    batch = sim.submit(f"trial_jobs = 3\n{stated}\nqueue 100")
    for megabytes in (100, 400, 200):
        assert all(proc < 3 for _, proc in machine.jobs)
        assert sim.why(batch, 50).code == "trial"
        machine.end(usage=Usage(run_seconds=9, peak_memory_kb=megabytes * 1024, disk_kb=1000))
    assert {(claim.memory_mb, claim.disk_kb) for claim in machine.claims} == {(memory, 1500)}
    assert job_queries.job_detail(sim.user, batch, 99).ad["RequestMemory"] == str(memory)


@pytest.mark.parametrize(
    "fault",
    [
        {"exit_code": 2, "stderr": Content(data=b"no such column")},
        {"outcome": Outcome.START_FAILED, "message": "no such column"},
    ],
)
def test_a_failed_trial_holds_the_rest_with_its_cause_until_they_are_released(sim, fault):
    machine = sim.machine()
    batch = sim.submit("trial_jobs = 2\nqueue 1000")
    machine.end(**fault)
    last = job_queries.job_row(sim.user, batch, 999)
    assert (last.state, last.reason_code) == ("held", "trial_failed")
    assert "no such column" in last.reason
    machine.end()
    assert not machine.claims
    sim.do(actions.release, sim.user, batch, [500])
    assert machine.jobs == [(batch.pk, 500)]


def test_a_trial_goes_on_across_a_restart_and_past_a_removed_job(sim):
    machine = sim.machine()
    batch = sim.submit("trial_jobs = 2\nqueue 5")
    sim.restart()
    machine.connect().end()
    sim.do(actions.remove, sim.user, batch, [1])
    machine.end(outcome=Outcome.STOPPED)
    assert machine.jobs == [(batch.pk, 2)]


def remarks(batch):
    batch.refresh_from_db()
    return " ".join(each.message for each in safeguards.remarks(batch, []))


@pytest.mark.parametrize("has_started", [True, False])
@pytest.mark.parametrize(
    ("procs", "left"), [([0, 1], {"removed": 2, "held": 3}), (None, {"removed": 5})]
)
def test_a_trial_whose_jobs_were_all_removed_does_not_pass(sim, has_started, procs, left):
    machine = sim.machine(cpus=2) if has_started else None
    batch = sim.submit("trial_jobs = 2\nqueue 5")
    sim.do(actions.remove, sim.user, batch, procs)
    while machine and machine.claims:
        machine.end(outcome=Outcome.STOPPED)
    assert counts(batch) == left
    assert remarks(batch).startswith("The trial of 2 jobs was removed")


def test_the_rest_wait_for_a_trial_job_that_a_person_holds_and_name_it(sim):
    machine = sim.machine()
    batch = sim.submit("trial_jobs = 2\nqueue 5")
    sim.do(actions.hold, sim.user, batch, [1])
    machine.end()
    told = f"ob {batch.pk}.1 is held. Release or remove it."
    assert counts(batch) == {"completed": 1, "held": 1, "idle": 3}
    assert sim.why(batch, 4).message.endswith(told)
    assert remarks(batch).endswith(told)
    assert not batch_queries.batch_detail(sim.user, batch).has_failures
    sim.do(actions.release, sim.user, batch, [1])
    assert "held" not in sim.why(batch, 4).message + remarks(batch)
    machine.end(outcome=Outcome.START_FAILED)
    batch.refresh_from_db()
    assert batch_queries.batch_detail(sim.user, batch).has_failures


def test_mass_failure_stops_a_batch_and_a_release_gives_it_a_fresh_count(sim):
    machine = sim.machine()
    batch = sim.submit("max_failures = 3\nqueue 100")
    for failed in (3, 6):
        while machine.claims:
            machine.end(exit_code=1, stderr=Content(data=b"row %d is bad" % machine.jobs[0][1]))
        assert counts(batch) == {"failed": failed, "held": 100 - failed}
        cause = "It exited with code 1.\nrow N is bad"
        assert job(batch, 50).reason == f"The batch reached max_failures = 3. {cause}"
        assert f"max_failures = 3. Failed so far: {failed} jobs." in remarks(batch)
        sim.do(actions.release, sim.user, batch)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ValueError: row 7 is -1.5e-3", "ValueError: row 1234 is 20"),
        ("cannot open /tmp/a/x.csv: denied", "cannot open data\\b\\y.csv: denied"),
        ("No such file: 'cat.png'", "No such file: 'in/dog_2.jpeg'"),
        ("step a\nfault at 0x7ffe12ab", "step b\nstep c\nfault at 0x0"),
        ("Error: x\nExecution halted", "Error: x"),
        ("java.lang.Error: x\n\tat A.f(A.java:3)", "java.lang.Error: x\n\tat B.g(B.java:9)"),
        ("shape (3, 4)", "shape (1, 2, 3)"),
    ],
)
def test_failures_that_differ_in_numbers_and_paths_have_one_cause(one, other):
    head = "It exited with code 1.\n"
    assert causes.evened("exit_code", head + one) == causes.evened("exit_code", head + other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1.\nboom", "2.\nboom"),
        ("1.\nKeyError: 'a'", "1.\nValueError: 'a'"),
        ("1.\nError: x\nExecution halted", "1.\nError: y\nExecution halted"),
        ("1.\nnumpy.linalg.LinAlgError: x", "1.\njson.decoder.JSONDecodeError: x"),
        ("1.\nI/O error", "1.\ndisk error"),
    ],
)
def test_different_failures_stay_apart(one, other):
    head = "It exited with code "
    assert causes.evened("exit_code", head + one) != causes.evened("exit_code", head + other)
