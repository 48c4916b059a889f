"""The Linux installers, in a throwaway Debian under a real systemd."""

import json
import re
import shutil

import roost
from tests.installers import using
from tests.installers.using import OLD_VERSION

# The host's agents end whatever runs under the uids of their own jobs.
SETTINGS = "ALLOW_UPGRADES = true\nJOB_UID_RANGE = 61000-61099\n"
WAITER = "#!/bin/sh\ntouch /var/tmp/started\nuntil [ -e /var/tmp/go ]; do sleep 0.1; done\n"
PYTHON_JOB = "import os, sqlite3, ssl, sys; print(os.getuid(), sys.executable)"


def write_settings(debian, text=SETTINGS):
    debian.path("/etc/roost-agent").mkdir(exist_ok=True)
    debian.path("/etc/roost-agent/agent.conf").write_text(text)


def main_pid(debian):
    return int(debian.run("systemctl show --value -p MainPID roost-agent").stdout)


def start_waiter(pool, debian):
    batch = using.submit(pool, "executable = wait.sh\nqueue", **{"wait.sh": WAITER})
    pool.wait_until(debian.path("/var/tmp/started").exists, "the job's start")
    return batch


def assert_nothing_is_left(debian):
    assert not debian.path("/opt/roost-agent").exists()
    assert "roost" not in debian.run("ps -eo args; systemctl list-units").stdout


