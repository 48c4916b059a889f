"""Nodes seem to share a folder, in which even their own descriptions may be written."""

import pytest

from portal.failures.fixing import fix
from portal.failures.reproducing import reproduction
from portal.jobs import actions, batch_queries, submission
from portal.refusals import Refusal
from portal.workflows import progress, remarks
from portal.workflows.correcting import resume
from roost.dag import limits
from roost.failure_records import FixOrder
from tests.dispatch.simulation import counts, job, upload
from tests.workflows.test_progress import DIAMOND


def reading(names):
    return f"executable = run.sh\ntransfer_input_files = {names}\nqueue\n"


def test_a_node_gets_the_last_version_that_an_ancestor_wrote(flow):
    batch = flow.start(DIAMOND.replace("a.sub", "r.sub"), {"r.sub": reading("x"), "x": "upload"})
    assert flow.inputs("A")["x"] == "upload"
    flow.end("A", x="A")
    flow.end("B", x="B")
    flow.act(actions.hold, [2])
    flow.act(actions.release, [2])
    assert flow.inputs("C")["x"] == "A"
    flow.end("C")
    assert flow.inputs("D")["x"] == "B"
    given = flow.claim("D").inputs
    flow.end("D", x="D")
    assert flow.folder == [("x", "D")]
    assert reproduction(batch, 3).files == given


def test_files_of_nodes_that_run_side_by_side_are_both_kept(flow):
    flow.start(DIAMOND)
    for name in "ABC":
        flow.end(name, x=name)
    assert flow.folder == [("x", "B"), ("x", "C")]


@pytest.mark.parametrize(("written", "is_told"), [("ABC", True), ("ABB", False), ("A-C", False)])
def test_a_node_that_inherits_rival_versions_is_warned_of(flow, client, written, is_told):
    text = DIAMOND.replace("D a.sub", "D r.sub") + "SCRIPT POST D run.sh"
    batch = flow.start(text, {"r.sub": reading("x")})
    for name, content in zip("ABC", written, strict=True):
        flow.end(name, **({} if content == "-" else {"x": content}))
    flow.run_out()
    told = [each.message for each in batch_queries.batch_detail(flow.user, batch).remarks]
    clash = f'"B" and "C". Node "D" got only the version of job {batch.pk}.2.'
    assert [clash in each for each in told] == [True] * is_told
    client.force_login(flow.user)
    assert ("side by side" in client.get(f"/batches/{batch.pk}/").text) == is_told


def test_a_folder_holds_what_each_ancestor_put_in_it(flow):
    files = {"a.sub": "executable = run.sh\ntransfer_output_files = d\nqueue", "d/0": "upload"}
    flow.start(DIAMOND.replace("D a.sub", "D r.sub"), files | {"r.sub": reading("d")})
    for name in "ABC":
        flow.end(name, **{f"d__{name}": name})
    assert flow.inputs("D").keys() == {"run.sh", "d/0", "d/A", "d/B", "d/C"}


def test_a_script_gets_the_whole_folder_with_the_files_of_earlier_tries(flow):
    flow.start("JOB A ../a.sub DIR d\nSCRIPT POST A run.sh\nRETRY A 1", {"d/run.sh": "#!/bin/sh"})
    flow.end("A", first="1")
    flow.end("A:POST", 1, note="failed")
    flow.end("A", second="2")
    assert (flow.claim("A:POST").executable, flow.claim("A:POST").enters) == ("d/run.sh", "d")
    assert flow.inputs("A:POST").keys() >= {"a.sub", "d/first", "note", "d/second"}
    flow.end("A:POST")
    assert flow.folder == [("d/first", "1"), ("d/second", "2"), ("note", "failed")]


@pytest.mark.parametrize("directory", ["d", "/home/a/d"])
def test_a_script_gets_an_absolute_path_into_the_folder_as_its_copys(flow, directory):
    words = "/home/a/d/x --to=/home/a/out/ /home/a /home/ab/x"
    text = f"JOB A a.sub NOOP DIR {directory}\nSCRIPT PRE A /bin/ls {words}\nENV SET D=/home/a/d"
    flow.start(text, {"d/x": ""}, directory="/home/a")
    assert flow.claim("A:PRE").arguments == ["./x", "--to=../out/", "..", "/home/ab/x"]
    assert flow.claim("A:PRE").environment == {"D": "."}


