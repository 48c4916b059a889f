"""A real agent under an ordinary account: with no cgroup, and with one that is delegated to it."""

import os
import shlex
import sys
import sysconfig
import uuid
from pathlib import Path

import pytest

from agent.platforms.linux import cgroups
from agent.platforms.linux.cgroup import Version2
from roost.protocol import Configure, Outcome, Progress, Stop
from tests.agent.rig import ESCAPEES, Rig, needs_root
from tests.e2e.processes import is_gone, wait_until
from tests.programs import require

pytestmark = needs_root
NOBODY = 65534


def python_as_nobody(folder, cgroup):
    """The tests' own Python may lie in root's home, so the agent gets it mounted elsewhere."""
    sources = {
        "python": sys.base_prefix,
        "site": sysconfig.get_path("purelib"),
        "project": Path(__file__).parents[2],
    }
    steps = [f"echo $$ >{shlex.quote(str(cgroup))}/cgroup.procs"] if cgroup else []
    for name, source in sources.items():
        (folder / name).mkdir()
        steps.append(shlex.join(["mount", "--bind", "-o", "ro", str(source), str(folder / name)]))
    return [
        *(require("unshare"), "--mount", "sh", "-ec", "; ".join([*steps, 'exec "$@"']), "sh"),
        *(require("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env"),
        *(f"PYTHONPATH={folder}/project:{folder}/site", f"LD_LIBRARY_PATH={folder}/python/lib"),
        f"{folder}/python/bin/python{sysconfig.get_python_version()}",
    ]


def delegate():
    """As systemd does for Delegate=yes."""
    homes = [homes for homes, version in cgroups.choices() if version is Version2]
    if not homes:
        pytest.skip("needs a cgroup v2 that root may write")
    cgroup = Path(homes[0]["freezer"], f"roost-test-{uuid.uuid4().hex}")
    cgroup.mkdir()
    for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
        os.chown(cgroup / name, NOBODY, NOBODY)
    return cgroup


@pytest.fixture(scope="module", params=["process tree", "cgroup v2"])
def machine(request):
    cgroup = delegate() if request.param == "cgroup v2" else None
    try:
        with Rig() as rig:
            rig.python, rig.expected = python_as_nobody(rig.root, cgroup), request.param
            os.chown(rig.root, NOBODY, NOBODY)
            rig.start()
            yield rig
    finally:
        for folder, _, _ in os.walk(cgroup, topdown=False) if cgroup else ():
            os.rmdir(folder)


def test_the_machine_says_what_is_in_force_and_takes_only_its_owners_jobs(machine):
    ad = machine.advert.ad
    assert (ad["JobContainment"], ad["JobAccounts"]) == (f'"{machine.expected}"', "false")
    assert not machine.advert.runs_anyone
    uid, *places = machine.stdout(machine.run("id -u; cat /proc/self/cgroup")).split()
    assert uid == str(NOBODY)
    assert any("/job-" in place for place in places) is (machine.expected == "cgroup v2")


def test_a_suspended_job_is_stopped_with_no_survivor(machine):
    claim = machine.begin(ESCAPEES + "wait")
    family = machine.printed_processes(claim)
    machine.portal.tell(Configure(standing="paused"))
    machine.wait(lambda: any(each.state == "suspended" for each in machine.portal.heard(Progress)))
    machine.portal.tell(Stop(attempts=[claim.attempt]))
    assert machine.end_of(claim).signal == 15
    assert all(map(is_gone, family))
    machine.portal.tell(Configure(revision="active"))
    machine.wait(lambda: machine.advert.revision == "active")


def test_a_short_job_over_its_memory_is_told_what_to_ask_for(machine):
    files = {"hog.py": "b'x' * 2**27"}
    ended = machine.run(files=files, executable="hog.py", memory_mb=64, memory_is_limit=True)
    assert (ended.outcome, "request_memory = " in ended.message) == (Outcome.OVER_MEMORY, True)


def test_a_sandbox_that_a_job_has_locked_is_still_removed(machine):
    assert machine.run("mkdir -p a/b; touch a/b/c; chmod 0 a/b a .").exit_code == 0
    assert machine.sandboxes() == []


def test_no_job_survives_a_killed_agent(machine):
    family = machine.printed_processes(machine.begin(ESCAPEES + "wait"))
    machine.agent.kill()
    wait_until(lambda: all(map(is_gone, family)))
    machine.reconnected(machine.agent.start)
    assert machine.sandboxes() == []
