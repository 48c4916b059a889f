"""What reading a .dag file says about it."""

import pytest

from roost.dag import limits
from roost.submit.source import WorkflowOptions, decode
from tests.workflows.running import PLAIN

TWO = "JOB A a.sub\nJOB B a.sub\n"


def errors(reviewed):
    return [str(each) for each in reviewed.findings if each.level == "error"]


@pytest.mark.parametrize(
    ("lines", "told"),
    [
        ("PARENT A CHILD B\n\nPARENT B CHILD A", "w.dag:5: This line closes a cycle: A -> B -> A."),
        ("PARENT A B CHILD A B", "w.dag:3: This line closes a cycle"),
        ("PARENT A CHILD C", 'w.dag:3: There is no node "C".'),
        ("PARENT A", "w.dag:3: Both a parent and a child"),
        ("JOB A a.sub", 'w.dag:3: "A" is declared already, at w.dag:1.'),
        ("JOB child a.sub", 'w.dag:3: "child" is a keyword.'),
        ("JOB C nothing.sub", 'w.dag:3: There is no file "nothing.sub".'),
        ("JOB C a.sub # why", 'w.dag:3: "#" is not expected here. A comment needs'),
        ("JOB C {\nexecutable = run.sh", "w.dag:3: This description is never closed."),
        ("JOB C {\n\n# x\nexecutable run.sh\n}", 'w.dag:6: "executable run.sh" is not an assign'),
        ("VARS A x=1", 'w.dag:3: "x=1" is not name="value".'),
        ('VARS B request_memory="a lot"', "w.dag:3: request_memory"),
        ("RETRY A -1", 'w.dag:3: "-1" is not a count'),
        ("RETRYS A 1", 'w.dag:3: "RETRYS" is not a keyword of a workflow. Did you mean RETRY?'),
        ("service S a.sub", "w.dag:3: SERVICE is not supported."),
        ("SCRIPT PRE A none.sh", 'w.dag:3: The executable "none.sh" does not exist.'),
        ("FINAL F a.sub\nPARENT A CHILD F", 'w.dag:4: "F" is the FINAL node'),
        ("FINAL F a.sub\nFINAL G a.sub", "w.dag:4: A workflow has at most one FINAL node."),
        ("SPLICE S one.dag\nRETRY S 1", 'w.dag:4: "S" is a splice'),
        ("SPLICE S bad.dag", 'bad.dag:2: There is no node "A".'),
        ("SUBDAG EXTERNAL S bad.dag", 'bad.dag:2: There is no node "A".'),
        ("INCLUDE include.dag", "include.dag:1: INCLUDE, SPLICE and SUBDAG are nested more than"),
        ("SUBDAG EXTERNAL S sub.dag", "sub.dag:1: INCLUDE, SPLICE and SUBDAG are nested more than"),
    ],
)
def test_a_mistake_is_refused_with_its_file_and_line(check, lines, told):
    files = {
        "one.dag": "JOB X a.sub",
        "bad.dag": "JOB X a.sub\nPARENT A CHILD X",
        "include.dag": "INCLUDE include.dag",
        "sub.dag": "SUBDAG EXTERNAL S sub.dag",
    }
    assert errors(check(TWO + lines, files)[1])[0].startswith(told)


def test_splices_that_double_each_other_are_refused(check, monkeypatch):
    monkeypatch.setattr(limits, "NODES", 500)
    files = {f"{n}.dag": f"SPLICE a {n + 1}.dag\nSPLICE b {n + 1}.dag" for n in range(18)}
    _, refused = check("SPLICE S 0.dag", files | {"18.dag": "JOB X a.sub"})
    assert "at most 500 nodes" in errors(refused)[0]


