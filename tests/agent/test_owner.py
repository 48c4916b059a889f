"""A real agent under its owner's rules, against the fake portal."""

import os
import sys
from pathlib import Path

import psutil
import pytest

from roost import protocol as p
from tests.agent.rig import all_gone, needs_root, until

QUICK = "POLLING_INTERVAL = 0.2\n"
needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


def probe(rig, name, script, **settings):
    """Lines that run a shell script as a probe."""
    file = rig.root / f"{name}.sh"
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)
    settings = {"EXECUTABLE": file, "PERIOD": "0.2s", **settings}
    lines = "".join(f"STARTD_CRON_{name}_{key} = {text}\n" for key, text in settings.items())
    return f"STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) {name}\n{lines}"


def flag(rig):
    """A file, and the lines by which the attribute Flag says whether it exists."""
    file = rig.root / "flag"
    return file, probe(rig, "flag", f"[ -e {file} ] && echo Flag=true || echo Flag=false")


def reach(rig, claim, state):
    def states():
        return [
            each.state for each in rig.portal.heard(p.Progress) if each.attempt == claim.attempt
        ]

    rig.wait(lambda: states()[-1:] == [state], f"a {state} job")


def test_a_pause_suspends_jobs_and_refuses_new_ones(rig):
    rig.start()
    go = rig.mailbox() / "go"
    claim = rig.begin(f"echo; {until(go)}")
    rig.portal.tell(p.Configure(standing="paused"))
    reach(rig, claim, "suspended")
    go.touch()
    assert rig.run("true").outcome is p.Outcome.GIVEN_BACK
    assert claim.attempt not in rig.portal.ended
    rig.portal.tell(p.Configure())
    assert rig.end_of(claim).exit_code == 0


def test_policy_holds_while_the_portal_is_down(rig):
    file, lines = flag(rig)
    rig.start(lines + "PREEMPT = Flag")
    claim = rig.begin("echo $$; exec sleep 600")
    pids = rig.live_log(claim).split()
    rig.portal.stop()
    file.touch()
    rig.wait(lambda: all_gone(pids), "the eviction")
    rig.reconnected(rig.portal.start)
    assert "PREEMPT" in rig.end_of(claim).message


def test_an_outranked_job_has_its_retirement_time(rig):
    rig.start(QUICK + "MAXJOBRETIREMENTTIME = 1")
    claim = rig.begin("echo; exec sleep 600")
    rig.portal.tell(p.Evict(attempts=[claim.attempt]))
    ended = rig.end_of(claim)
    assert (ended.outcome, ended.usage.run_seconds >= 0.99) == (p.Outcome.EVICTED, True)


def test_the_start_limit_holds_for_claims_that_arrive_together(rig):
    rig.start("JOB_START_COUNT = 2\nJOB_START_DELAY = 0.5")
    # The kernel's own record of when each process was made, in hundredths of a second.
    claims = [rig.claim("cut -d' ' -f22 /proc/$$/stat") for _ in range(4)]
    rig.portal.offer(*claims)
    born = sorted(int(rig.stdout(rig.end_of(claim))) for claim in claims)
    assert min(born[2] - born[0], born[3] - born[1]) >= os.sysconf("SC_CLK_TCK") / 2


@needs_two_cores
@pytest.mark.parametrize("mode", ["", "USE_CGROUPS = false"])
def test_a_job_cannot_use_the_cores_that_are_left_to_the_owner(rig, mode):
    rig.start(f"NUM_CPUS = $(DETECTED_CPUS)\nRESERVED_CPUS = $(DETECTED_CPUS) - 1\n{mode}")
    assert rig.advert.slots[0].cpus == 1
    assert rig.stdout(rig.run("unset OMP_NUM_THREADS OMP_THREAD_LIMIT; nproc")) == "1\n"


def test_bad_probes_harm_neither_jobs_nor_a_good_probe(rig):
    file, lines = flag(rig)
    pids = rig.root / "pids"
    lines += probe(rig, "hangs", f"sleep 600 & echo $! >> {pids}; wait", KILL="true")
    lines += probe(rig, "floods", "exec yes no assignment", MODE="WaitForExit")
    lines += probe(rig, "fails", f"[ -e {file} ] && exit 3; echo Size = 5", PREFIX="my")
    lines += probe(rig, "absent", "", EXECUTABLE="/absent")
    lines += probe(rig, "meddles", "echo Start = false")
    rig.start(lines)
    rig.wait(lambda: "mySize" in rig.advert.ad)
    file.touch()
    rig.wait(lambda: rig.advert.ad["Flag"] == "true")
    said = ("hangs did not end", "fails failed with exit code 3", "absent cannot be started")
    rig.wait(lambda: all(each in " ".join(rig.advert.config_problems) for each in said))
    assert (rig.advert.ad["mySize"], rig.run("true").exit_code) == ("5", 0)
    rig.agent.stop()
    assert all_gone(pids.read_text().split())


