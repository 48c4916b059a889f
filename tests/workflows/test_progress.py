"""Nodes run in their order, whatever their owner does to the batch meanwhile."""

import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from portal.jobs import actions
from tests.dispatch.simulation import counts, job

DIAMOND = """
JOB A a.sub
JOB B a.sub
JOB C a.sub
JOB D a.sub
PARENT A CHILD B C
PARENT B C CHILD D
"""


def test_a_node_starts_once_all_its_parents_have_succeeded(flow):
    batch = flow.start(DIAMOND)
    assert (batch.name, batch.total, flow.running) == ("w.dag", 4, ["A"])
    flow.end("A")
    assert flow.running == ["B", "C"]
    assert flow.why(batch, 3).message == 'It waits for nodes "B" and "C".'
    flow.end("B")
    assert (flow.why(batch, 3).code, flow.running) == ("parent", ["C"])
    assert flow.nodes == {"A": "done", "B": "done", "C": "running", "D": "waiting"}
    assert flow.run_out() == ["C", "D"]
    assert (flow.detail.state, flow.detail.exit_code) == ("succeeded", 0)


def test_after_a_failure_a_rerun_does_only_what_is_left(flow):
    batch = flow.start(DIAMOND)
    flow.end("A")
    flow.end("B", 1)
    assert job(batch, 3).reason == 'It cannot run, because node "B" failed.'
    flow.end("C")
    assert counts(batch) == {"completed": 2, "failed": 1, "removed": 1}
    assert (flow.detail.state, batch.untold) == ("failed", True)
    assert flow.act(actions.rerun) == 2
    assert flow.run_out() == ["B", "D"]
    assert flow.act(actions.rerun, failed_only=True) == 0
    assert flow.act(actions.rerun) == 4
    assert flow.run_out() == ["A", "B", "C", "D"]


def test_a_rerun_of_one_job_takes_its_descendants_along(flow):
    flow.start(DIAMOND)
    for name in "ABC":
        flow.end(name)
    flow.act(actions.rerun, [1])
    assert flow.run_out() == ["B", "D"]


def test_the_batch_comes_to_rest_behind_a_held_node(flow):
    batch = flow.start(DIAMOND)
    flow.end("A")
    flow.act(actions.hold, [1])
    assert counts(batch) == {"idle": 1, "running": 1, "held": 1, "completed": 1}
    flow.end("C")
    assert counts(batch) == {"held": 2, "completed": 2}
    assert (flow.detail.state, batch.untold) == ("held", True)
    assert 'node "B" is held' in job(batch, 3).reason
    flow.act(actions.release, [1])
    assert flow.run_out() == ["B", "D"]


def test_a_hold_of_the_batch_keeps_the_order(flow):
    flow.start(DIAMOND)
    assert flow.act(actions.hold) == 4
    assert flow.running == []
    assert flow.act(actions.release) == 4
    assert flow.running == ["A"]


def test_a_job_that_is_removed_before_its_turn_fails_its_node(flow):
    flow.start(DIAMOND)
    flow.act(actions.remove, [1])
    assert flow.run_out() == ["A", "C"]
    assert flow.nodes == {"A": "done", "B": "failed", "C": "done", "D": "cancelled"}


def test_final_runs_after_a_removal_and_a_second_one_ends_it(flow):
    files = {"f.sub": "executable = run.sh\narguments = $(DAG_STATUS)\nqueue"}
    batch = flow.start(DIAMOND + "FINAL F f.sub", files)
    assert flow.act(actions.remove) == 4
    assert flow.claim("F").arguments == ["4"]
    assert flow.act(actions.remove) == 1
    assert (counts(batch), flow.detail.state) == ({"removed": 5}, "removed")
    flow.act(actions.rerun)
    assert flow.run_out() == ["A", "B", "C", "D", "F"]


def test_an_abort_stops_the_nodes_that_run(flow):
    batch = flow.start(DIAMOND + "ABORT-DAG-ON B 9 RETURN 2\nRETRY B 3")
    flow.end("A")
    flow.end("B", 9)
    assert (flow.running, flow.detail.state, flow.detail.exit_code) == ([], "aborted", 2)
    assert job(batch, 2).reason_code == "workflow_aborted"


def test_one_failed_job_ends_its_node_and_a_retry_runs_them_all(flow):
    memory = "executable = run.sh\nrequest_memory = 100 * ($(RETRY) + 1)\nqueue 10"
    batch = flow.start("JOB A m.sub\nRETRY A 1", {"m.sub": memory})
    flow.end("A")
    flow.end("A", 1)
    assert {claim.memory_mb for claim in flow.agent.claims} == {200}
    assert len(flow.run_out()) == 10
    assert counts(batch) == {"completed": 10}


def test_a_post_script_may_excuse_a_job(flow):
    batch = flow.start("JOB A a.sub\nSCRIPT POST A run.sh $RETURN")
    assert flow.why(batch, 1).message == 'It waits for the jobs of its node "A".'
    flow.end("A", 3)
    assert flow.claim("A:POST").arguments == ["3"]
    flow.end("A:POST")
    assert (counts(batch), job(batch).reason_code) == ({"completed": 2}, "excused")