def test_in_a_large_folder_a_script_gets_only_its_dir(flow, monkeypatch):
    monkeypatch.setattr(limits, "FOLDER_FILES", 2)
    flow.start("JOB A ../a.sub DIR d\nSCRIPT PRE A run.sh", {"d/run.sh": "#!/bin/sh"})
    assert (list(flow.inputs("A:PRE")), flow.claim("A:PRE").enters) == (["run.sh"], "")


def test_an_input_that_no_ancestor_wrote_holds_the_job(flow):
    batch = flow.start("JOB A a.sub\nJOB B r.sub\nPARENT A CHILD B", {"r.sub": reading("x")})
    flow.end("A")
    assert job(batch, 1).reason_code == "input_failed"
    assert "no earlier node" in job(batch, 1).reason


@pytest.mark.parametrize(
    ("line", "told"),
    [("executable = /bin/echo", "transfer_executable = false"), ("input = ../x", "Drop it in")],
)
def test_no_ancestor_is_expected_to_write_outside_the_folder(flow, line, told):
    with pytest.raises(Refusal, match=told):
        flow.start(DIAMOND.replace("D a.sub", "D d"), {"d": f"executable = run.sh\n{line}\nqueue"})


def test_a_subdag_is_read_when_a_node_has_written_it(flow):
    batch = flow.start(
        "JOB A a.sub\nSUBDAG EXTERNAL S s\nJOB Z a.sub\nPARENT A CHILD S\nPARENT S CHILD Z"
    )
    flow.end("A", s="JOB X a.sub\nJOB Y a.sub\nPARENT X CHILD Y")
    assert flow.why(batch, 4).message == 'It waits for node "S/X".'
    assert flow.run_out() == ["X", "Y", "Z"]
    flow.act(actions.rerun, [0])
    flow.end("A", s="JOB Y a.sub\nJOB W a.sub")
    assert flow.run_out() == ["W", "Y", "Z"]
    assert counts(batch) == {"completed": 6}


def test_a_description_that_a_script_rewrites_is_read_again(flow):
    flow.start("JOB A a.sub\nSCRIPT PRE A run.sh")
    flow.end("A:PRE", **{"a.sub": "executable = run.sh\narguments = new $(Process)\nqueue 2"})
    assert [claim.arguments for claim in flow.agent.claims] == [["new", "0"], ["new", "1"]]


def test_a_mistake_in_a_late_file_fails_its_node_with_the_line(flow):
    batch = flow.start("JOB A a.sub\nSUBDAG EXTERNAL S s\nPARENT A CHILD S")
    flow.end("A", s="JOB X a.sub\nPARENT X CHILD X")
    assert job(batch, 1).reason.startswith("s:2: This line closes a cycle")
    assert flow.nodes == {"A": "done", "S": "failed"}


def generate(flow, description):
    text = "SUBDAG EXTERNAL S s\nSCRIPT PRE S run.sh"
    batch = flow.start(text, {"g.sub": description, "d/x": "upload"}, directory="/home/a")
    flow.end("S:PRE", s="JOB X g.sub")
    return batch


def test_a_late_file_may_name_an_installed_program_and_the_folders_absolute_path(flow):
    generate(flow, reading("/home/a/d, /home/a/run.sh").replace("= run.sh", "= /bin/echo"))
    claim = flow.claim("X")
    assert (claim.executable, claim.executable_transferred) == ("/bin/echo", False)
    assert flow.inputs("X").keys() == {"d/x", "run.sh"}


