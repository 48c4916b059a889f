"""The same job folders on Roost as were recorded on HTCondor, and the same folders back."""

import json

import pytest

from roost.reasons import Reason
from tests.e2e.htcondor.record import CASES, RECORDED, changes, lay_out, snapshot
from tests.e2e.settling import settled_jobs

ON_HTCONDOR = json.loads(RECORDED.read_text(encoding="utf-8"))["cases"]


@pytest.fixture(scope="module")
def pool(shared_pool):
    shared_pool.add_agent("worker", "NUM_CPUS = 8\nMEMORY = 8000")
    return shared_pool


def outcome(job):
    if job["state"] == "held":
        return {"held": Reason(job["reason_code"]).hold_code}
    return {"exit_code": job["exit_code"], "runs": job["attempts"]}


@pytest.mark.parametrize("name", CASES)
def test_the_folder_comes_back_as_from_htcondor(pool, name):
    root = pool.folder()
    folder = lay_out(CASES[name], root)
    # A job that runs in place writes here under an account of its own.
    for path in root.rglob("*/"):
        path.chmod(0o777)
    before = snapshot(root)

    batch = pool.json("submit", "job.sub", cwd=folder)["batch"]
    jobs = settled_jobs(pool, batch)
    pool.roost("fetch", batch, cwd=folder)

    assert {
        "jobs": [outcome(job) for job in jobs],
        "changes": changes(before, snapshot(root)),
    } == ON_HTCONDOR[name]