def test_a_job_that_was_stopped_is_not_said_to_have_been_skipped(flow):
    batch = flow.start(
        "JOB A m.sub\nSCRIPT POST A run.sh", {"m.sub": "executable=run.sh\nqueue 40"}
    )
    flow.end("A", 1)
    flow.end("A:POST")
    told = [(each.reason_code, each.reason[:14]) for each in (job(batch, 1), job(batch, 39))]
    assert told == [("excused", "It was stopped"), ("skipped", "It did not nee")]


def test_categories_and_max_jobs_admit_nodes_by_priority(flow):
    nodes = "".join(f"JOB {name} a.sub\n" for name in "ABCXY")
    heavy = "".join(f"CATEGORY {name} heavy\n" for name in "ABC")
    batch = flow.start(f"{nodes}{heavy}MAXJOBS heavy 1\nPRIORITY C 5\nPRIORITY Y 1", max_jobs=2)
    assert flow.running == ["C", "Y"]
    assert flow.claim("C").job_ad["JobPrio"] == "5"
    assert 'category "heavy"' in flow.why(batch, 0).message
    assert flow.why(batch, 3).code == "throttled"
    flow.end("Y")
    assert flow.running == ["C", "X"]
    flow.end("C", 1)
    assert flow.running == ["A", "X"]


def test_periodic_policy_starts_with_the_nodes_turn(flow):
    impatient = "executable = run.sh\nperiodic_remove = JobStatus == 1\nqueue"
    batch = flow.start("JOB A a.sub\nJOB B p.sub\nPARENT A CHILD B", {"p.sub": impatient})
    flow.wait(3)
    assert counts(batch) == {"idle": 1, "running": 1}


def test_a_new_dispatcher_goes_on_where_the_old_one_stopped(flow):
    flow.start(DIAMOND + "RETRY B 1")
    for name, code in (("A", 0), ("B", 1), ("B", 0), ("C", 0), ("D", 0)):
        flow.restart()
        flow.agent.connect()
        flow.end(name, code)
    assert flow.detail.state == "succeeded"


def test_a_dense_line_costs_what_its_names_do(flow):
    def queries_for(width):
        names = [[f"{side}{number}" for number in range(width)] for side in "pc"]
        nodes = "".join(f"JOB {name} a.sub NOOP\n" for side in names for name in side)
        with CaptureQueriesContext(connection) as captured:
            batch = flow.start(f"{nodes}PARENT {' '.join(names[0])} CHILD {' '.join(names[1])}")
        assert counts(batch) == {"completed": 2 * width}
        return len(captured)

    assert queries_for(100) < 2 * queries_for(10)


def test_a_plain_batch_never_asks_about_workflows(flow):
    with CaptureQueriesContext(connection) as captured:
        batch = flow.submit("queue 2")
        flow.agent.end()
        flow.do(actions.remove, flow.user, batch)
    assert not [query for query in captured if "workflows_" in query["sql"]]


TANGLE = """
JOB A a.sub
JOB B two.sub
SUBDAG EXTERNAL S s.dag
SPLICE P p.dag
JOB N a.sub NOOP
JOB Z a.sub
FINAL F a.sub
PARENT A CHILD B S
PARENT B S CHILD P N
PARENT P N CHILD Z
RETRY ALL_NODES 1
SCRIPT PRE S run.sh
SCRIPT POST S run.sh
SCRIPT POST B run.sh
PRE_SKIP S 3
ABORT-DAG-ON B 2
CATEGORY ALL_NODES few
MAXJOBS few 1
"""
PARTS = {
    "two.sub": "executable = run.sh\nqueue 2",
    "s.dag": "JOB X a.sub\nJOB Y a.sub\nFINAL G a.sub\nABORT-DAG-ON X 2 RETURN 0",
    "p.dag": "JOB U a.sub\nSUBDAG EXTERNAL V v.dag",
    "v.dag": "JOB W a.sub",
}


@pytest.mark.parametrize("seed", range(3))
def test_the_invariants_hold_whatever_happens(flow, seed):
    chance = random.Random(seed)
    batch = flow.start(TANGLE, PARTS)
    for _ in range(30):
        if flow.running and chance.random() < 0.75:
            flow.end(chance.choice(flow.running), chance.choice([0, 0, 0, 0, 1, 2, 3]))
        else:
            action = chance.choice([actions.hold, actions.release, actions.remove, actions.rerun])
            flow.act(action, chance.choice([None, [chance.randrange(batch.total)]]))
    for action in (actions.release, actions.rerun, actions.rerun):
        flow.act(action)
        flow.run_out()
    assert flow.detail.state == "succeeded"


def test_a_first_nodes_script_does_not_hide_what_holds_for_the_whole_batch(flow):
    text = "executable = run.sh\nnotification = error\nmax_failures = 2\nqueue 3"
    batch = flow.start("JOB A b.sub\nSCRIPT PRE A run.sh", {"b.sub": text})
    assert (batch.notification, batch.max_failures) == ("error", 2)
    assert "no_mail" in [each["code"] for each in batch.findings]
