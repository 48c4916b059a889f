import signal

import pytest

from roost.protocol import Advert, Ended, Evict, Outcome, Progress, Reports, Stop
from tests.agent.rig import ESCAPEES, MODES, all_gone, needs_root, until
from tests.e2e.processes import is_gone, wait_until

HOG = "import time; data = b'x' * 2**20 * {}; print('full', flush=True); time.sleep({})"


def test_a_job_ends_with_its_first_process_and_leaves_no_survivor(machine):
    ended = machine.run(ESCAPEES)
    pids = machine.stdout(ended).split()
    assert (ended.exit_code, len(pids), all_gone(pids)) == (0, 4, True)


def test_a_stopped_job_leaves_no_survivor(machine):
    claim = machine.begin(ESCAPEES + "wait", grace_seconds=600)
    family = machine.printed_processes(claim)
    machine.portal.tell(Stop(attempts=["0" * 32, claim.attempt]))
    ended = machine.end_of(claim)
    assert (ended.outcome, ended.signal, ended.outputs) == (Outcome.STOPPED, 15, [])
    assert all(map(is_gone, family))


def test_a_jobs_end_spares_the_orphans_of_another(machine):
    other = machine.begin(ESCAPEES + "wait")
    family = machine.printed_processes(other)
    machine.run(ESCAPEES)
    assert not any(map(is_gone, family))
    machine.portal.tell(Evict(attempts=[other.attempt]))
    assert machine.end_of(other).outcome is Outcome.EVICTED
    assert all(map(is_gone, family))


def test_a_job_is_asked_with_its_own_signal(machine):
    script = "trap 'echo bye; exit 5' USR1; echo ready; sleep 600 & wait"
    claim = machine.begin(script, kill_signal="SIGUSR1")
    machine.portal.tell(Stop(attempts=[claim.attempt]))
    ended = machine.end_of(claim)
    assert (ended.exit_code, machine.stdout(ended)) == (5, "ready\nbye\n")


def test_a_job_that_will_not_leave_is_killed_after_its_grace(machine):
    claim = machine.begin("trap '' TERM; echo ready; sleep 600", grace_seconds=1)
    machine.portal.tell(Stop(attempts=[claim.attempt]))
    assert machine.end_of(claim).signal == 9


def test_a_program_keeps_its_grace_when_its_wrapper_leaves_first(machine):
    inner = "#!/bin/sh\ntrap 'sleep 0.3; echo saved; exit' TERM; echo ready; sleep 600 & wait"
    claim = machine.begin("./inner; true", {"inner": inner}, grace_seconds=600)
    machine.portal.tell(Stop(attempts=[claim.attempt]))
    assert machine.stdout(machine.end_of(claim)) == "ready\nsaved\n"


def test_a_job_is_stopped_while_it_waits_for_its_inputs(machine, monkeypatch):
    monkeypatch.setattr(machine.portal, "serving_blobs", False)
    claim = machine.offer("echo never fetched")
    machine.wait(lambda: Progress(attempt=claim.attempt, state="staging") in machine.portal.reports)
    machine.portal.tell(Stop(attempts=[claim.attempt]))
    ended = machine.end_of(claim)
    assert (ended.outcome, ended.stdout, machine.sandboxes()) == (Outcome.STOPPED, None, [])


def test_a_job_over_its_stated_memory_is_stopped_with_its_peak(machine):
    files = {"hog.py": HOG.format(200, 600)}
    ended = machine.run(files=files, executable="hog.py", memory_mb=64, memory_is_limit=True)
    assert (ended.outcome, "request_memory = " in ended.message) == (Outcome.OVER_MEMORY, True)
    assert ended.usage.peak_memory_kb >= 64 * 1024


def test_memory_that_was_not_stated_is_measured_and_no_limit(machine):
    ended = machine.run(files={"hog.py": HOG.format(150, 1)}, executable="hog.py", memory_mb=64)
    assert (ended.outcome, ended.exit_code) == (Outcome.EXITED, 0)
    assert 150 * 1024 < ended.usage.peak_memory_kb < 250 * 1024
    assert ended.usage.run_seconds >= 1
    assert ended.usage.cpu_seconds > 0


def test_pages_that_forked_workers_share_count_once(machine):
    source = "import os, time; data = b'x' * 2**26; os.fork(); os.fork(); time.sleep(1.2)"
    ended = machine.run(files={"a.py": source}, executable="a.py", memory_is_limit=True)
    assert (ended.outcome, ended.exit_code) == (Outcome.EXITED, 0)


def test_a_machine_that_runs_short_evicts_the_job_furthest_over_its_share(rig):
    rig.start("MEMORY = 128")
    modest = rig.begin("echo ready; sleep 600", memory_mb=32)
    ended = rig.run(files={"hog.py": HOG.format(150, 600)}, executable="hog.py", memory_mb=32)
    assert (ended.outcome, "short of memory" in ended.message) == (Outcome.EVICTED, True)
    assert modest.attempt not in rig.portal.ended


