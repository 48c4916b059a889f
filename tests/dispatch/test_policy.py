import pytest

from portal.jobs import actions
from roost.protocol import Checkpoint, Content, Outcome, Usage
from tests.dispatch.simulation import counts, job, output_files
from tests.submit.descriptions import planned


@pytest.mark.parametrize(
    ("policy", "exits", "state"),
    [
        ("", [0], "completed"),
        ("", [3], "failed"),
        ("", [-9], "failed"),
        ("max_retries = 2", [1, -9, 1], "failed"),
        ("max_retries = 2", [1, 0], "completed"),
        ("max_retries = 0", [1], "failed"),
        ("max_retries = 5\nretry_until = 7", [1, 7], "failed"),
        ("max_retries = 5\nretry_until = ExitCode > 5", [1, 2, 6], "failed"),
        ("max_retries = 5\nsuccess_exit_code = 3", [0, 3], "completed"),
        ("on_exit_remove = ExitCode =?= 0", [1, -9, 1, 0], "completed"),
        ("on_exit_remove = NumJobStarts >= 2", [0, 0], "completed"),
        ("on_exit_remove = Nothing", [0], "completed"),
        ("on_exit_hold = ExitCode != 0", [1], "held"),
        ("on_exit_hold = ExitCode != 0", [-9], "failed"),
        ("on_exit_hold = ExitBySignal\nmax_retries = 3", [1, -9], "held"),
    ],
)
def test_an_exit_is_judged_by_the_jobs_policy(sim, policy, exits, state):
    machine = sim.machine()
    batch = sim.submit(f"{policy}\nqueue")
    for code in exits:
        machine.end(**({"signal": -code} if code < 0 else {"exit_code": code}))
    assert (job(batch).state, job(batch).attempts, machine.claims) == (state, len(exits), [])


def test_a_hold_on_exit_has_the_users_reason_and_keeps_the_outputs(sim):
    machine = sim.machine()
    batch = sim.submit(
        'on_exit_hold = true\non_exit_hold_reason = strcat("code ", ExitCode)\n'
        "on_exit_hold_subcode = 42\nqueue"
    )
    machine.end(exit_code=5)
    assert (job(batch).reason, job(batch).reason_subcode, job(batch).result) == ("code 5", 42, 1)


def test_a_crash_is_told_before_the_output_that_it_left_missing(sim):
    machine = sim.machine()
    batch = sim.submit("transfer_output_files = r.txt\nqueue 2")
    machine.end(exit_code=3, missing=["r.txt"], stderr=Content(data=b"a\nbad \0\xff value\n"))
    machine.end(missing=["r.txt"])
    assert job(batch).state == "failed"
    assert job(batch).reason == 'It exited with code 3. It did not write "r.txt".\na\nbad �� value'
    assert (job(batch, 1).state, job(batch, 1).reason_code) == ("held", "output_failed")


def test_an_eviction_uses_no_retry_and_requeues_with_the_measured_peak(sim):
    machine = sim.machine()
    batch = sim.submit("max_retries = 1\nqueue")
    sim.wait(2)
    machine.end(outcome=Outcome.EVICTED, usage=Usage(peak_memory_kb=900 * 1024))
    assert (machine.claims[0].memory_mb, machine.claims[0].memory_is_limit) == (900, False)
    machine.end(exit_code=1)
    assert counts(batch) == {"running": 1}


def test_memory_is_raised_by_the_list_and_then_by_the_user(sim):
    machine = sim.machine()
    batch = sim.submit("request_memory = 100\nretry_request_memory = 200, 400\nqueue")
    for megabytes in (100, 200, 400):
        assert machine.claims[0].memory_mb == megabytes
        machine.end(outcome=Outcome.OVER_MEMORY, usage=Usage(peak_memory_kb=megabytes * 1100))
    assert job(batch).reason_code == "over_memory"
    assert "request_memory = 800MB" in job(batch).reason
    sim.do(actions.edit, sim.user, batch, None, {"request_memory": "1GB"})
    sim.do(actions.release, sim.user, batch)
    assert machine.claims[0].memory_mb == 1024


def test_a_request_may_grow_with_the_jobs_history(sim):
    machine = sim.machine()
    sim.submit("request_memory = 100 * (NumJobStarts + 1)\nmax_retries = 1\nqueue")
    machine.end(exit_code=1)
    assert machine.claims[0].memory_mb == 200


def test_a_checkpoint_follows_the_job_to_another_machine(sim):
    first = sim.machine("first")
    sim.submit("checkpoint_exit_code = 85\nqueue")
    assert first.claims[0].checkpointing.exit_code == 85
    for number, files in enumerate([{"old": b"1"}, {"state": b"22"}]):
        first.report(
            Checkpoint(attempt=first.attempts[0], number=number, files=output_files(files))
        )
    second = sim.machine("second")
    first.end(outcome=Outcome.EVICTED)
    assert [(file.path, file.size) for file in second.claims[0].restored] == [("state", 2)]


def test_periodic_hold_stops_a_running_job_and_periodic_release_lets_it_try_again(sim):
    machine = sim.machine()
    batch = sim.submit(
        "periodic_hold = JobStatus == 2 && MemoryUsage > 10\n"
        "periodic_release = HoldReasonCode == 3 && NumJobStarts < 2\nqueue"
    )
    for _ in range(2):
        machine.start(peak_memory_kb=50_000)
        sim.wait(2)
        assert machine.attempts[0] in machine.stopped
        machine.end(outcome=Outcome.STOPPED)
    sim.wait(3)
    assert (job(batch).reason_code, job(batch).attempts) == ("held_by_policy", 2)


