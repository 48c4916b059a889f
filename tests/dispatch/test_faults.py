import pytest

from portal.dispatch.events import Undelivered
from portal.dispatch.returns import TAIL_BYTES
from portal.jobs import actions
from portal.jobs.models import LogChunk, Output
from portal.pool import actions as pool_actions
from roost import protocol
from roost.protocol import Log, Outcome
from tests.dispatch.simulation import LEASE, attempts, counts, job


def test_a_repeated_result_counts_once(sim):
    machine = sim.machine()
    batch = sim.submit("max_retries = 5\nqueue")
    ended = machine.end(exit_code=1, files={"a": b"1"})
    machine.report(ended, ended)
    assert (job(batch).completions, Output.objects.count()) == (1, 1)
    assert [ack.number for ack in machine.told(protocol.Ack)] == [1, 2]


def test_jobs_outlast_a_silence_shorter_than_the_lease(sim):
    machine = sim.machine()
    batch = sim.submit()
    machine.disconnect()
    sim.wait(LEASE - 10, step=10)
    machine.connect().end()
    assert (counts(batch), job(batch).attempts) == ({"completed": 1}, 1)


def test_after_the_lease_the_job_runs_elsewhere_and_one_result_is_accepted(sim):
    sleeper = sim.machine("sleeper")
    batch = sim.submit("max_retries = 0\nqueue")
    other = sim.machine("other")
    sleeper.awake = False  # its socket stays open
    sim.wait(LEASE + 10, step=10)
    other.end(files={"r": b"second"})
    sleeper.connect()
    assert sleeper.stopped == set(sleeper.attempts)
    sleeper.end(files={"r": b"first"})
    stale, accepted = attempts(batch)
    assert (stale.outcome, stale.outputs.get().size) == ("lost", 5)
    assert (job(batch).state, job(batch).result) == ("completed", accepted.number)


def test_a_silent_machine_gets_no_new_jobs(sim):
    machine = sim.machine()
    machine.awake = False
    sim.wait(70, step=10)
    batch = sim.submit()
    assert sim.why(batch).code == "machines_offline"
    machine.awake = True
    sim.wait(1)
    assert machine.jobs == [(batch.pk, 0)]


def test_a_jump_of_the_wall_clock_ends_no_lease(sim):
    machine = sim.machine()
    batch = sim.submit("allowed_execute_duration = 50\nqueue")
    machine.start()
    machine.disconnect()
    sim.wall += 30 * 86400
    sim.wait(2)
    assert counts(batch) == {"running": 1}


@pytest.mark.parametrize("limit", ["allowed_job_duration", "allowed_execute_duration"])
def test_a_restart_takes_run_times_from_the_machine_and_not_from_the_wall_clock(sim, limit):
    machine = sim.machine()
    batch = sim.submit(f"{limit} = 50\nqueue")
    machine.start(run_seconds=10)
    sim.wall += 30 * 86400
    sim.restart()
    machine.connect().start(run_seconds=20)
    sim.wait(2)
    assert counts(batch) == {"running": 1}
    sim.restart()
    machine.connect().start(run_seconds=60)
    sim.wait(2)
    assert counts(batch) == {"held": 1}


def test_a_restart_does_not_count_the_time_before_a_checkpoint_against_a_job(sim):
    machine = sim.machine()
    batch = sim.submit("checkpoint_exit_code = 85\nallowed_execute_duration = 50\nqueue")
    machine.report(protocol.Checkpoint(attempt=machine.attempts[0], number=1, files=[]))
    machine.start(run_seconds=500)
    sim.restart()
    machine.connect().start(run_seconds=510)
    sim.wait(2)
    assert counts(batch) == {"running": 1}


@pytest.mark.parametrize("seconds", [LEASE - 5, 10 * LEASE])
def test_the_time_in_which_the_portal_was_frozen_ends_no_lease(sim, seconds):
    machine = sim.machine()
    batch = sim.submit()
    machine.awake = False
    sim.wait(10, step=10)
    sim.now += seconds
    sim.wait(30, step=10)
    assert counts(batch) == {"running": 1}
    sim.wait(LEASE, step=10)
    assert counts(batch) == {"idle": 1}


