import os
import stat
import subprocess
import sys

import pytest

from roost import protocol as p
from tests.agent.rig import PLAIN, needs_root, until


def refusal(agent):
    assert agent.wait() == 2
    return agent.output().splitlines()[-1]


def test_a_machine_enrols_once_and_keeps_its_credential_private(rig):
    rig.start(token=None, ROOST_JOIN_TOKEN="join-token\r\n").stop()
    assert stat.S_IMODE((rig.state / "identity.json").stat().st_mode) == 0o600
    rig.start(token="spent", name="renamed")
    assert list(rig.portal.credentials) == ["m"]
    assert "enrolled as m" in rig.agent.output()


def test_a_missing_or_bad_token_and_a_taken_name_are_explained(rig):
    assert "ROOST_JOIN_TOKEN" in refusal(rig.launch(token=None))
    assert "token is not known" in refusal(rig.launch(token="wrong"))
    rig.portal.credentials["m"] = "another"
    assert "m is taken" in refusal(rig.launch())
    rig.start(name="free")


def test_an_address_that_is_no_portal_is_explained(rig):
    assert "Check the address" in refusal(rig.launch(url=f"{rig.portal.url}/elsewhere"))
    assert "http://HOST:8000" in refusal(rig.launch(url="portal:8000"))


def test_a_state_folder_serves_one_agent(rig):
    rig.start()
    assert "in use by another agent" in refusal(rig.launch())


def test_a_bad_configuration_is_refused_with_its_place(rig):
    assert ".conf:6: NUM_CPUS must be a number" in refusal(rig.launch("num_cpus = four"))


@needs_root
def test_a_machine_whose_jobs_cannot_reach_their_scratch_folder_takes_none_and_says_why(rig):
    (rig.root / "closed").mkdir(mode=0o700)
    rig.start(f"EXECUTE = {rig.root}/closed/execute")
    assert "chmod o+x" in rig.advert.paused
    assert rig.run("true").outcome is p.Outcome.GIVEN_BACK


def test_the_default_scratch_folder_is_reached_though_the_state_folder_is_closed(rig):
    (rig.root / "closed").mkdir(mode=0o700)
    rig.start("EXECUTE =", state=rig.root / "closed/state")
    assert rig.run('cat "$_CONDOR_JOB_AD"').exit_code == 0


def test_a_revoked_agent_ends_its_jobs_and_says_so(rig):
    rig.start()
    [job] = rig.printed_processes(rig.begin("echo $$; exec sleep 600"))
    rig.portal.credentials.clear()
    rig.portal.hang_up()
    assert "revoked" in refusal(rig.agent)
    assert not job.is_running()


def test_an_agent_whose_identity_is_taken_over_says_so(rig):
    rig.start()
    rig.wait(lambda: rig.portal.heard(p.Heartbeat))
    rig.portal.hang_up(p.CLOSE_REPLACED)
    assert "cloned" in refusal(rig.agent)


def test_an_agent_waits_for_a_portal_that_is_down(rig):
    rig.portal.stop()
    agent = rig.launch()
    rig.wait(lambda: "Connection refused" in agent.output())
    assert agent.stop() == 0
    agent.start()
    rig.reconnected(rig.portal.start)


def test_the_advert_describes_the_machine(rig):
    rig.start(
        PLAIN + 'Site = "lab"\nSTARTD_ATTRS = Site\nFILESYSTEM_DOMAIN = nfs\nSTART = Cpus > 1'
    )
    ad = rig.advert.ad
    assert (ad["OpSys"], ad["TotalCpus"], ad["HasPython"]) == ('"LINUX"', "4.0", "true")
    assert (ad["Site"], ad["FileSystemDomain"], ad["Start"]) == ('"lab"', '"nfs"', "Cpus > 1")
    [slot] = rig.advert.slots
    assert (slot.cpus, slot.memory_mb, slot.disk_kb, slot.static) == (4, 4096, 10 * 2**20, False)
    assert not rig.advert.runs_anyone
    rig.portal.tell(p.Configure(revision="7"))
    rig.wait(lambda: rig.advert.revision == "7")


