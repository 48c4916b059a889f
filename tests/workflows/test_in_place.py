"""Nodes that run in the real folder on a share, and what they cannot share with the others."""

import pytest

from portal.workflows import remarks

PLACED = "executable = run.sh\nshould_transfer_files = NO\n"
FILES = {
    "p.sub": f"{PLACED}queue",
    "px.sub": f"{PLACED}input = x\nqueue",
    "pm.sub": f"{PLACED}queue matching *.sh",
    "x.sub": "executable = run.sh\ninput = x\nqueue",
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
    assert (reviewed.needed, reviewed.findings) == (["p.sub"], [])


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
    ],
)
def test_files_that_cannot_be_shared_are_told_of_at_submit(check, text, told):
    _, reviewed = check(text, FILES)
    assert [each.level for each in reviewed.findings if each.code == "mixed-folders"] == told
    assert reviewed.ok == ("error" not in told)


def test_a_late_file_that_runs_in_place_is_warned_of_when_it_is_read(flow):
    batch = flow.start("SUBDAG EXTERNAL S s\nSCRIPT PRE S run.sh", FILES, directory="/a")
    flow.end("S:PRE", s="JOB X p.sub")
    assert remarks.of(batch.pk)[0].message.startswith('Node "S" has jobs that run in place')
