"""The CLI and the client against a real portal and a real agent."""

import io
import json
import os
import pty
import signal
import subprocess
import zipfile
from contextlib import contextmanager, suppress

import pytest

import roost
from tests.e2e.harness import COMMAND_SECONDS


@pytest.fixture(scope="module")
def farm(shared_pool):
    shared_pool.add_agent("node", "NUM_CPUS = 4")
    return shared_pool


def job_folder(pool, script, lines="", files=None):
    description = f"executable = run.sh\n{lines if 'queue' in lines else lines + chr(10) + 'queue'}"
    return pool.folder(
        {"job.sub": description, "run.sh": f"#!/bin/sh\n{script}\n", **(files or {})}
    )


def submit(pool, folder):
    return pool.json("submit", "job.sub", cwd=folder)["batch"]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@contextmanager
def running(pool, *arguments, **streams):
    command = [pool.bin / "roost", *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    with subprocess.Popen(command, env=pool.client_environment(), **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.postgres
@pytest.mark.stack
def test_a_batch_goes_in_and_its_results_come_back_in_a_folder_and_a_zip(farm):
    script = 'echo "job $1"; echo $1 > out.txt; cp run.sh tool$1; chmod +x tool$1; exit $1'
    folder = job_folder(farm, script, "arguments = $(Process)\noutput = logs/$(Process)\nqueue 2")
    assert farm.json("check", "job.sub", cwd=folder)["machines"] == {"fit": 1, "total": 1}
    batch = submit(farm, folder)
    farm.roost("wait", batch, status=1)
    jobs = [(job["state"], job["exit_code"], job["machine"]) for job in farm.json("q", batch)]
    assert jobs == [("completed", 0, "node"), ("failed", 1, "node")]
    assert batch not in [row["batch"] for row in farm.json("q")]
    assert farm.json("q", "--all")[-1].items() >= {"batch": batch, "failed": 1}.items()
    assert "exited with code 1" in farm.roost("q", f"{batch}.1", "--long").stdout
    assert farm.roost("tail", f"{batch}.1").stdout == "job 1\n"

    assert '"out.txt"' in farm.roost("fetch", batch, "--to", "got", cwd=folder).stderr
    fetched = contents(folder / "got")
    assert [fetched[f"{batch}.{proc}/out.txt"] for proc in (0, 1)] == [b"0\n", b"1\n"]
    assert fetched["logs/1"] == b"job 1\n"
    assert os.access(folder / "got/tool0", os.X_OK)
    download = farm.request("GET", f"/api/v1/batches/{batch}/zip/").content
    with zipfile.ZipFile(io.BytesIO(download)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == fetched


def test_fetch_spares_changed_files_and_leaves_the_folder_only_where_submit_said(farm):
    lines = 'transfer_input_files = a, b\ntransfer_output_remaps = "c = ../beside/c"\nqueue'
    folder = farm.folder({"job/run.sh": "#!/bin/sh\necho new | tee a b c old later\n"}) / "job"
    for name, text in {
        "job.sub": f"executable = run.sh\n{lines}",
        "a": "",
        "b": "",
        "old": "",
    }.items():
        (folder / name).write_text(text)
    batch = farm.json("submit", "job.sub", "--wait", cwd=folder)["batch"]
    (folder / "b").write_text("mine")
    (folder / "later").write_text("mine")
    stranger = {"XDG_DATA_HOME": str(farm.folder())}
    farm.roost("fetch", batch, "--to", folder.with_name("copy"), env=stranger)
    assert (folder.with_name("copy") / f"{batch}.0/c").exists()
    assert not folder.with_name("beside").exists()
    farm.roost("fetch", batch, cwd=folder)
    fetched = contents(folder)
    assert fetched["b"] == fetched["later"] == b"mine"
    for name in ("a", "old", f"{batch}.0/b", f"{batch}.0/later", "../beside/c"):
        assert (folder / name).read_text() == "new\n"


@pytest.mark.stack
def test_a_large_file_goes_to_the_machine_and_a_large_result_comes_back(farm):
    content = os.urandom(9 * 2**20)
    description = "executable = run.sh\ntransfer_input_files = large\nqueue"
    script = "#!/bin/sh\ncat large large > twice\n"
    folder = farm.folder({"job.sub": description, "run.sh": script, "large": content})
    batch = farm.json("submit", "job.sub", cwd=folder)["batch"]
    farm.roost("wait", batch)
    farm.roost("fetch", batch, cwd=folder)
    assert (folder / "twice").read_bytes() == 2 * content


def test_a_held_jobs_partial_files_and_logs_come_back(farm):
    lines = "transfer_output_files = part, absent\nerror = logs/err"
    folder = job_folder(farm, "echo half > part; echo trouble >&2", lines)
    batch = submit(farm, folder)
    farm.roost("wait", batch, status=1)
    assert farm.json("why", f"{batch}.0")["code"] == "output_failed"
    farm.roost("fetch", batch, cwd=folder)
    assert contents(folder).items() >= {"part": b"half\n", "logs/err": b"trouble\n"}.items()


@pytest.mark.stack
def test_a_job_that_cannot_fit_says_why_and_runs_after_an_edit(farm):
    done = farm.roost("submit", "job.sub", "--json", cwd=job_folder(farm, "", "request_cpus = 64"))
    assert "64 cores" in done.stderr
    batch = json.loads(done.stdout)["batch"]
    assert "64 cores" in farm.roost("q").stdout
    assert "64 cores" in farm.json("q", batch)[0]["reason"]
    assert f"roost edit {batch}.0 request_cpus=4" in farm.roost("why", f"{batch}.0").stdout
    farm.roost("wait", batch, "--timeout", "0.1", status=3)
    farm.roost("edit", batch, "request_cpus=4")
    farm.roost("wait", batch)


@pytest.mark.stack
def test_the_python_client_acts_on_batches_that_share_a_name(farm, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(farm.folder()))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = job_folder(farm, "", "hold = true")
    with roost.Client(farm.url, farm.token) as client:
        ids = [client.submit("job.sub", directory=folder, name="mail").batch for _ in range(3)]
        (row,) = client.queue(name="mail")
        assert (row.batches, row.held) == (3, 3)
        assert client.remove(f"{ids[0]}.0", reason="spam") == 1
        assert farm.json("release", "--name", "mail") == {"changed": 2}
        assert [client.wait(each).completed for each in ids] == [0, 1, 1]
        assert client.rerun(ids[0]) == client.wait(ids[0]).completed == 1
        assert [job.attempts for job in client.jobs(ids[0], "completed")] == [1]


def test_status_shows_the_machines_that_a_constraint_picks(farm):
    (machine,) = farm.json("status", "--constraint", "TotalCpus == 4")
    assert machine["name"] == machine["ad"]["Machine"] == "node"
    assert farm.json("status", "--constraint", "TotalCpus > 4") == []
    assert "of 4" in farm.roost("status").stdout
    assert 'Machine = "node"' in farm.roost("status", "NODE", "--long").stdout


def test_a_password_is_traded_for_a_stored_token(farm):
    token, password = farm.add_user("carol"), "a long pass phrase"
    farm.request(
        "PUT", "/api/v1/me/password/", token=token, json={"new": password}
    ).raise_for_status()
    own = {"ROOST_URL": "", "ROOST_TOKEN": "", "XDG_CONFIG_HOME": str(farm.folder())}
    farm.roost("login", farm.url, "--user", "carol", input="wrong\n", env=own, status=2)
    assert (
        farm.json("login", farm.url, "--user", "carol", input=password, env=own)["user"] == "carol"
    )
    assert farm.json("q", "--all", env=own) == []


def test_wait_draws_a_bar_on_a_terminal_and_ctrl_c_ends_it_quietly(farm):
    batch = submit(farm, job_folder(farm, "", "request_cpus = 99"))
    screen, terminal = pty.openpty()
    farm.environment["TERM"] = "xterm"
    with open(screen, "rb", 0) as drawn, running(farm, "wait", batch, stderr=terminal) as waiting:
        os.close(terminal)
        shown = b""
        while b"1 idle" not in shown:
            shown += drawn.read(4096)
        waiting.send_signal(signal.SIGINT)
        with suppress(OSError):  # how a terminal says that its writer is gone
            while more := drawn.read(4096):
                shown += more
        assert waiting.wait(COMMAND_SECONDS) == 130
    assert b"Traceback" not in shown
    assert farm.json("rm", batch) == {"changed": 1}


def test_tail_and_wait_follow_a_retry_and_outlast_a_killed_portal(pool):
    box = pool.mailbox()
    script = (
        f"if mkdir {box}/tried; then echo first; exit 1; fi\n"
        f"echo second; until [ -e {box}/go ]; do sleep 0.05; done; seq 20000"
    )
    batch = submit(pool, job_folder(pool, script, "max_retries = 1"))
    with running(pool, "tail", "-f", f"{batch}.0") as tail, running(pool, "wait", batch) as waiting:
        pool.add_agent("node")
        lines = [tail.stdout.readline()]
        if lines == [b"first\n"]:  # unless the retry was under way before tail first asked
            lines = [tail.stdout.readline()]
        assert lines == [b"second\n"]
        pool.portal.kill()
        (box / "go").touch()
        pool.start_portal()
        assert tail.stdout.read().split() == [b"%d" % n for n in range(1, 20_001)]
        assert tail.wait(COMMAND_SECONDS) == waiting.wait(COMMAND_SECONDS) == 0