def test_the_downloaded_deb_joins_survives_a_kill_and_is_removed(stocked_pool, site, debian):
    pool, name = stocked_pool, debian.run("hostname").stdout.strip()
    write_settings(debian)
    site.download("deb", debian.path("/root/agent.deb"))
    debian.run("dpkg --install /root/agent.deb; dpkg --verify roost-agent")
    row = using.await_machine(pool, name, state="idle", runs_anyone=True)
    assert row["ad"]["JobContainment"] == "cgroup v2"
    debian.run("systemd-analyze verify --recursive-errors=no roost-agent.service")
    assert debian.run("systemctl is-enabled roost-agent").stdout == "enabled\n"
    assert not debian.run(
        "grep -rlE 'join_[0-9a-f]{48}' /etc /opt /var/lib /var/log", status=1
    ).stdout

    batch = using.submit(pool, "executable = job.py\nqueue", **{"job.py": PYTHON_JOB})
    pool.roost("wait", batch)
    uid, python = using.output_of(pool, f"{batch}.0").split()
    assert (int(uid) // 100, python) == (610, "/opt/roost-agent/runtime/bin/python3")

    batch, killed = start_waiter(pool, debian), main_pid(debian)
    debian.run(f"kill -9 {killed}")
    pool.wait_until(lambda: pool.get(f"jobs/{batch}.0/")["attempts"] == 2, "the second attempt")
    assert main_pid(debian) not in (0, killed)
    debian.run("touch /var/tmp/go")
    pool.roost("wait", batch)
    client = f"ROOST_URL={pool.url} ROOST_TOKEN={pool.token} roost status --json"
    assert [each["id"] for each in json.loads(debian.run(client).stdout)] == [row["id"]]

    debian.run("rm /var/tmp/go /var/tmp/started")
    start_waiter(pool, debian)
    debian.run("dpkg --remove roost-agent")
    assert_nothing_is_left(debian)
    assert "wait.sh" not in debian.run("ps -eo args").stdout
    assert debian.path("/var/lib/roost-agent/identity.json").exists()
    debian.run("dpkg --purge roost-agent")
    assert debian.run("find /etc /var/lib /usr/bin -name '*roost*'").stdout == ""


def test_a_deb_is_upgraded_after_a_drain_and_failures_leave_it_working(stocked_pool, older, debian):
    pool = stocked_pool
    write_settings(debian)
    shutil.copy(older("deb"), debian.path("/root/agent.deb"))
    debian.run("dpkg --install /root/agent.deb")
    assert main_pid(debian) == 0
    join = f"roost-agent-setup join --portal {pool.url} --token {pool.join_token} --name lab --wait"
    assert "has joined" in debian.run(join).stdout
    row, pid = using.await_machine(pool, "lab", state="idle", version=OLD_VERSION), main_pid(debian)

    def failure():
        using.order_upgrade(pool, row)
        return using.await_failed_upgrade(pool)

    package = next((pool.data / "installers").glob("*.deb"))
    genuine = package.read_bytes()
    package.write_bytes(genuine[:-1] + bytes([genuine[-1] ^ 1]))
    assert "SHA-256" in failure()
    package.write_bytes(genuine)

    write_settings(debian, f"{SETTINGS}NUM_CPUS = many\n")  # the running agent keeps the last good
    assert re.search("Could not start the new agent.*NUM_CPUS", failure())
    write_settings(debian)

    debian.run("echo 'pre-invoke=false' > /etc/dpkg/dpkg.cfg.d/fail")
    assert "Could not run the installer" in failure()
    debian.run("rm /etc/dpkg/dpkg.cfg.d/fail")

    batch = start_waiter(pool, debian)
    draining = f"It is draining, to be upgraded to {roost.__version__}."
    using.order_upgrade(pool, row)
    using.await_machine(pool, "lab", note=draining)
    pool.request("DELETE", f"/api/v1/machines/{row['id']}/upgrade/").raise_for_status()
    using.await_machine(pool, "lab", state="busy")
    using.order_upgrade(pool, row)
    using.await_machine(pool, "lab", note=draining)
    assert main_pid(debian) == pid
    debian.run("touch /var/tmp/go")
    using.await_machine(pool, "lab", state="idle", version=roost.__version__, id=row["id"])
    job = pool.get(f"jobs/{batch}.0/")
    assert (job["state"], job["attempts"]) == ("completed", 1)
    assert debian.path("/etc/roost-agent/agent.conf").read_text() == SETTINGS
    assert pool.get("upgrades/")["results"] == []
    pool.wait_until(lambda: not debian.path("/var/lib/roost-agent/upgrade").exists(), "tidying")


def test_the_bundle_installs_itself_is_upgraded_and_is_removed(stocked_pool, older, debian):
    pool = stocked_pool
    shutil.copy(older("tar.gz"), debian.path("/root/agent.tar.gz"))
    debian.path("/root/lab.conf").write_text("ALLOW_UPGRADES = false\n")
    install = "/root/roost-agent/bin/roost-agent-setup install --config /root/lab.conf --wait"
    debian.run("umask 077; tar -xzf /root/agent.tar.gz --no-same-permissions -C /root")
    unknown = f"join_123_{pool.join_token.rpartition('_')[2]}"
    refused = debian.run(f"{install} --portal {pool.url} --token {unknown}", status=2)
    assert "not one of this portal's" in refused.stderr
    debian.run(f"{install} --token {pool.join_token} --name lab")
    row = using.await_machine(pool, "lab", state="idle", version=OLD_VERSION)
    assert row["ad"]["HasPython"]
    answer = pool.request("POST", "/api/v1/upgrades/")
    assert (answer.status_code, "ALLOW_UPGRADES" in answer.text) == (409, True)

    write_settings(debian)
    debian.run("roost-agent-setup join")
    pool.wait_until(lambda: pool.request("POST", "/api/v1/upgrades/").ok, "the agent's consent")
    using.await_machine(pool, "lab", state="idle", version=roost.__version__, id=row["id"])
    assert debian.run("ls /opt").stdout == "roost-agent\n"

    debian.run("roost-agent-setup uninstall --purge")
    assert_nothing_is_left(debian)
    assert debian.run("find /etc /var/lib /usr/local -name '*roost*'").stdout == ""


def test_the_one_line_refuses_what_has_a_wrong_hash_and_installs_the_rest(
    stocked_pool, site, debian
):
    pool, line = stocked_pool, site.commands()["linux"].replace("sudo ", "")
    for pattern, complaint in (("install.sh", "did NOT match"), ("*.deb", "Nothing was installed")):
        file = next((pool.data / "installers").glob(pattern))
        genuine = file.read_bytes()
        file.write_bytes(genuine[:-2] + b"#\n")
        refused = debian.run(line, status=None)
        assert (bool(refused.returncode), complaint in refused.stderr) == (True, True)
        assert_nothing_is_left(debian)
        file.write_bytes(genuine)
    assert "has joined" in debian.run(f"{line} --name 'lab 2'").stdout
    using.await_machine(pool, "lab 2", state="idle")
    assert "ALLOW_UPGRADES = true" in debian.path("/etc/roost-agent/agent.conf").read_text()


def test_two_users_run_the_bundle_from_a_read_only_share_with_a_space(stocked_pool, site, debian):
    pool = stocked_pool
    site.download("tar.gz", debian.path("/root/agent.tar.gz"))
    debian.run(
        "mkdir '/srv/lab share'; tar -xzf /root/agent.tar.gz -C '/srv/lab share'\n"
        "mount --bind -o ro '/srv/lab share' '/srv/lab share'; ! touch '/srv/lab share/x'"
    )
    assert debian.run("find '/srv/lab share' -type l -o -type f -links +1").stdout == ""
    for name in ("ann", "ben"):
        debian.run(
            f"useradd {name}; systemd-run --uid {name} "
            f"'/srv/lab share/roost-agent/run-agent' --name {name}"
        )
    for name in ("ann", "ben"):
        using.await_machine(pool, name, state="idle")
    description = 'executable = job.py\nrequirements = Machine == "$(on)"\nqueue on in (ann, ben)'
    batch = using.submit(pool, description, **{"job.py": PYTHON_JOB})
    pool.roost("wait", batch)
    python = "/srv/lab share/roost-agent/runtime/bin/python3"
    printed = [using.output_of(pool, f"{batch}.{proc}") for proc in (0, 1)]
    assert printed == [f"1000 {python}\n", f"1001 {python}\n"]
