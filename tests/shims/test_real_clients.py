"""Tools that were written for HTCondor, unmodified, with the commands first on their PATH."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.e2e.harness import COMMAND_SECONDS

PROGRAMS = Path(__file__).parent / "clients"


def _run(pool, program):
    """Its last line of output is JSON."""
    pool.roost("shims", pool.root / "bin")
    environment = pool.client_environment(pool.user_token)
    environment["PATH"] = os.pathsep.join([str(pool.root / "bin"), environment["PATH"]])
    done = subprocess.run(
        [sys.executable, PROGRAMS / program],
        cwd=pool.folder(),
        env=environment,
        capture_output=True,
        text=True,
        timeout=COMMAND_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_dask_scales_up_computes_and_scales_down(site):
    told = _run(site, "with_dask.py")
    assert told["sum"] == sum(n * n for n in range(20))
    assert told["queue"] == [2, 1, 0]
    assert len(told["sandboxes"]) == 2
    assert all(Path(path).name.startswith("dir_") for path in told["sandboxes"])


def test_parsl_runs_a_workflow(site):
    told = _run(site, "with_parsl.py")
    assert told["sum"] == sum(n * n for n in range(5))
    assert Path(told["sandbox"]).name.startswith("dir_")
    assert told["states"] == ["RUNNING", "CANCELLED"]
    assert told["queue"] == ""
