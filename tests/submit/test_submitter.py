"""What needs the submitter's machine is recorded there, and only replayed on the portal."""

import sys

import msgspec
import pytest

from roost.submit.findings import DescriptionError
from roost.submit.planning import plan
from roost.submit.source import Source
from roost.submit.step import Step
from roost.submit.views import DiskView
from tests.submit.descriptions import arguments, folder, refusal, source

PYTHON = f"\"'{sys.executable}' -S script.py\""


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Plans on the disk; then on a portal with no files and no environment; then from storage."""

    def jobs(text, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            local = plan(source(text), DiskView(tmp_path), local=True)
            made = list(local.jobs(1))
        sent = msgspec.json.decode(msgspec.json.encode(local.source), type=Source)
        [step] = plan(sent, folder()).steps
        stored = Step.from_bytes(step.to_bytes())
        assert [stored.job(1, proc) for proc in range(stored.count)] == made
        return made

    return jobs


def test_variables_are_read_at_submit(submit):
    text = "arguments = $ENV(LAB_A) $ENV(LAB_NONE) $ENV(LAB_NONE:d) $(x)\n"
    text += "queue x from (\n1\n$ENV(LAB_B)\n)"
    jobs = submit(text, LAB_A="a", LAB_B="b")
    assert jobs[1].arguments == ("a", "UNDEFINED", "d", "b")


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ("true", {"LAB_A", "LAB_B"}),
        ("lab_a", {"LAB_A"}),
        ("LAB_*, !*_a", {"LAB_B"}),
        ("!LAB_B", {"LAB_A"}),
        ("false", set()),
        ("ROOST_TOKEN", {"ROOST_TOKEN"}),
    ],
)
def test_getenv_copies_what_it_names_but_a_wildcard_never_copies_the_token(
    submit, patterns, expected
):
    [job] = submit(f"getenv = {patterns}", LAB_A="a", LAB_B="b", ROOST_TOKEN="secret")
    assert job.environment.keys() & {"LAB_A", "LAB_B", "ROOST_TOKEN"} == expected


def test_environment_wins_over_getenv(submit):
    [job] = submit('environment = "LAB_A=mine"\ngetenv = LAB_A', LAB_A="a")
    assert job.environment == {"LAB_A": "mine"}


def test_commands_supply_lines_and_items(submit, tmp_path):
    (tmp_path / "script.py").write_text("print('arguments = $(x)')")
    assert submit(f"include : {PYTHON} |\nx = 1")[0].arguments == ("1",)
    (tmp_path / "script.py").write_text("print('a 1'); print('b 2')")
    jobs = submit(f"queue x, y from {PYTHON} |")
    assert [job.variables for job in jobs] == [{"x": "a", "y": "1"}, {"x": "b", "y": "2"}]


def test_include_into_runs_its_command_once(tmp_path):
    text = source(f"include command into cache.inc : {PYTHON}")
    for printed in ("first", "second"):
        (tmp_path / "script.py").write_text(f"print('output = {printed}')")
        assert next(plan(text, DiskView(tmp_path), local=True).jobs(1)).output == "first"


def test_a_command_that_fails_or_is_missing_is_reported(tmp_path):
    (tmp_path / "script.py").write_text("raise SystemExit(3)")
    [warning] = plan(source(f"include : {PYTHON} |"), DiskView(tmp_path), local=True).findings
    assert "exited with 3" in warning.message
    with pytest.raises(DescriptionError, match=r"job\.sub:2: .* cannot be run"):
        plan(source("include : ./absent |"), DiskView(tmp_path), local=True)


def test_matches_are_replayed_though_the_files_were_not_uploaded(submit, tmp_path):
    (tmp_path / "a.dat").touch()
    assert submit("queue f matching *.dat")[0].variables == {"f": "a.dat"}


def test_the_folder_the_system_and_the_date_are_the_submitters(submit, tmp_path):
    text = f"output = $Ff(a.txt)\ninitialdir = {tmp_path}/sub\narguments = $(IsLinux) $(YEAR)"
    [job] = submit(text, ROOST_FILE_SYSTEM_DOMAIN="lab")
    assert (job.output, job.initialdir) == (f"{tmp_path}/a.txt", "sub")
    assert (job.directory, job.ad["FileSystemDomain"]) == (str(tmp_path), '"lab"')
    assert job.arguments[0] == str(int(sys.platform == "linux"))
    assert int(job.arguments[1]) >= 2025


@pytest.mark.parametrize(
    "text",
    [
        "arguments = $ENV(PATH)",
        "getenv = true",
        "arguments = $(OPSYS)",
        "include : touch MARK |",
        "include ifexist command into MARK : touch MARK",
        "queue x from touch MARK |",
        "queue from table touch MARK |",
    ],
)
def test_the_portal_refuses_what_needs_the_submitters_machine(text, tmp_path):
    error = refusal(text.replace("MARK", str(tmp_path / "mark")))
    assert (error.code, error.line) == ("needs-command-line", 2)
    assert not (tmp_path / "mark").exists()


def test_the_portal_reads_neither_its_environment_nor_its_disk(tmp_path):
    (tmp_path / "private").write_text("arguments = secret")
    assert arguments("arguments = $ENV(PATH:none)") == [["none"]]
    assert refusal(f"include : {tmp_path}/private").code == "missing-include"
    assert refusal(f"queue x from {tmp_path}/private").code == "missing-items"
    assert arguments(f"queue x matching {tmp_path}/*") == []
