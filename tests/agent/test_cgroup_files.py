"""Version 2's controllers, against plain files laid out as the kernel documents them."""

import os

import pytest

from agent.platforms.base import Allowance
from agent.platforms.linux import cgroups
from agent.platforms.linux.cgroup import Version2
from agent.platforms.linux.tally import Reaped, Tally

MB = 2**20
LIMITS = ("memory.max", "memory.swap.max", "cpu.max", "cpu.weight", "cgroup.subtree_control")


def lay_out(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def delegated(home, controllers, others=""):
    facts = {"cgroup.controllers": controllers, "cgroup.procs": f"{os.getpid()}\n{others}"}
    lay_out(home, {**facts, "cgroup.type": "domain", "cgroup.subtree_control": ""})
    lay_out(home / cgroups.AGENTS_LEAF, {"cgroup.procs": ""})
    cpuset = ["cpuset.cpus"] if "cpuset" in controllers else []
    lay_out(home / "jobs", dict.fromkeys([*LIMITS, *cpuset], ""))
    homes = dict.fromkeys(cgroups.FOR_EACH_JOB + cgroups.FOR_ALL_JOBS, str(home))
    return cgroups.Cgroups("jobs", homes, Version2)


def test_an_agent_alone_in_its_cgroup_steps_aside_and_hands_memory_down(tmp_path):
    assert "memory" in delegated(tmp_path, "cpu memory pids").controllers
    assert (tmp_path / cgroups.AGENTS_LEAF / "cgroup.procs").read_text() == "0"
    for folder in (tmp_path, tmp_path / "jobs"):
        assert (folder / "cgroup.subtree_control").read_text() == "+memory"


def test_an_agent_that_shares_its_cgroup_changes_nothing_there_and_claims_no_controller(tmp_path):
    groups = delegated(tmp_path, "cpuset cpu memory", others="1\n")
    groups.restrain(Allowance(cores=1, low_priority=True), [0], [])
    assert groups.controllers.isdisjoint({"memory", "cpu", "cpuset"})
    assert (tmp_path / "cgroup.subtree_control").read_text() == ""


@pytest.mark.parametrize(
    ("controllers", "pinned", "quota"),
    [("cpuset cpu memory", True, "max 100000"), ("cpu memory", False, "200000 100000")],
)
def test_cores_are_kept_by_a_cpuset_or_else_by_a_quota(tmp_path, controllers, pinned, quota):
    groups = delegated(tmp_path, controllers)
    assert groups.restrain(Allowance(2, 1024, low_priority=True), [6, 7], []) is pinned
    written = [(tmp_path / "jobs" / name).read_text() for name in LIMITS[:4]]
    assert written == [str(1024 * MB), "0", quota, "1"]


def test_a_peak_leaves_out_the_file_cache_and_the_kernel_but_not_shared_memory(tmp_path):
    now = f"anon 0\nfile {50 * MB}\nkernel {2 * MB}\nshmem {10 * MB}\n"
    lay_out(tmp_path, {"memory.peak": f"{142 * MB}\n", "memory.stat": now})
    tally = Tally(Version2({"memory": str(tmp_path)}), None)
    assert tally.peak_kb() == 100 * 1024
    tally.add(Reaped(0, 0, io_bytes=60 * MB))
    assert tally.peak_kb() == 80 * 1024


@pytest.mark.parametrize("own", [0, 1])
def test_a_kill_is_the_jobs_own_fault_only_if_its_own_limit_ran_out(tmp_path, own):
    lay_out(tmp_path, {"memory.events": f"low 0\nhigh 0\nmax 12\noom {own}\noom_kill 1\n"})
    cgroup = Version2({"memory": str(tmp_path)})
    assert (cgroup.killed_for_memory(), cgroup.reached_limit()) == (True, bool(own))