def test_an_agent_without_accounts_runs_anyones_jobs_only_when_told_to(rig):
    rig.start(PLAIN + "TRUST_ALL_USERS = True")
    assert rig.advert.runs_anyone


def test_a_job_that_start_refuses_is_given_back(rig):
    rig.start('START = TARGET.Project =?= "x" && Owner == "alice" && RequestCpus < Cpus')
    assert rig.run("true").outcome is p.Outcome.GIVEN_BACK
    assert rig.run("true", job_ad={"Project": '"x"'}).outcome is p.Outcome.EXITED


def test_a_claim_ahead_is_given_back_when_no_room_comes_free(rig):
    rig.start()
    blocker = rig.begin("echo ready; sleep 600", cpus=3)
    assert rig.run("true", cpus=2, ahead=True).outcome is p.Outcome.GIVEN_BACK
    assert rig.run("true", ahead=True).outcome is p.Outcome.EXITED
    assert blocker.attempt not in rig.portal.ended


def test_a_machine_that_is_short_of_disk_pauses_and_says_why(rig):
    rig.start("RESERVED_DISK = 100000TB")
    assert "MB free" in rig.advert.paused
    assert rig.run("true").outcome is p.Outcome.GIVEN_BACK


def test_a_job_and_its_log_carry_on_across_a_restart_of_the_portal(rig):
    rig.start()
    box = rig.mailbox()
    script = f"echo 1; {until(box / 'down')}; echo 2; touch {box}/2; {until(box / 'up')}"
    claim = rig.begin(script)
    rig.portal.stop()
    (box / "down").touch()
    rig.wait((box / "2").exists)
    rig.reconnected(rig.portal.start)
    assert rig.portal.heard(p.Hello)[-1].attempts == [claim.attempt]
    rig.wait(lambda: rig.live_log(claim) == b"1\n2\n")
    (box / "up").touch()
    assert rig.end_of(claim).exit_code == 0


@pytest.mark.parametrize("mishap", ["hang-up", "kill"])
def test_a_result_is_sent_again_until_it_is_acknowledged(rig, mishap):
    rig.start()
    rig.portal.acknowledging = False
    claim = rig.offer("seq 20000 >big; echo out")
    first = rig.end_of(claim)
    outputs = rig.outputs(first)
    rig.portal.ended.clear()
    if mishap == "kill":
        rig.agent.kill()
        rig.portal.blobs.clear()
    rig.portal.acknowledging = True
    rig.reconnected(rig.agent.start if mishap == "kill" else rig.portal.hang_up)
    assert rig.portal.heard(p.Hello)[-1].attempts == [claim.attempt]
    assert (rig.end_of(claim), rig.outputs(first)) == (first, outputs)
    rig.portal.messages.clear()
    rig.wait(lambda: p.Heartbeat(attempts=[], seen=0) in rig.portal.messages)


def test_a_claim_that_comes_twice_runs_once(rig):
    rig.start()
    box = rig.mailbox()
    rig.portal.acknowledging = False
    claim = rig.claim(f"mktemp -p {box}")
    rig.portal.offer(claim, claim)
    rig.end_of(claim)
    rig.portal.offer(claim)
    rig.run("true", cpus=4)
    assert len(list(box.iterdir())) == 1
    rig.agent.kill()


def test_many_jobs_share_one_download_and_a_damaged_copy_is_fetched_again(rig):
    rig.start("NUM_CPUS = 8")
    files = {"large": os.urandom(5 * 2**20), "small": "s"}
    claims = [rig.claim("cksum large small", files) for _ in range(8)]
    rig.portal.offer(*claims)
    [sums] = {rig.stdout(rig.end_of(claim)) for claim in claims}
    assert set(rig.portal.downloads.values()) == {1}
    for blob in (rig.state / "cache").iterdir():
        blob.write_bytes(bytes(blob.stat().st_size))
    assert rig.stdout(rig.run("cksum large small", files)) == sums


def test_the_agent_imports_nothing_of_the_portal_or_the_client():
    code = "import sys, agent.startup; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"django", "portal", "click", "rich", "openpyxl"} & set(loaded)
