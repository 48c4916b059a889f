import grp
import os
import signal
import uuid

import pytest

from agent.errors import AgentError
from agent.platforms.base import Allowance
from agent.platforms.linux.accounts import Accounts
from tests.agent.host import MODES, Host, python, stands_still
from tests.agent.rig import needs_root, until
from tests.e2e.processes import is_gone

TICK = "while :; do echo; sleep 0.01; done"
# The one that prints has left the job's session, its parent and its variables behind.
HIDDEN_TICKER = f"(setsid env -i /bin/sh -c 'echo $$; {TICK}' &); sleep 600"
BURN = "import time\nwhile time.process_time() < 0.25: pass"
needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.fixture(params=MODES)
def host(request):
    with Host(request.param) as host:
        yield host


@pytest.fixture
def limiting_host():
    with Host("best") as host:
        if host.platform.attributes()["JobMemoryLimits"] != "kernel":
            pytest.skip("needs a cgroup with the memory controller")
        yield host


def test_a_suspended_job_stands_still_to_its_last_orphan_while_another_runs(host):
    run, other = host.begin(HIDDEN_TICKER), host.begin(HIDDEN_TICKER)
    host.call(run.container.suspend)
    host.until(lambda: host.sample(run))
    assert any(stands_still(host, run) for _ in range(3))
    before, others_before = run.output, other.output
    host.until(lambda: len(other.output) > len(others_before) + 5)
    assert run.output == before
    host.call(run.container.resume)
    host.until(lambda: run.output != before)


def test_a_job_that_is_suspended_as_it_starts_holds_up_no_other(host):
    run = host.start(TICK)
    host.call(run.container.suspend)
    assert host.run("true").exit.code == 0
    assert any(stands_still(host, run) for _ in range(3))


def test_a_suspended_job_can_be_asked_to_leave(host):
    run = host.begin("trap 'exit 5' TERM; echo ready; while :; do sleep 0.01; done")
    host.call(run.container.suspend)
    host.call(run.container.interrupt, "SIGTERM")
    assert host.until(lambda: run.exit).code == 5


def test_a_suspended_job_can_be_killed_and_the_next_runs(host):
    run = host.begin(HIDDEN_TICKER)
    [orphan] = run.processes()
    host.call(run.container.suspend)
    assert host.end(run).signal == signal.SIGKILL
    assert is_gone(orphan)
    assert host.run("true").exit.code == 0


def test_a_suspended_job_does_not_outlive_the_agent(host):
    run = host.begin(HIDDEN_TICKER)
    [orphan] = run.processes()
    host.call(run.container.suspend)
    host.call(host.platform.close)
    assert is_gone(orphan)


def test_resuming_leaves_alone_what_the_job_had_stopped_itself(host):
    run = host.begin("sleep 600 & kill -STOP $!; echo $!; sleep 600")
    [child] = run.processes()
    host.until(lambda: child.status() == "stopped")
    host.call(run.container.suspend)
    host.call(run.container.resume)
    host.until(lambda: child.status() == "stopped")


@needs_two_cores
def test_a_job_that_widens_its_affinity_stays_off_the_owners_cores(host):
    host.call(host.platform.restrain, Allowance(cores=1))
    run = host.begin(
        python(
            "import os, time; first = len(os.sched_getaffinity(0));"
            "os.sched_setaffinity(0, range(os.cpu_count()));"
            "print(os.getpid(), first, len(os.sched_getaffinity(0)), sep='\\n', flush=True);"
            "time.sleep(600)"
        )
    )
    _, at_first, widened = run.output.split()
    assert at_first == "1"
    assert (widened == "1") is (host.platform.attributes()["JobCoreLimits"] == "cpuset")
    host.platform.measure()
    assert len(run.processes()[0].cpu_affinity()) == 1


@needs_two_cores
def test_a_new_allowance_reaches_the_jobs_that_run(host):
    [process] = host.begin("echo $$; exec sleep 600").processes()
    host.call(host.platform.restrain, Allowance(cores=1, low_priority=True))
    assert (len(process.cpu_affinity()), process.nice()) == (1, 19)
    assert host.run("nice").output == "19\n"
    host.call(host.platform.restrain, Allowance())
    assert set(process.cpu_affinity()) == os.sched_getaffinity(0)
    assert host.run("nice; nproc").output.split() == [
        str(os.nice(0)),
        str(len(process.cpu_affinity())),
    ]


@needs_two_cores
def test_agents_of_one_host_take_different_cores_but_never_the_owners(monkeypatch):
    monkeypatch.setattr("agent.platforms.linux.restraint.CLAIMS", uuid.uuid4().hex)
    all_but_one = len(os.sched_getaffinity(0)) - 1
    with Host("plain") as one, Host("plain") as other:
        for owners_cores, different in ((0, 2), (all_but_one, 1)):
            for host in (one, other):
                host.call(host.platform.restrain, Allowance(cores=1, owners_cores=owners_cores))
            runs = [host.run("grep Cpus_allowed: /proc/self/status") for host in (one, other)]
            assert len({run.output for run in runs}) == different


