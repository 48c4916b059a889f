import os
import subprocess

import pytest

from roost.protocol import Outcome


@pytest.fixture
def small_disk(rig):
    rig.execute.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=8m,mode=755", "small", rig.execute]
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


def test_the_job_that_fills_the_disk_is_evicted_with_its_peak(rig, small_disk):
    ended = rig.run("cat /dev/zero >file; sleep 600")
    assert (ended.outcome, "short of disk" in ended.message) == (Outcome.EVICTED, True)
    assert ended.usage.disk_kb > 6 * 1024


def test_a_job_whose_inputs_do_not_fit_is_given_back(rig, small_disk):
    assert rig.run("true", {"data": os.urandom(9 * 2**20)}).outcome is Outcome.GIVEN_BACK
    assert "No space left" in rig.advert.paused
    assert rig.sandboxes() == []