def test_a_probe_that_keeps_running_reports_to_the_slots_that_it_names(rig):
    script = "printf 'SlotID = 2\\nHot = true\\n- two\\n'; exec sleep 600"
    rig.start("NUM_SLOTS = 2\n" + probe(rig, "heat", script, MODE="WaitForExit"))
    rig.wait(lambda: [slot.ad.get("Hot") for slot in rig.advert.slots] == [None, "true"])


@needs_root
def test_a_data_set_counts_only_while_a_jobs_account_can_read_it(rig):
    (folder := rig.root / "genome").mkdir(mode=0o700)
    rig.start(f"{QUICK}DATASET_genome = {folder}")
    assert rig.advert.ad["HasDataset_genome"] == "false"
    folder.chmod(0o755)
    rig.wait(lambda: rig.advert.ad.get("Dataset_genome") == f'"{folder}"')
    folder.rmdir()
    rig.wait(lambda: "Dataset_genome" not in rig.advert.ad)


def test_edits_apply_live_and_the_last_good_ones_outlive_a_restart(rig):
    rig.start()
    file = rig.root / "0.conf"
    good = p.Configure(revision="1", layers=[p.Layer(name="pool", text="MAX_JOBS = 3")])
    rig.portal.tell(good)
    file.write_text(file.read_text() + "\nNUM_CPUS = 2")
    rig.wait(lambda: (rig.advert.max_jobs, rig.advert.slots[0].cpus) == (3, 2))
    bad = p.Layer(name="pool", text="\nSLOT_TYPE_1 = cpus=9")
    rig.portal.tell(p.Configure(revision="2", layers=[bad]))
    rig.wait(lambda: rig.advert.revision == "2")
    assert rig.advert.config_refused
    assert rig.advert.config_problems[0].startswith("pool:2: SLOT_TYPE_1 does not fit")
    file.write_text("NUM_CPUS = many")
    rig.reconnected(rig.agent.restart)
    assert (rig.advert.max_jobs, rig.advert.slots[0].cpus) == (3, 2)
    assert f"{file}:1: NUM_CPUS" in rig.advert.config_problems[0]


def test_foreign_load_suspends_a_job_and_its_own_does_not(rig):
    """Other programs on the host add foreign load, so the agent is shown a host of the test's."""
    busy = rig.root / "foreign"
    busy.write_text("0")
    (rig.root / "sitecustomize.py").write_text(
        Path(__file__).with_name("quiet_host.py").read_text()
    )
    policy = "SUSPEND = ForeignLoadAvg > 0.5\nCONTINUE = ForeignLoadAvg < 0.2\n"
    rig.start(
        QUICK + policy, PYTHONPATH=f"{rig.root}:{Path(__file__).parents[2]}", FOREIGN=str(busy)
    )
    claim = rig.begin("echo $$; while :; do :; done")
    [job] = rig.printed_processes(claim)
    rig.wait(lambda: sum(job.cpu_times()[:2]) > 1.5, "the job's own load")
    assert "suspended" not in [each.state for each in rig.portal.heard(p.Progress)]
    busy.write_text("2")
    reach(rig, claim, "suspended")
    busy.write_text("0")
    reach(rig, claim, "running")


def test_a_real_foreign_program_is_sensed(rig):
    rig.start(QUICK + "SUSPEND = ForeignLoadAvg > 0.15")
    claim = rig.begin("echo; exec sleep 600")
    with psutil.Popen([sys.executable, "-c", "while True: pass"]) as burner:
        try:
            reach(rig, claim, "suspended")
        finally:
            burner.kill()


def test_a_checkpoint_carries_the_logs_to_the_next_machine(rig):
    rig.start()
    plan = p.Checkpointing(exit_code=85, files=["n"])
    first = rig.offer(
        "[ -e n ] && exit; touch n; echo one; echo 1 >&2; exit 85", checkpointing=plan
    )
    rig.end_of(first)
    [saved] = rig.portal.heard(p.Checkpoint)
    restored = [rig.file(path, data) for path, data in rig.outputs(saved).items()]
    ended = rig.run("ls; echo 2 >&2", checkpointing=plan, restored=restored)
    assert (rig.stdout(ended), rig.portal.read(ended.stderr)) == ("one\njob\nn\n", b"1\n2\n")
    assert list(rig.outputs(ended)) == ["n"]