def test_a_job_that_the_jobs_total_kills_is_not_blamed_for_its_own_limit(limiting_host):
    limiting_host.call(limiting_host.platform.restrain, Allowance(memory_mb=48))
    exit = limiting_host.run(python("b'x' * 2**27"), limit_mb=1000).exit
    assert (exit.signal, exit.crowded_out, exit.out_of_memory) == (9, True, False)


def test_a_short_job_over_its_memory_is_caught_with_no_check_at_all(host):
    exit = host.run(python("b'x' * 2**27"), limit_mb=64).exit
    assert (exit.out_of_memory, exit.crowded_out) == (True, False)
    assert exit.peak_memory_kb > 55 * 1024
    assert not host.run(python("b'x' * 2**25"), limit_mb=64).exit.out_of_memory


def test_a_peak_is_the_jobs_own_and_not_the_launchers_or_its_forerunners(host):
    assert 60 * 1024 < host.run(python("b'x' * 2**26")).exit.peak_memory_kb < 80 * 1024
    assert host.run("true").exit.peak_memory_kb < 3 * 1024


def test_files_that_a_job_writes_and_removes_are_not_memory(host):
    exit = host.run("head -c 24000000 /dev/zero >f; rm f", limit_mb=32).exit
    assert (exit.code, exit.out_of_memory) == (0, False)
    assert exit.peak_memory_kb < 8 * 1024


def test_a_mapped_file_is_not_held_against_a_job(host):
    source = (
        "import mmap, time; f = open('f', 'w+b'); f.truncate(2**26);"
        "m = mmap.mmap(f.fileno(), 0); m.find(b'x'); print(flush=True); time.sleep(600)"
    )
    run = host.begin(python(source), limit_mb=32)
    assert not host.sample(run).out_of_memory
    assert not host.end(run).out_of_memory


def test_the_peak_of_a_short_jobs_processes_is_their_sum(limiting_host):
    worker = f"python3 -S -c \"import os; x = b'x' * 2**25; os.system('touch $n; {until('go')}')\""
    script = f"for n in a b; do {worker} & done; {until('a')}; {until('b')}; touch go; wait"
    assert limiting_host.run(script).exit.peak_memory_kb > 64 * 1024


def test_cpu_time_includes_an_orphan_that_has_ended_and_no_other_job(host):
    orphan = f"(setsid env -i /usr/bin/python3 -S -c '{BURN}' & echo $! >pid)"
    run = host.run(f"{orphan}; while [ -e /proc/$(cat pid) ]; do sleep 0.1; done")
    assert run.exit.cpu_seconds >= 0.25
    after = host.run("true").exit
    assert after.cpu_seconds < 0.1
    total = run.exit.cpu_seconds + after.cpu_seconds
    assert host.platform.sense().job_seconds == pytest.approx(total)


def test_a_deleted_file_that_is_still_open_counts_as_disk(host):
    run = host.begin("exec 3>f; rm f; head -c 2000000 /dev/zero >&3; echo; sleep 600")
    host.platform.measure()
    assert run.container.hidden_disk_bytes() == 2_000_000


@needs_root
def test_job_groups_open_a_share_to_jobs_and_to_the_test_of_a_path():
    group = grp.getgrnam("daemon")
    with Host("best", job_groups=(group.gr_name, "4242")) as member, Host("best") as stranger:
        share = member.root / "share"
        share.mkdir()
        os.chown(share, 0, group.gr_gid)
        share.chmod(0o2770)
        hosts = (member, stranger)
        assert [each.call(each.platform.can_read, str(share)) for each in hosts] == [True, False]
        runs = [each.run(f"id -G; echo 1 >'{share}/result'") for each in hosts]
        assert [run.exit.code == 0 for run in runs] == [True, False]
        assert {str(group.gr_gid), "4242"} == set(runs[0].output.split()[1:])
        assert (share / "result").stat().st_mode & 0o060 == 0o060


def test_a_group_that_does_not_exist_is_refused_by_name():
    with pytest.raises(AgentError, match='JOB_GROUPS lists "no-such-lab"'):
        Accounts("agent", range(70000, 70032), ["no-such-lab"])


def test_only_a_file_or_a_folder_can_be_read():
    with Host("plain") as host:
        (host.root / "file").touch()
        os.mkfifo(host.root / "pipe")
        names = ("file", ".", "pipe", "absent", "a\0b")
        found = [host.call(host.platform.can_read, f"{host.root}/{name}") for name in names]
        assert found == [True, True, False, False, False]


def test_a_share_that_does_not_answer_is_unreadable_and_is_tried_once(monkeypatch):
    with Host("plain") as host:
        tries, back = host.root / "tries", host.root / "back"
        hanging = f"echo >>'{tries}'; until [ -e '{back}' ]; do sleep 0.02; done"
        monkeypatch.setattr("agent.platforms.linux.system.TRY_READING", hanging)
        assert not any(host.call(host.platform.can_read, "/share", 0.05) for _ in range(3))
        host.until(tries.exists)
        assert tries.read_text() == "\n"
        back.touch()
        assert host.call(host.platform.can_read, "/share", 60)
