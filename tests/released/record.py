"""Records this version for the tests of released formats: python -m tests.released.record"""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import django

import roost
from tests.e2e.harness import Pool
from tests.e2e.scripts import Script
from tests.released import stored

RELEASE = Path(__file__).with_name(roost.__version__)
PASSWORD = "a released password"
LATER = "requirements = Later =?= true\n"
RUN = "executable = run.sh\n"
BATCHES = {
    "table": {
        "job.sub": f"{RUN}arguments = $(rate) $(name)\noutput = $(name).out\n"
        "transfer_input_files = data\nqueue from table runs.csv",
        "runs.csv": "rate,name\n0.5,één\n2,two\n",
        "data": bytes(range(256)) * 400,
        "run.sh": '#!/bin/sh\necho "loss=$1"\ncat data data > "$2.bin"\n',
    },
    "failed": {
        "job.sub": f"{RUN}max_retries = 1\nqueue",
        "run.sh": "#!/bin/sh\necho no such thing >&2\nexit 3\n",
    },
    "held": {"job.sub": f"{RUN}hold = true\nqueue 100000", "run.sh": "#!/bin/sh\n"},
    "waiting": {
        "job.sub": f"{RUN}{LATER}arguments = $RANDOM_INTEGER(1,999999) $(word) $(Step)\n"
        'environment = "A=b"\noutput = $(Process).out\nqueue 2 word in red, green',
        "run.sh": '#!/bin/sh\necho "$@" $A\n',
    },
    "workflow": {
        "job.dag": 'JOB A a.sub\nJOB B b.sub\nVARS B word="last"\nPARENT A CHILD B\n',
        "a.sub": f"{RUN}arguments = first\nqueue",
        "b.sub": f"{RUN}{LATER}arguments = $(word)\ntransfer_input_files = story\nqueue",
        "run.sh": "#!/bin/sh\necho $1 >> story\n",
    },
}
SETUP = (
    ("user", "alice", "--add", "--email", "alice@example.org"),
    ("group", "lab", "--add", "alice", "--weight", 2),
    ("limit", "licence", "--max-running", 3),
    ("quota", "5GB", "--user", "alice"),
    ("config", "MAX_JOBS=8"),
    ("keep", 1),
    ("rm", "3.7"),
    ("template", "save", 1, "runs"),
)
ROUTES = [
    *("batches/", "users/alice/", "configuration/pool/", "templates/", "sharing/"),
    *(f"batches/{batch}/{part}" for batch in (1, 2, 3, 4, 5) for part in ("jobs/?limit=9", "")),
    *(f"batches/1/{part}/" for part in ("results", "description", "inputs", "table", "storage")),
    *("jobs/1.0/", "jobs/1.0/stdout/", "jobs/2.0/", "jobs/2.0/reproduction/", "jobs/3.99999/"),
]


def overheard_agent(pool, transcript, name=stored.MACHINE):
    (pool.root / "agent.conf").write_text(f"CONTAINER_RUNTIMES =\n{stored.settings(pool)}")
    command = [sys.executable, "-m", "tests.released.overhear", transcript, "run", "--name", name]
    command += ["--portal", pool.url, "--token", pool.join_token]
    command += ["--state", pool.root / f"{name}.state", "--config", pool.root / "agent.conf"]
    return pool.spawn(name, command, PYTHONPATH=str(Path(__file__).parents[2]))


def live_a_little(pool):
    """Ends with a result that the agent has, and the portal has not yet heard of."""
    pool.prepare()
    pool.start_portal()
    agent = overheard_agent(pool, RELEASE / "messages.jsonl")
    for name, files in BATCHES.items():
        pool.roost("submit", next(iter(files)), "--name", name, cwd=pool.folder(files))
    pool.roost("wait", 1)
    pool.roost("wait", 2, status=1)
    pool.wait_until(lambda: pool.get("batches/5/")["completed"] == 1, "the first node")
    for command in SETUP:
        pool.roost(*command)
    removed = Script(pool, "echo live; await never", "batch_name = removed\nqueue")
    pool.wait_until(lambda: pool.get(f"jobs/{removed.batch}.0/stdout/")["data"], "a live log")
    pool.roost("rm", removed.batch)
    unheard = Script(
        pool, "touch $BOX/began; await go; seq 30000 > numbers", "batch_name = unheard\nqueue"
    )
    unheard.hear("began")
    unheard.reach("running")
    pool.request("PUT", "/api/v1/me/password/", json={"new": PASSWORD}).raise_for_status()
    pool.roost("login", pool.url, "--token", pool.token)
    pool.manage("backup", pool.root / "backups")
    pool.portal.stop()
    unheard.say("go")
    journal = pool.root / f"{stored.MACHINE}.state" / "journal.jsonl"
    pool.wait_until(lambda: b'"numbers"' in journal.read_bytes(), "the kept result")
    agent.stop()
    secrets = {"token": pool.token, "password": PASSWORD}
    (pool.root / "secrets.json").write_text(json.dumps(secrets))


def pack(pool):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(RELEASE / stored.ARCHIVE, "w:xz") as archive:
        for name in ("data", "backups", f"{stored.MACHINE}.state", "config", "secrets.json"):
            archive.add(pool.root / name, name, filter=anonymous)
        archive.add(stored.kept_results(pool), "results", filter=anonymous)


def observe():
    with Pool() as pool:
        stored.unpack(RELEASE, pool)
        pool.start_portal()
        answers = stored.answers(pool, ROUTES)
        stored.resume(pool)
        return answers, stored.results(pool)


def main():
    shutil.rmtree(RELEASE, ignore_errors=True)
    RELEASE.mkdir()
    with Pool() as pool:
        live_a_little(pool)
        pack(pool)
    # Whatever differs between two starts depends on the time or the place, and not on the data.
    (first, results), (second, again) = observe(), observe()
    assert results == again
    answers = {route: dict(sorted(first[route].items() & second[route].items())) for route in first}
    text = json.dumps({"answers": answers, "results": results}, indent=0, sort_keys=True)
    (RELEASE / "expected.json").write_text(f"{text}\n")

    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.released import surface

    (RELEASE / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(surface.lines())))


if __name__ == "__main__":
    main()
