"""The follower's own process and the Python client, against a real portal and agent."""

import hashlib
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

import roost
from roost.follower import places
from roost.userlog.reading import LogReader

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
MENDING = "executable = /bin/true\ntransfer_executable = false\ninput = again\nqueue"
GATED = '#!/bin/sh\nwhile [ ! -e "$2/$1" ]; do sleep 0.05; done\necho "$1"\n'


@pytest.fixture(scope="module")
def pool(shared_pool):
    shared_pool.add_agent("a", "NUM_CPUS = 4")
    return shared_pool


@pytest.fixture
def client(pool, monkeypatch):
    for name, value in pool.client_environment().items():
        if name.startswith(("XDG_", "ROOST_URL", "ROOST_TOKEN", "no_proxy")):
            monkeypatch.setenv(name, value)
    with roost.Client() as client:
        yield client
        client.following.stop()


def follower():
    """By its own log, the one that this pool's user started last."""
    started = re.findall(r"\[(\d+)\] Started", (places.home() / places.LOG).read_text())
    return psutil.Process(int(started[-1]))


def test_the_follower_outlives_a_kill_and_a_restart_of_the_portal_and_then_leaves(pool, client):
    gates, log = pool.mailbox(), pool.folder() / "job.log"
    text = f"executable = run.sh\narguments = $(Process) {gates}\noutput = $(Process).out\n"
    folder = pool.folder({"job.sub": f"{text}log = {log}\nqueue 3", "run.sh": GATED})
    batch = pool.json("submit", "job.sub", "--follow", cwd=folder)["batch"]
    assert log.read_text().count("Job submitted") == 3
    (gates / "0").touch()
    pool.wait_until(lambda: "Job terminated." in log.read_text())
    assert (folder / "0.out").read_text() == "0\n"
    (sign_in,) = (pool.root / "config" / "autostart").iterdir()
    assert [(row["batch"], row["state"]) for row in pool.json("follow")] == [(batch, "following")]

    follower().send_signal(signal.SIGKILL)
    pool.wait_until(lambda: not places.is_running(places.home()))
    (gates / "1").touch()
    pool.wait_until(lambda: client.batch(batch).completed == 2)
    pool.portal.stop()
    command = re.search(r"^Exec=(.*)", sign_in.read_text(), re.M)[1]
    with subprocess.Popen(command, shell=True, env=pool.environment) as after_reboot:
        pool.wait_until(lambda: client.following.list()[0].state == "waiting")
        assert not client.following.catch_up(batch)
        pool.start_portal()
        (gates / "2").touch()
        assert [job.stdout for job in client.as_completed(batch)] == ["0\n", "1\n", "2\n"]
        pool.roost("wait", batch)
        events = Counter((each.proc, each.code) for each in LogReader(log).read())
        assert after_reboot.wait(60) == 0
    assert [events[proc, code] for proc in range(3) for code in (0, 1, 5)] == [1] * 9
    assert sorted(os.listdir(folder)) == ["0.out", "1.out", "2.out", "job.sub", "run.sh"]
    assert not sign_in.exists()


def test_a_damaged_result_holds_up_no_other_and_is_named_until_it_is_fetched(pool, client):
    text = "executable = run.sh\narguments = $(Process)\noutput = $(Process).out\nlog = job.log"
    script, content = "#!/bin/sh\nyes $1 | head -c 100000\n", b"1\n" * 50_000
    folder = pool.folder({"job.sub": f"{text}\nqueue 3", "run.sh": script})
    batch = client.wait(client.submit("job.sub", directory=folder)).batch
    (blob,) = pool.data.rglob(hashlib.sha256(content).hexdigest())
    blob.chmod(0o600)
    blob.write_bytes(b"x" + content[1:])
    client.following.add(batch)
    assert (
        f'"1.out" of job {batch}.1 was not delivered' in pool.roost("wait", batch, status=2).stderr
    )
    assert sorted(each.name for each in folder.glob("*.out")) == ["0.out", "2.out"]
    client.submit("job.sub", directory=pool.folder({"job.sub": MENDING, "again": content}))
    client.fetch(batch, folder)
    assert (client.following.catch_up(batch), (folder / "1.out").read_bytes()) == (True, content)


def test_the_examples_of_the_python_page_print_what_it_says(pool):
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S))
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=pool.folder(),
        env=pool.client_environment(),
        capture_output=True,
        text=True,
        timeout=240,
    )
    printed = re.sub(r"Batch \d+", "Batch 1", done.stdout).splitlines()
    assert (done.stderr, printed) == ("", re.findall(r"^# (.*)", code, re.M))


def test_results_come_as_they_finish_and_show_themselves_plainly(pool, client):
    script = '#!/bin/sh\nmkdir d; echo é > "d/a #1"; echo bad >&2; exit 3\n'
    folder, settings = pool.folder({"run.sh": script}), {"deferral_time": "$(at)"}
    values = {"at": [0, 2**31 - 1]}
    settings["deferral_window"] = 2**31 - 1
    batch = client.sweep("run.sh", "", values, directory=folder, settings=settings)
    job = next(client.as_completed(batch))
    assert (job.read_text("d/a #1"), job.stderr, job.stdout) == ("é\n", "bad\n", "")
    assert client.read(job, "d/a #1") == "é\n".encode()
    with pytest.raises(roost.RoostError, match='no file "absent"'):
        job.read_bytes("absent")
    with pytest.raises(roost.WaitTimeout, match="1 to go"):
        list(client.as_completed(batch, timeout=0))
    client.remove(batch)
    assert [repr(each) for each in (client, job, client.batch(batch))] == [
        f"<roost.Client for {pool.url}>",
        f"<Job {job.job} failed with exit code 3; at='0'; files 'd/a #1'>",
        f"<Batch {batch.batch} 'run.sh' of admin: 1 failed, 1 removed>",
    ]


def test_it_follows_on_windows_from_the_installers_runtime(pool, wine):
    text = "executable = run.sh\noutput = out\\$(Process).txt\nlog = logs\\job.log\nqueue 2"
    folder = pool.folder({"job.sub": text, "run.sh": "#!/bin/sh\necho hi\n"})
    script = Path(__file__).with_name("on_windows.py")
    env = {"ROOST_URL": pool.url, "ROOST_TOKEN": pool.token}
    wine.python("-I", "-B", wine.path(script), cwd=folder, env=env)
    assert [(folder / "out" / f"{proc}.txt").read_text() for proc in range(2)] == ["hi\n"] * 2
    codes = Counter(each.code for each in LogReader(folder / "logs" / "job.log").read())
    assert (codes[0], codes[1], codes[5]) == (2, 2, 2)
