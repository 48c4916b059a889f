"""Trials, blame, fixes and reproduction, with a real portal and real agents."""

import subprocess

import pytest

import roost

SWEEP = """import os, sys
rate, name = float(sys.argv[1]), sys.argv[2]
if name == "gone":
    open(f"data/{rate}.csv")
print(name, 1 / rate, os.environ["MODE"], open("in put.txt").read(), sys.stdin.read())
"""
SWEEP_JOB = """executable = sweep.py
arguments = "$(rate) '$ARG(name)'"
environment = "MODE='on $$(Machine)'"
input = in put.txt
output = out.$(Process)
queue from table rows.csv
"""


@pytest.fixture(scope="module")
def pool(shared_pool):
    for name in ("bad", "good1", "good2"):
        shared_pool.add_agent(name, "NUM_CPUS = 1\nMEMORY = 2000", wait=False)
    shared_pool.wait_until(lambda: len(shared_pool.connected()) == 3, "three machines")
    return shared_pool


@pytest.fixture
def client(pool, monkeypatch):
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "no_proxy"):
        monkeypatch.setenv(name, pool.environment[name])
    with roost.Client(pool.url, pool.token) as client:
        yield client


def script(pool, body, lines):
    text = f"executable = run.sh\narguments = $(Process) $$(Machine)\n{lines}\n"
    return pool.folder({"run.sh": f"#!/bin/sh\n{body}\n", "job.sub": text})


def test_a_trial_that_passes_runs_alone_and_sizes_the_rest(pool, client):
    program = "import time\nheld = b'x' * 150_000_000\ntime.sleep(0.3)\n"
    folder = pool.folder({"big.py": program, "job.sub": "executable = big.py\nqueue 3"})
    batch = client.submit("job.sub", directory=folder, trial=1).batch
    detail = client.wait(batch, 120)
    assert (detail.completed, detail.trial) == (3, "passed")
    trial, *rest = (client.job(f"{batch}.{proc}").tries[0] for proc in range(3))
    assert trial.memory_mb == 128
    assert all(each.claimed >= trial.ended and 210 <= each.memory_mb < 400 for each in rest)
    assert "The trial of 1 job passed. It used up to" in pool.roost("wait", batch).stdout


def test_a_trial_that_fails_holds_the_rest_until_it_is_fixed(pool, client):
    folder = script(pool, 'echo "no licence for seat $1" >&2; exit 3', "queue 12")
    done = pool.roost("submit", "job.sub", "--trial", 2, "--wait", cwd=folder, status=1)
    assert "The trial of 2 jobs failed. 10 jobs that had yet to run are held." in done.stdout
    batch = client.batches()[-1].batch
    assert "no licence for seat" in client.job(f"{batch}.5").reason
    (group,) = pool.json("failures", batch)
    assert (group["cause"], group["jobs"]) == ("It exited with code 3.\nno licence for seat N", 2)
    (folder / "run.sh").write_text("#!/bin/sh\n")
    fixed = pool.json("fix", batch, "--rest", "run.sh", "--wait", cwd=folder)
    assert (fixed["rerun"], fixed["released"], client.batch(batch).trial) == (2, 10, "passed")


def test_a_machine_that_fails_every_job_is_barred_and_the_batch_completes(pool, client):
    body = f"""cd {pool.mailbox()}
        [ "$2" = bad ] && {{ touch $1; echo "no libm" >&2; exit 127; }}
        until [ $(ls | wc -l) -ge 3 ]; do sleep 0.05; done; sleep 0.1"""
    batch = client.submit("job.sub", directory=script(pool, body, "queue 16")).batch
    detail = client.wait(batch, 120)
    assert (detail.completed, detail.barred) == (16, ["bad"])
    assert {job.machine for job in client.jobs(batch)} == {"good1", "good2"}
    assert "bad failed jobs that other machines complete" in pool.roost("q", batch).stderr


def test_a_batch_that_fails_everywhere_blames_no_machine(pool, client):
    batch = client.submit("job.sub", directory=script(pool, "exit 1", "queue 24")).batch
    detail = client.wait(batch, 120)
    assert (detail.failed, detail.barred) == (24, [])
    assert {job.attempts for job in client.jobs(batch)} == {1}


def test_a_batch_stops_itself_on_mass_failure(pool, client):
    folder = script(pool, "sleep 0.25; exit 1", "queue 200")
    detail = client.wait(client.submit("job.sub", directory=folder, max_failures=4).batch, 120)
    assert [(each.kind, each.held) for each in detail.remarks] == [("mass_failure", detail.held)]
    assert detail.held > 150


def test_a_sweep_is_grouped_reproduced_fixed_and_resubmitted(pool, client):
    rows = "rate,name\n1,a b\n0,b\n2,c\n0,d\n4,gone\n"
    files = {"sweep.py": SWEEP, "job.sub": SWEEP_JOB, "rows.csv": rows, "in put.txt": "in"}
    folder = pool.folder(files)
    batch = client.submit("job.sub", directory=folder).batch
    client.wait(batch, 120)
    zero, missing = client.failures(batch)
    assert (zero.jobs, zero.parameters[0].wording, missing.jobs) == (2, "rate = 0", 1)

    (folder / "sweep.py").write_text(SWEEP.replace("1 / rate", "rate"))
    client.fix(batch, files=["sweep.py"], directory=folder, cause=zero.id)
    assert client.wait(batch, 120).completed == 4
    assert list(client.failed_jobs(batch, missing.id)) == [f"{batch}.4"]

    pool.allow_tracebacks = True  # the job's own
    first = pool.roost("reproduce", f"{batch}.1", "--attempt", 1, "--run", status=1, cwd=folder)
    pool.allow_tracebacks = False
    assert "ZeroDivisionError" in first.stderr
    assert (
        "already"
        in pool.roost("reproduce", f"{batch}.1", "--attempt", 1, status=2, cwd=folder).stderr
    )
    here = client.reproduce(f"{batch}.0", folder / "new place")
    assert subprocess.check_output(here.command) == b"".join(client.tail(f"{batch}.0"))

    (folder / "rows.csv").write_text("rate,name\n0,z\n")
    again = pool.json("resubmit", batch, "rows.csv", "request_memory=200", "--wait", cwd=folder)
    assert again["jobs"] == 1


def test_a_template_is_saved_shared_and_run_from_the_command_line(pool, client):
    token = pool.add_user("carol")
    client.pool.change_group("lab", add=["carol"])
    lines = 'arguments = "--word hi"\ntransfer_input_files = in.txt\nqueue'
    folder = script(pool, 'echo "$2"; cat in.txt', lines)
    (folder / "in.txt").write_text("mine")
    batch = client.submit("job.sub", directory=folder).batch
    marks = ("--text", "word", "--file", "in.txt", "--share", "lab")
    pool.roost("template", "save", batch, "say", *marks)
    theirs = pool.folder({"other.txt": "theirs"})
    typed = ("word=it's $(Process)", "in.txt=other.txt", "--wait")
    made = pool.json("template", "run", "say", *typed, cwd=theirs, token=token)["batch"]
    assert pool.roost("tail", made, token=token).stdout == "it's $(Process)\ntheirs"