def test_what_a_rebooted_machine_forgot_is_requeued_at_once(sim):
    machine = sim.machine()
    batch = sim.submit()
    machine.claims.clear()
    machine.connect()
    assert [each.outcome for each in attempts(batch)] == ["lost", ""]


def test_a_heartbeat_does_not_lose_a_claim_that_is_still_on_its_way(sim):
    machine = sim.machine()
    batch = sim.submit()
    machine.say(protocol.Heartbeat(attempts=[], seen=0))
    assert job(batch).attempts == 1
    machine.say(protocol.Heartbeat(attempts=[], seen=1))
    assert job(batch).attempts == 2


def test_a_claim_that_never_left_the_portal_was_no_attempt(sim):
    machine = sim.machine()
    batch = sim.submit("rerun = never\nqueue")
    machine.disconnect()
    sim.cycle(Undelivered(machine.attempts))
    assert (job(batch).state, job(batch).attempts) == ("idle", 0)


def test_a_restarted_portal_carries_on_with_the_same_attempts_and_a_fresh_lease(sim):
    machine = sim.machine(cpus=2)
    batch = sim.submit("output = $$(OpSys).$(Process)\nqueue 3")
    sim.now += 10 * LEASE
    sim.restart()
    sim.wait(10, step=10)
    machine.connect()
    assert len(machine.claims) == 2
    machine.end()
    assert counts(batch) == {"completed": 1, "running": 2}
    assert attempts(batch)[0].stdout_destination == "LINUX.0"
    assert sorted(claim.slot_name for claim in machine.claims) == ["slot1_1", "slot1_2"]


def test_a_short_lease_still_gives_agents_time_to_find_a_restarted_portal(sim):
    sim.machine()
    batch = sim.submit()
    sim.restart(lease=4)
    sim.wait(30)
    assert counts(batch) == {"running": 1}
    sim.wait(10)
    assert counts(batch) == {"idle": 1}


def test_a_description_that_fails_only_under_its_batchs_number_stops_nothing_else(sim):
    machine = sim.machine()
    sim.do(actions.remove, sim.user, sim.submit("hold = true\nqueue"))
    broken = sim.submit("arguments = $CHOICE(Cluster, a, b)\nqueue 2")
    sound = sim.submit()
    assert (counts(broken), machine.jobs) == ({"held": 2}, [(sound.pk, 0)])


def test_a_machine_revoked_while_the_portal_was_down_loses_its_jobs(sim):
    machine = sim.machine()
    batch = sim.submit()
    pool_actions.revoke(machine.row)
    sim.restart()
    sim.cycle()
    assert counts(batch) == {"idle": 1}


def test_a_log_has_no_gap_or_repeat_across_a_restart(sim):
    machine = sim.machine()
    sim.submit()

    def write(offset, data):
        machine.report(Log(attempt=machine.attempts[0], stream="stdout", offset=offset, data=data))

    write(0, b"abc")
    write(0, b"abc")
    sim.restart()
    machine.connect()
    write(1, b"bcde")
    assert b"".join(each.data for each in LogChunk.objects.order_by("offset")) == b"abcde"
    for offset in range(5, 2 * TAIL_BYTES, 2**16):
        write(offset, bytes(2**16))
    assert sum(len(each.data) for each in LogChunk.objects.all()) == TAIL_BYTES
    machine.end()
    assert not LogChunk.objects.exists()


def test_rerun_never_holds_a_job_that_may_have_started_until_its_owner_decides(sim):
    machine = sim.machine(cpus=2)
    batch = sim.submit("rerun = never\nperiodic_release = true\nqueue 2")
    machine.end(outcome=Outcome.EVICTED)
    machine.disconnect()
    sim.wait(LEASE + 20, step=10)
    assert [job(batch, proc).reason_code for proc in (0, 1)] == ["may_have_run"] * 2
    machine.claims.clear()
    machine.connect()
    sim.do(actions.release, sim.user, batch, [1])
    assert machine.jobs == [(batch.pk, 1)]
