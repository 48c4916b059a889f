import pytest

from roost.submit.planning import plan
from roost.submit.review import review
from roost.submit.source import Source
from roost.submit.views import DiskView


@pytest.fixture
def findings(tmp_path):
    def of(lines):
        (tmp_path / "run.bat").write_text("@echo off\r\n")
        files = DiskView(tmp_path)
        planned = plan(Source(f"executable = run.bat\n{lines}\nqueue"), files, local=True)
        return review(planned, files).findings

    return of


@pytest.mark.parametrize(
    "lines",
    [
        r"arguments = --data=z:\genomes\hg38",
        r'environment = "DATA=Z:/genomes"',
        "executable = Z:\\tools\\sim.exe\ntransfer_executable = false",
    ],
)
def test_a_drive_letter_that_the_job_would_use_brings_a_warning(findings, lines):
    (finding,) = findings(lines)
    assert (finding.level, finding.code, finding.line) == ("warning", "mapped-drive", 2)
    assert "Z:" in finding.message


@pytest.mark.parametrize("word", [r"C:\data", r"\\nas\lab\x", "http://host/x", "a:b", "s3:/x"])
def test_other_paths_bring_none(findings, word):
    assert findings(f"arguments = {word}") == []


def test_a_batch_file_in_place_needs_no_exec_bit(findings):
    assert findings("should_transfer_files = NO") == []