def test_a_job_over_its_stated_disk_is_stopped_with_its_peak(machine):
    ended = machine.run("mkdir d; head -c 3000000 /dev/zero >d/f; sleep 600", disk_is_limit=True)
    assert (ended.outcome, "request_disk = " in ended.message) == (Outcome.OVER_DISK, True)
    assert ended.usage.disk_kb > 1024


@pytest.mark.parametrize("script", ["head -c 9000 /dev/zero", "head -c 3000000 /dev/zero >f"])
def test_a_job_that_ends_over_its_stated_disk_is_not_let_off(machine, script):
    ended = machine.run(script, disk_kb=8, disk_is_limit=True)
    assert (ended.outcome, "request_disk = " in ended.message) == (Outcome.OVER_DISK, True)
    assert (ended.usage.disk_kb > 8, ended.outputs) == (True, [])
    assert machine.run(script, disk_kb=8).outcome is Outcome.EXITED


def test_sigterm_pauses_the_machine_and_then_evicts_and_reports(rig):
    rig.start()
    running = rig.begin(ESCAPEES + "wait")
    family = rig.printed_processes(running)
    assert rig.agent.stop() == 0
    assert rig.portal.ended[running.attempt].outcome is Outcome.EVICTED
    last = [
        type(message)
        for message in rig.portal.messages
        if (isinstance(message, Advert) and message.paused)
        or (isinstance(message, Reports) and isinstance(message.reports[-1], Ended))
    ]
    assert last == [Advert, Reports]
    assert all(map(is_gone, family))
    assert list(rig.execute.iterdir()) == []


def test_a_second_signal_cuts_the_grace_short_and_still_reports(rig):
    rig.start()
    claim = rig.begin("trap '' TERM; echo ready; sleep 600", grace_seconds=600)
    rig.agent.send(signal.SIGINT)
    rig.wait(lambda: rig.advert.paused)
    assert rig.agent.stop() == 0
    assert rig.portal.ended[claim.attempt].signal == 9


def test_no_job_survives_a_killed_agent(machine):
    family = machine.printed_processes(machine.begin(ESCAPEES + "wait"))
    machine.agent.kill()
    wait_until(lambda: all(map(is_gone, family)))
    machine.reconnected(machine.agent.start)
    assert machine.sandboxes() == []


@pytest.mark.parametrize("mode", MODES)
def test_a_restart_ends_its_own_leftovers_and_not_those_of_another_agent(rig, mode):
    def orphan_a_job(name):
        agent = rig.start(MODES[mode], name=name, state=rig.root / name)
        family = rig.printed_processes(rig.begin("setsid sleep 600 & echo $$ $!; wait"))
        [launcher] = agent.children()
        agent.send(signal.SIGSTOP)
        launcher.kill()
        agent.kill()
        return family

    theirs, mine = orphan_a_job("other"), orphan_a_job("mine")
    assert not any(map(is_gone, mine))
    rig.reconnected(rig.agent.start)
    assert all(map(is_gone, mine))
    assert not any(map(is_gone, theirs))
    rig.start(MODES[mode], name="other", state=rig.root / "other")
    assert all(map(is_gone, theirs))


def test_jobs_are_evicted_and_work_goes_on_when_the_launcher_is_killed(machine):
    claim = machine.begin("setsid sleep 600 & echo $$ $!; wait")
    family = machine.printed_processes(claim)
    machine.agents[0].children()[0].kill()
    assert machine.end_of(claim).outcome is Outcome.EVICTED
    assert all(map(is_gone, family))
    assert machine.run("true").exit_code == 0


@needs_root
def test_jobs_of_two_agents_have_accounts_of_their_own_and_reach_nothing_of_others(rig):
    rig.start(name="first", state=rig.root / "first")
    done = rig.mailbox() / "done"
    first = rig.begin(f"echo $(id -u) $PWD; {until(done)}")
    uid, sandbox = rig.live_log(first).decode().split()
    rig.start()
    neighbour = rig.begin(f"id -u; {until(done)}")
    secrets = f"{sandbox}/job {rig.state}/identity.json {rig.state}/cache/* ../private/logs/*"
    ended = rig.run(f"id -u; id -G; cat {secrets}; ls ..; kill -0 $PPID && echo signalled")
    own_uid, groups = rig.stdout(ended).splitlines()
    assert len({"0", uid, rig.live_log(neighbour).decode().strip(), own_uid}) == 4
    assert groups == own_uid
    assert rig.advert.runs_anyone
    done.touch()


@needs_root
def test_a_file_that_is_not_the_jobs_own_does_not_come_back(rig):
    rig.start()
    folder = rig.mailbox()
    (folder / "secret").write_text("secret")
    (folder / "secret").chmod(0o600)
    ended = rig.run(f"mv {folder}/secret taken")
    assert (ended.exit_code, ended.outputs) == (0, [])
    assert "taken (not the job's own file)" in ended.notices[0]