def test_a_late_file_that_names_an_outside_input_is_told_what_works(flow):
    batch = generate(flow, reading("../ref"))
    assert 'name it there, and go on with "roost submit --resume"' in job(batch, 1).reason
    files = {"g.sub": reading("ref"), "ref": "copied"}
    flow.act(resume, *flow.prepared("SUBDAG EXTERNAL S s\nSCRIPT PRE S run.sh", files))
    flow.end("S:PRE", s="JOB X g.sub")
    assert flow.inputs("X")["ref"] == "copied"


def fail_at_b(flow):
    batch = flow.start(DIAMOND)
    flow.end("A", x="A")
    flow.end("B", 1)
    flow.end("C")
    return batch


def test_a_fix_replaces_a_file_and_runs_what_is_left(flow):
    batch = fail_at_b(flow)
    mended = upload(
        flow.user, {"a.sub": reading("run.sh").replace("queue", "args = new\nqueue").encode()}
    )
    fixed = flow.act(fix, FixOrder(files=mended.pk, settings={"request_memory": "300"}))
    assert fixed.rerun == 2
    assert (flow.claim("B").arguments, flow.claim("B").memory_mb) == (["new"], 300)
    assert flow.run_out() == ["B", "D"]
    assert counts(batch) == {"completed": 4}


SWEEP = "executable = run.sh\narguments = $(x) $(rank)\nqueue x,rank in (1)\n"


@pytest.mark.parametrize("name", ["x", "X", "rank"])
@pytest.mark.parametrize("is_late", [False, True])
def test_a_fix_refuses_a_queue_variable_and_takes_the_mended_statement(flow, name, is_late):
    batch = flow.start("JOB A s.sub\nSCRIPT PRE A run.sh", {} if is_late else {"s.sub": SWEEP})
    flow.end("A:PRE", **({"s.sub": SWEEP} if is_late else {}))
    flow.end("A", 1)
    mended = upload(flow.user, {"s.sub": SWEEP.replace("(1)", "(2)").encode()})
    for files in (None, mended.pk):
        with pytest.raises(Refusal, match=rf"s\.sub:3: {name} is a variable of this queue"):
            flow.act(fix, FixOrder(settings={name: "5"}, files=files))
    assert (batch.versions.count(), flow.running) == (0, [])
    flow.act(fix, FixOrder(files=mended.pk))
    flow.end("A:PRE")
    assert flow.claim("A").arguments == ["2"]


def test_a_setting_that_a_late_queue_statement_hides_is_warned_of(flow):
    batch = flow.start("JOB A s.sub\nSCRIPT PRE A run.sh")
    flow.end("A:PRE", 1)
    flow.act(fix, FixOrder(settings={"x": "5"}))
    flow.end("A:PRE", **{"s.sub": SWEEP})
    assert remarks.of(batch.pk)[0].message.startswith('s.sub:3: "x" is a variable')


def test_a_fix_warns_that_rows_from_a_command_stay(flow):
    text = SWEEP.replace("in (1)", "from cat rows |")
    folder, source = flow.prepared("JOB A s.sub", {"s.sub": text, "rows": "1"})
    source.answers.commands["cat rows"] = "1"
    flow.batch = flow.do(submission.submit, flow.user, folder, source)
    flow.end("A", 1)
    fixed = flow.act(fix, FixOrder(files=upload(flow.user, {"rows": b"2"}).pk))
    assert "recorded-command" in [each.code for each in fixed.findings]


def test_an_override_that_a_queue_statement_hides_is_warned_of(check):
    _, reviewed = check("JOB A s.sub", {"s.sub": SWEEP}, overrides=["x=5"])
    assert ("hidden-setting", 3) in [(each.code, each.line) for each in reviewed.findings]


def test_an_optional_include_that_a_script_writes_counts(flow):
    text = "executable = run.sh\ninclude ifexist : more\nqueue"
    flow.start("JOB A s.sub\nSCRIPT PRE A run.sh", {"s.sub": text})
    flow.end("A:PRE", more="arguments = new")
    assert flow.claim("A").arguments == ["new"]


