import os
import subprocess
from contextlib import suppress

import pytest

from roost.protocol import Checkpointing, Outcome
from tests.agent.rig import until


@pytest.fixture
def small_disk(rig):
    rig.execute.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=8m,nr_inodes=500,mode=755", "small", rig.execute]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    try:
        rig.start("RESERVED_DISK = 2")
        yield rig.execute
    finally:
        subprocess.run(["umount", "--lazy", rig.execute], check=True)


def test_a_full_disk_blames_no_job_and_the_machine_recovers_by_itself(rig, small_disk):
    victim = rig.begin(f"echo ready; until [ -e {small_disk}/full ]; do sleep 0.02; done; exit 1")
    with open(small_disk / "ballast", "wb", buffering=0) as ballast:
        ballast.write(bytes(9 * 2**20))
    (small_disk / "full").touch()
    ended = rig.end_of(victim)
    assert (ended.outcome, "disk was full" in ended.message) == (Outcome.EVICTED, True)
    rig.wait(lambda: "less than 2 MB free" in rig.advert.paused)
    (small_disk / "ballast").unlink()
    rig.wait(lambda: not rig.advert.paused)
    assert rig.run("true").exit_code == 0


def test_a_job_that_ignores_a_failed_write_is_not_taken_for_a_success(rig, small_disk):
    box = rig.mailbox()
    script = f"echo ready; {until(box / 'full')}; head -c 99999 /dev/zero >result; touch {box}/cut"
    careless = rig.begin(f"echo whole >first; {script}; {until(box / 'freed')}; exit 0")
    with open(small_disk / "ballast", "wb", buffering=0) as ballast:
        ballast.write(bytes(9 * 2**20))
    (box / "full").touch()
    rig.wait(lambda: (box / "cut").exists() and rig.advert.paused)
    (small_disk / "ballast").unlink()
    (box / "freed").touch()
    ended = rig.end_of(careless)
    assert (ended.outcome, rig.outputs(ended)["first"]) == (Outcome.EVICTED, b"whole\n")


def test_results_that_find_no_room_on_their_way_out_cost_the_job_nothing(rig, small_disk):
    box = rig.mailbox()
    saver = rig.offer(
        "head -c 5000000 /dev/zero >state; exit 85", checkpointing=Checkpointing(exit_code=85)
    )
    ended = rig.end_of(saver)
    assert (ended.outcome, ended.usage.disk_kb > 9000) == (Outcome.EVICTED, True)
    rig.wait(lambda: not rig.advert.paused)
    writer = rig.begin(f"head -c 99999 /dev/zero >result; echo ready; {until(box / 'full')}")
    with suppress(OSError):
        for number in range(500):
            (small_disk / str(number)).touch()
    (box / "full").touch()
    assert rig.end_of(writer).outcome is Outcome.EVICTED


def test_the_job_that_fills_the_disk_is_evicted_with_its_peak(rig, small_disk):
    ended = rig.run("cat /dev/zero >file; sleep 600")
    assert (ended.outcome, "short of disk" in ended.message) == (Outcome.EVICTED, True)
    assert ended.usage.disk_kb > 6 * 1024


def test_a_job_whose_inputs_do_not_fit_is_given_back(rig, small_disk):
    assert rig.run("true", {"data": os.urandom(9 * 2**20)}).outcome is Outcome.GIVEN_BACK
    assert "No space left" in rig.advert.paused
    assert rig.sandboxes() == []
