"""A workflow's logs, by which scripts that were written for DAGMan wait for it."""

import pytest

from portal.jobs import actions, submission
from roost.submit.source import Source
from roost.userlog.reading import LogReader
from tests.dispatch.simulation import upload
from tests.follower.test_feed import Reader

htcondor = pytest.importorskip("htcondor2")
NODE = b"executable = run.sh\nlog = job.log\nqueue"
CHAIN = "JOB A n.sub\nJOB B n.sub\nPARENT A CHILD B\n"


def submit(desk, text):
    folder = upload(desk.sim.user, {"n.sub": NODE})
    batch = desk.sim.do(submission.submit, desk.sim.user, folder, Source(text, name="w.dag"))
    desk.following.add(batch.pk, desk.folder)
    return batch


def own_log(desk):
    with htcondor.JobEventLog(str(desk.folder / "w.dag.dagman.log")) as log:
        return [(each["EventTypeNumber"], each.get("ReturnValue")) for each in log.events(0)]


def endings(desk):
    """Each node with the codes of its submits and its ends."""
    names, found = {}, {}
    for event in LogReader(desk.folder / "w.dag.nodes.log").read():
        if event.code == 0:
            names[event.proc] = event.lines[0].removeprefix("    DAG Node: ")
        if event.code in (0, 5, 9):
            found.setdefault(names[event.proc], []).append(event.code)
    return found


def test_nodes_share_the_folder_and_the_logs_tell_of_all_but_scripts(desk, sim):
    machine = sim.machine()
    submit(desk, f"{CHAIN}SCRIPT POST A run.sh\nJOB C n.sub NOOP")
    assert own_log(desk) == [(0, None), (1, None)]
    machine.end(files={"state": b"A"}, exit_code=1)
    machine.end()
    machine.end(files={"state": b"B"})
    desk.follow()
    assert (desk.files(), own_log(desk)[2:]) == ({"state": b"B"}, [(5, 0)])
    assert endings(desk) == {"A": [0, 5], "B": [0, 5], "C": [0, 9]}
    assert [code for _, code in desk.codes()] == [0, 0, 1, 5, 1, 5]


def test_a_run_after_a_failure_is_logged_as_another(desk, sim):
    machine, batch = sim.machine(), submit(desk, CHAIN)
    machine.end(exit_code=7)
    desk.follow()
    sim.do(actions.rerun, sim.user, batch)
    desk.following.add(batch.pk)
    assert own_log(desk)[2:] == [(5, 1), (0, None), (1, None)]
    sim.do(actions.remove, sim.user, batch)
    desk.follow()
    assert own_log(desk)[5:] == [(9, None)]
    assert endings(desk) == {"A": [0, 5, 0, 9], "B": [0, 9, 0, 9]}


def test_the_jobs_of_a_file_that_a_node_writes_are_logged_too(desk, sim):
    machine = sim.machine()
    submit(desk, "JOB A n.sub\nSUBDAG EXTERNAL S late.dag\nPARENT A CHILD S")
    machine.end(files={"late.dag": b"JOB X n.sub"})
    machine.end()
    desk.follow()
    assert (endings(desk)["X"], own_log(desk)[-1]) == ([0, 5], (5, 0))


@pytest.mark.parametrize(("verdict", "kind"), [(0, "completed"), (1, "failed")])
def test_a_result_is_told_as_its_post_script_has_judged_it(desk, sim, verdict, kind):
    machine, batch = sim.machine(), submit(desk, f"{CHAIN}SCRIPT POST B run.sh")
    early, late = (Reader(sim.user, batch, only="results") for _ in range(2))
    machine.end()
    machine.end(exit_code=1)
    assert (early.kinds(), early.kinds()) == ([("completed", 0)], [])
    machine.end(exit_code=verdict)
    assert early.kinds() == late.kinds()[1:] == [(kind, 1), (kind, 2)]


@pytest.mark.parametrize("is_prompt", [True, False])
def test_what_nodes_write_side_by_side_is_kept_and_told_of(desk, sim, is_prompt):
    nodes = "".join(f"JOB {name} n.sub\n" for name in "PABZ")
    edges = "PARENT P CHILD A B\nPARENT A B CHILD Z\nSCRIPT POST Z run.sh"
    machine, batch = sim.machine(), submit(desk, nodes + edges)
    for files in ({"r": b"P"}, {"r": b"A"}, {"r": b"B"}, {"z": b"job"}, {"z": b"post"}):
        machine.end(files=files)
        if is_prompt or not machine.claims:
            desk.follow()
    assert desk.files() == {"r": b"B", f"{batch.pk}.1/r": b"A", "z": b"post"}
    assert '"r" was written differently' in desk.following.list(all=True)[0].remark