def test_a_policy_can_count_a_jobs_holds(sim):
    machine = sim.machine()
    batch = sim.submit("on_exit_hold = true\nperiodic_release = NumHolds < 3\nqueue")
    for _ in range(3):
        machine.end(exit_code=1)
        sim.wait(3)
    assert (job(batch).state, job(batch).attempts) == ("held", 3)


@pytest.mark.parametrize(
    ("start", "state"),
    [("JobStartDate", "removed"), ("JobCurrentStartDate", "running"), ("ShadowBday", "running")],
)
def test_a_policy_can_tell_the_first_start_from_the_newest(sim, start, state):
    machine = sim.machine()
    older = f"JobStatus == 2 && JobCurrentStartExecutingDate - {start} =!= 0"
    batch = sim.submit(f"max_retries = 1\nperiodic_remove = {older}\nqueue")
    sim.wait(30, step=10)
    machine.end(exit_code=1)
    sim.wait(3)
    assert (job(batch).state, job(batch).attempts) == (state, 2)


def test_periodic_release_leaves_a_users_own_hold_alone(sim):
    batch = sim.submit("hold = true\nperiodic_release = true\nqueue 3")
    sim.wait(2)
    assert counts(batch) == {"idle": 3}
    sim.do(actions.hold, sim.user, batch)
    sim.wait(3)
    assert counts(batch) == {"held": 3}


def test_periodic_remove_covers_jobs_that_have_no_row(sim):
    batch = sim.submit("periodic_remove = ProcId % 100 == 7\nqueue 1000")
    sim.wait(5)
    assert counts(batch) == {"idle": 990, "removed": 10}
    assert len(sim.machine(cpus=1000, memory=10**6).claims) == 990


@pytest.mark.parametrize(
    ("command", "code"),
    [("allowed_execute_duration", "ran_too_long"), ("allowed_job_duration", "job_too_long")],
)
def test_a_job_is_held_past_its_allowed_duration(sim, command, code):
    machine = sim.machine()
    batch = sim.submit(f"{command} = 10\nqueue")
    machine.start()
    sim.wait(9)
    assert counts(batch) == {"running": 1}
    sim.wait(3)
    assert (job(batch).reason_code, machine.stopped) == (code, set(machine.attempts))


@pytest.mark.parametrize("when", ["time() + 20", "QDate + 20", "CurrentTime + 20"])
def test_a_deferred_job_starts_when_its_time_comes(sim, when):
    machine = sim.machine()
    batch = sim.submit(f"deferral_time = {when}\nqueue")
    sim.wall = batch.created.timestamp()
    sim.wait(18)
    assert (sim.why(batch).code, machine.claims) == ("deferred", [])
    sim.wait(3)
    assert len(machine.claims) == 1


def test_a_job_that_missed_its_window_is_held(sim):
    sim.machine(cpus=2)
    batch = sim.submit("deferral_time = QDate - 600\nqueue\ndeferral_window = 3600\nqueue")
    assert (job(batch).reason_code, job(batch, 1).state) == ("deferral_missed", "running")


def test_priority_orders_a_users_jobs_within_and_across_batches(sim):
    low = sim.submit("priority = $(p)\nqueue p in 1 5 -3")
    high = sim.submit("priority = 3\nqueue")
    machine, order = sim.machine(), []
    while machine.claims:
        order += machine.jobs
        machine.end()
    assert order == [(low.pk, 1), (high.pk, 0), (low.pk, 0), (low.pk, 2)]


def test_max_materialize_bounds_the_jobs_in_play(sim):
    machine = sim.machine(cpus=8)
    sim.submit("max_materialize = 3\nqueue 10")
    machine.end()
    assert [proc for _, proc in machine.jobs] == [1, 2, 3]


def test_max_idle_stops_a_batch_whose_jobs_go_on_hold(sim):
    machine = sim.machine()
    batch = sim.submit("max_idle = 2\nqueue 10")
    for _ in range(2):
        machine.end(outcome=Outcome.START_FAILED)
    assert (counts(batch), sim.why(batch, 5).code) == ({"held": 2, "idle": 8}, "throttled")
    sim.do(actions.release, sim.user, batch, [1])
    assert machine.jobs == [(batch.pk, 1)]


def test_a_rerun_of_failures_starts_their_retries_afresh(sim):
    machine = sim.machine()
    batch = sim.submit("max_retries = 1\nqueue 2")
    for code in (1, 1, 0):
        machine.end(exit_code=code)
    sim.wait(6)
    assert sim.do(actions.rerun, sim.user, batch, failed_only=True) == 1
    machine.end(exit_code=1)
    machine.end()
    assert (counts(batch), job(batch).attempts, job(batch, 1).attempts) == ({"completed": 2}, 4, 1)


def test_submit_knows_every_attribute_that_a_retried_job_has(sim):
    machine = sim.machine()
    batch = sim.submit("max_retries = 1\nqueue")
    sim.wait(300, step=10)
    machine.end(exit_code=1)
    ad = machine.claims[0].job_ad
    assert job(batch).attempts == 2
    assert int(ad["JobStartDate"]) < int(ad["JobCurrentStartDate"])
    for name in ad:
        assert planned(f"periodic_hold = {name} =?= 1").findings == []
