"""Model-written descriptions, each with what HTCondor's `condor_submit -dry-run` made of it.

submit.jsonl holds everyday ones. edge_cases.jsonl holds corners of the language as 25.7.2 answered
them, less those where Roost differs: docs/descriptions.md lists the kinds.
"""

import json
from pathlib import Path

import pytest

from roost.submit.dry_run import describe, dry_run
from roost.submit.findings import DescriptionError
from roost.submit.planning import plan
from roost.submit.source import Source, decode
from roost.submit.step import Step
from roost.submit.views import DiskView

CASES = [
    json.loads(line)
    for name in ("submit.jsonl", "edge_cases.jsonl")
    for line in Path(__file__).with_name(name).read_text(encoding="utf-8").split("\n")
    if line
]
# HTCondor refuses these; Roost takes their evident meaning.
ACCEPTED_HERE = {
    "a byte order mark before the first command",
    "a byte order mark before a comment",
    "a script with CRLF line ends",
}


def planned(case, folder):
    for name, text in case["files"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return plan(Source(decode(case["description"].encode())), DiskView(folder), local=True)


def cases(wanted):
    chosen = [case for case in CASES if wanted(case)]
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


@cases(lambda case: "jobs" in case)
def test_makes_the_jobs_that_htcondor_makes_and_again_once_stored(case, tmp_path):
    first = planned(case, tmp_path)
    assert dry_run(first, DiskView(tmp_path)) == case["jobs"]

    replayed = plan(first.source, DiskView(tmp_path))
    stored = [Step.from_bytes(step.to_bytes()) for step in replayed.steps]
    jobs = [step.job(1, step.first + n) for step in stored for n in range(step.count)]
    assert [describe(job) for job in jobs] == case["jobs"]


@cases(lambda case: "refused" in case and case.get("about") not in ACCEPTED_HERE)
def test_refuses_what_htcondor_refuses_and_names_a_line(case, tmp_path):
    with pytest.raises(DescriptionError) as refusal:
        dry_run(planned(case, tmp_path), DiskView(tmp_path))
    assert all(each.line for each in refusal.value.findings if each.level == "error")


@cases(lambda case: case.get("about") in ACCEPTED_HERE)
def test_accepts_files_as_windows_saves_them(case, tmp_path):
    assert len(dry_run(planned(case, tmp_path), DiskView(tmp_path))) == 1