def test_a_keyword_without_effect_is_noted(check):
    _, reviewed = check(TWO + "DOT w.dot\nSCRIPT HOLD A run.sh")
    assert [(each.code, each.line) for each in reviewed.findings] == [
        ("no-effect", 3),
        ("no-effect", 4),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_gives_the_same_nodes(check, encoding):
    text = "job A Sub\\A.SUB\r\n\r\njob B a.sub noop\r\nParent a \\\r\n Child B\r\n"
    planned, reviewed = check(decode(text.encode(encoding)), {"sub/a.sub": PLAIN}, "W.DAG")
    assert [(each.node.name, each.node.parents) for each in planned.nodes[1:]] == [
        ("A", []),
        ("B", [1]),
    ]
    assert {each.code for each in reviewed.findings} == {"loose-name"}


def test_a_dense_line_makes_as_many_edges_as_it_has_names(check):
    names = [[f"{side}{number}" for number in range(100)] for side in "pc"]
    nodes = "".join(f"JOB {name} a.sub NOOP\n" for side in names for name in side)
    planned, _ = check(f"{nodes}PARENT {' '.join(names[0])} CHILD {' '.join(names[1])}")
    assert sum(len(each.node.parents) for each in planned.nodes) == 200


@pytest.mark.parametrize(
    ("outputs", "edge", "codes"),
    [
        ("transfer_output_files = x", "PARENT A CHILD B", []),
        ("", "PARENT A CHILD B", ["expected-input"]),
        ("transfer_output_files = y", "PARENT A CHILD B", ["missing-input"]),
        ("transfer_output_files = x", "", ["missing-input", "missing-parent"]),
    ],
)
def test_an_input_may_be_missing_only_if_an_ancestor_can_write_it(check, outputs, edge, codes):
    files = {
        "a.sub": f"executable = run.sh\n{outputs}\nqueue",
        "b.sub": "executable = run.sh\ninput = x\nqueue",
    }
    _, reviewed = check(f"JOB A a.sub\nJOB B b.sub\n{edge}", files)
    assert [each.code for each in reviewed.findings] == codes


@pytest.mark.parametrize(
    ("line", "name", "codes"),
    [
        ("transfer_output_files = x", "{}/x", []),
        ("", "{}/x", ["expected-input"]),
        ("initialdir = ..", "../x", ["expected-input"]),
        ("", "../x", ["missing-input"]),
    ],
)
def test_an_input_is_expected_only_where_outputs_land(check, tmp_path, line, name, codes):
    files = {
        "a.sub": f"executable = run.sh\n{line}\nqueue",
        "b.sub": f"executable = run.sh\ninput = {name.format(tmp_path)}\nqueue",
    }
    _, reviewed = check("JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B", files)
    assert [each.code for each in reviewed.findings] == codes


def test_only_a_workflow_with_scripts_uploads_its_whole_folder(check, monkeypatch):
    files = {"data/x": "", "y": "", ".secret": ""}
    assert check(TWO, files)[1].needed == ["a.sub", "run.sh"]
    with_script = TWO + "SCRIPT PRE A run.sh y"
    assert check(with_script)[1].needed == ["a.sub", "data/x", "run.sh", "y"]
    monkeypatch.setattr(limits, "FOLDER_FILES", 3)
    _, reviewed = check(with_script)
    assert (reviewed.needed, reviewed.findings[0].code) == (
        ["a.sub", "run.sh", "y"],
        "large-folder",
    )


def test_a_scripts_absolute_argument_is_sent_or_warned_of(check, tmp_path):
    (link := tmp_path.with_suffix(".link")).symlink_to(tmp_path)
    _, reviewed = check(f"{TWO}SCRIPT PRE A run.sh {tmp_path}/.x {link}/y", {".x": ""})
    assert ".x" in reviewed.needed
    assert [(each.code, each.line) for each in reviewed.findings] == [("not-sent", 3)]


def test_each_node_has_a_cluster_of_its_own_and_takes_the_overrides(check):
    files = {
        "d/a.sub": "executable = ../run.sh\nx = 0\noutput = $(Cluster).$(Process).$(x)\nqueue 2"
    }
    options = WorkflowOptions(use_dag_dir=True)
    planned, _ = check(TWO, files, "d/w", overrides=["x=1"], workflow=options)
    assert [(job.executable, job.initialdir, job.output) for job in planned.jobs(7)] == [
        ("run.sh", "d", output)
        for output in ("7000000.0.1", "7000000.1.1", "7000002.0.1", "7000002.1.1")
    ]


def test_the_last_of_many_nodes_is_read_as_the_first_is(check):
    files = {"a.sub": "executable = run.sh\narguments = $(JOB) $(x) $(Process)\nqueue 2"}
    lines = [f'JOB n({n}) a.sub\nVARS n({n}) x="{n}" +N="{n}"' for n in range(15)]
    planned, _ = check("\n".join(lines), files)
    found = [(job.proc, job.arguments, job.ad["N"]) for job in planned.jobs(1)]
    assert found == [(n, (f"n({n // 2})", str(n // 2), str(n % 2)), str(n // 2)) for n in range(30)]
    _, reviewed = check("\n".join([*lines, 'JOB z a.sub\nVARS z x="" +N="1 +"']))
    assert errors(reviewed)[0].startswith("w.dag:32: +N")
