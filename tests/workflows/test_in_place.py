"""Nodes that run in the real folder on a share, and what they cannot share with the others."""

import pytest

from portal.workflows import remarks

PLACED = "executable = run.sh\nshould_transfer_files = NO\n"
FILES = {
    "p.sub": f"{PLACED}queue",
    "px.sub": f"{PLACED}input = x\nqueue",
    "pm.sub": f"{PLACED}queue matching *.sh",
    "x.sub": "executable = run.sh\ninput = x\nqueue",
    "edit.sub": "executable = edit.sh\nshould_transfer_files = NO\nqueue",
    "edit.sh": "#!/bin/sh\nsed -i s/1/2/ $1.sub",
}
EDGE = "\nPARENT A CHILD B"


def test_scripts_run_in_place_with_their_node(flow):
    flow.agent = flow.machine("share", cpus=8, ad={"FileSystemDomain": '"site"'})
    text = "JOB A ../p.sub DIR d\nSCRIPT PRE A /bin/cp /a/x y\nSCRIPT DEBUG log ALL POST A ok.sh"
    flow.start(f"{text}\nJOB B a.sub NOOP\nSCRIPT PRE B run.sh{EDGE}", FILES, directory="/a")
    found = []
    for name in ("A:PRE", "A", "A:POST", "B:PRE"):
        claim = flow.claim(name)
        place = claim.in_place
        found.append((claim.executable, *claim.arguments, place.directory, place.stdout))
        flow.end(name)
    assert found == [
        ("/bin/cp", "/a/x", "y", "/a/d", None),
        ("/a/d/run.sh", "/a/d", None),
        ("/a/d/ok.sh", "/a/d", "/a/d/log"),
        ("/a/run.sh", "/a", None),
    ]


def test_nothing_is_uploaded_for_a_script_in_place(check):
    _, reviewed = check("JOB A p.sub\nSCRIPT PRE A run.sh data", FILES | {"data": ""})
    assert reviewed.needed == ["p.sub"]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (f"JOB A p.sub\nJOB B px.sub{EDGE}", []),
        ("JOB A p.sub\nJOB B a.sub", []),
        (f"JOB A p.sub\nJOB B a.sub{EDGE}", ["warning"]),
        (f"JOB A a.sub\nJOB B p.sub{EDGE}", ["warning"]),
        (f"JOB A p.sub\nJOB B x.sub{EDGE}", ["error", "warning"]),
        (f"JOB A a.sub\nJOB B px.sub{EDGE}", ["error", "warning"]),
        (f"JOB A p.sub\nSUBDAG EXTERNAL B late.dag{EDGE}", ["error"]),
        (f"JOB A p.sub\nJOB B pm.sub{EDGE}", ["warning"]),
        ("JOB A p.sub\nSCRIPT PRE A /bin/cp x.sub p.sub", ["warning"]),
        ("JOB A p.sub\nSCRIPT PRE A edit.sh $JOB", ["warning"]),
        ("JOB A p.sub\nSCRIPT PRE A /bin/sed -i s/1/2/ --file=p.sub", ["warning"]),
        (f"JOB A edit.sub\nJOB B p.sub{EDGE}", ["warning"]),
        ("JOB A edit.sub\nJOB B p.sub", []),
        ("JOB A p.sub\nSCRIPT POST A edit.sh\nFINAL B p.sub", ["warning"]),
    ],
)
def test_files_that_cannot_be_shared_are_told_of_at_submit(check, text, told):
    _, reviewed = check(text, FILES)
    assert [each.level for each in reviewed.findings if each.code == "mixed-folders"] == told
    assert reviewed.ok == ("error" not in told)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"JOB A p.sub\nJOB B p.sub{EDGE}", [2]),
        ("JOB A p.sub\nSCRIPT PRE A run.sh", [1]),
        ("JOB A p.sub\nFINAL B p.sub", [2]),
        ("JOB A p.sub\nJOB B p.sub\nSCRIPT POST B run.sh", []),
        (f"JOB A a.sub\nJOB B a.sub{EDGE}", []),
    ],
)
def test_a_description_that_anything_could_change_in_place_is_warned_of(check, text, lines):
    _, reviewed = check(text, FILES)
    assert [(each.code, each.line) for each in reviewed.findings] == [
        ("read-at-submit", line) for line in lines
    ]


def test_a_script_in_a_copy_that_names_the_real_description_is_warned_of(check, tmp_path):
    script = f"#!/bin/sh\ncd {tmp_path}\nsed -i s/1/2/ a.sub"
    _, reviewed = check("JOB A a.sub\nSCRIPT PRE A real.sh", {"real.sh": script})
    assert [(each.level, each.line) for each in reviewed.findings] == [("warning", 2)]


def test_a_late_file_that_runs_in_place_is_warned_of_when_it_is_read(flow):
    batch = flow.start("SUBDAG EXTERNAL S s\nSCRIPT PRE S run.sh", FILES, directory="/a")
    flow.end("S:PRE", s="JOB X p.sub")
    assert remarks.of(batch.pk)[0].message.startswith('Node "S" has jobs that run in place')