def test_a_corrected_workflow_may_have_other_nodes(flow):
    batch = fail_at_b(flow)
    text = "JOB first a.sub\nJOB A a.sub\nJOB E r.sub\nJOB C a.sub\n"
    text += "PARENT first CHILD A\nPARENT A CHILD E C"
    flow.act(resume, *flow.prepared(text, {"r.sub": reading("x")}))
    assert flow.inputs("E")["x"] == "A"
    assert flow.run_out() == ["E", "first"]
    assert (flow.detail.state, counts(batch)) == ("succeeded", {"completed": 6})


def test_a_correction_with_a_mistake_changes_nothing(flow):
    batch = fail_at_b(flow)
    with pytest.raises(Refusal, match=r'w\.dag:8: There is no node "Q"'):
        flow.act(resume, *flow.prepared(DIAMOND + "RETRY Q 1"))
    assert (batch.versions.count(), flow.running) == (0, [])


def test_a_condition_on_the_retry_is_decided_at_each_try(flow):
    text = "executable = run.sh\nif $(RETRY)\narguments = again\nendif\nqueue"
    flow.start("JOB A r.sub\nRETRY A 1", {"r.sub": text})
    assert flow.claim("A").arguments == []
    flow.end("A", 1)
    assert flow.claim("A").arguments == ["again"]


def test_a_held_node_goes_on_behind_the_parent_that_a_correction_gives_it(flow):
    text = "JOB A a.sub\nJOB B r.sub\nPARENT A CHILD B\n"
    files = {"r.sub": reading("x").replace("queue", "request_memory = 200\nqueue")}
    flow.start(text, files)
    flow.end("A")
    flow.act(actions.edit, [1], {"request_memory": "300"})
    files = {"r.sub": files["r.sub"].replace("200", "400")}
    flow.act(resume, *flow.prepared(text + "JOB X a.sub\nPARENT X CHILD B", files))
    flow.end("X", x="at last")
    assert (flow.inputs("B")["x"], flow.claim("B").memory_mb) == ("at last", 400)


@pytest.mark.parametrize(("uploaded", "given"), [("first", "last"), ("by hand", "by hand")])
def test_an_output_that_was_edited_by_hand_counts_after_a_correction(flow, uploaded, given):
    text = "JOB A a.sub\nJOB B a.sub\nJOB C r.sub\nPARENT A CHILD B\nPARENT B CHILD C"
    flow.start(text, {"r.sub": reading("x")})
    flow.end("A", x="first")
    flow.end("B", x="last")
    flow.end("C", 1)
    flow.act(resume, *flow.prepared(text, {"r.sub": reading("x"), "x": uploaded}))
    assert flow.inputs("C")["x"] == given


def test_many_late_files_are_read_over_several_cycles(flow, monkeypatch):
    monkeypatch.setattr(progress, "READING_SECONDS", 0)
    nodes = "".join(f"JOB {name} late.sub\nPARENT A CHILD {name}\n" for name in "XYZ")
    flow.start(f"JOB A a.sub\n{nodes}")
    flow.end("A", **{"late.sub": reading("run.sh")})
    assert flow.running == ["X", "Y", "Z"]


def test_a_node_that_fails_without_running_anything_is_not_retried_for_ever(flow):
    flow.start("JOB A a.sub\nJOB B late.sub\nPARENT A CHILD B\nRETRY B 999999999")
    flow.end("A")
    assert flow.nodes["B"] == "failed"


def test_a_retry_for_which_the_description_makes_no_job_fails_the_node(flow):
    text = "executable = run.sh\nrequest_memory = $CHOICE(RETRY, 100, 200)\nqueue"
    batch = flow.start("JOB A r.sub\nRETRY A 5", {"r.sub": text})
    flow.end("A", 1)
    assert flow.claim("A").memory_mb == 200
    flow.end("A", 1)
    assert (job(batch).reason_code, job(batch).reason[:7]) == ("bad_description", "r.sub:2")


def test_a_node_that_is_no_longer_noop_starts_again(flow):
    flow.start("JOB A a.sub NOOP\nSCRIPT POST A run.sh")
    flow.act(resume, *flow.prepared("JOB A a.sub\nSCRIPT POST A run.sh"))
    assert flow.run_out() == ["A", "A:POST"]
