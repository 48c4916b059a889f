"""What the tests of joining do again and again with a real pool."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import roost
from agent.doctor import examine_joining
from agent.identity import StateFolder
from agent.options import Options
from tests.joining import servers

PLAIN = "SWITCH_ACCOUNTS = false\nUSE_CGROUPS = false\nTRUST_ALL_USERS = true\nNUM_CPUS = 2\n"
PLAIN += "CONTAINER_RUNTIMES =\n"


def start_agent(pool, name, *flags, state=None, **variables):
    """Unlike `add_agent`, it adds no address and no token, and does not wait."""
    (pool.root / "plain.conf").write_text(PLAIN)
    command = [pool.bin / "roost-agent", "run", "--name", name, "--config", "plain.conf"]
    command += ["--state", f"{state or name}.state", *flags]
    return pool.spawn(f"agent-{state or name}", command, **variables)


def join(pool, name, *flags, **options):
    agent = start_agent(
        pool, name, "--portal", pool.url, "--token", pool.join_token, *flags, **options
    )
    says(pool, agent, "Connected")
    return agent


def join_all(pool, *names):
    flags = ("--portal", pool.url, "--token", pool.join_token)
    agents = [start_agent(pool, name, *flags) for name in names]
    for agent in agents:
        says(pool, agent, "Connected")
    return agents


def arrival(pool, *names):
    pool.wait_until(lambda: set(names) <= pool.connected(), f"the machines {names}")


def says(pool, process, words, times=1):
    pool.wait_until(lambda: process.output().count(words) >= times, f"the words {words!r}")


def identity(pool, name):
    return json.loads((pool.root / f"{name}.state/identity.json").read_text())


def join_token(pool, **fields):
    return pool.request("POST", "/api/v1/join-tokens/", json=fields).json()["token"]


def submit(pool, script, lines="queue", files=None):
    description = f"executable = run.sh\narguments = $(Process)\n{lines}\n"
    folder = pool.folder(
        {"run.sh": f"#!/bin/sh\n{script}\n", "job.sub": description, **(files or {})}
    )
    with roost.Client(pool.url, pool.token) as client:
        return client.submit("job.sub", directory=folder).batch


def finished(pool, batch):
    """The batch's jobs, once all have completed."""

    def jobs():
        found = pool.get(f"batches/{batch}/jobs/")["results"]
        return found if all(job["state"] == "completed" for job in found) else None

    return pool.wait_until(jobs, f"batch {batch}")


def runs_a_job(pool, name):
    """With an input and an output that are too large to ride along with messages."""
    lines = f'transfer_input_files = in\nrequirements = Machine == "{name}"\nqueue'
    data = f"{name} {pool.url}".encode() * 20_000
    batch = submit(pool, "cat in in >out", lines, {"in": data})
    finished(pool, batch)
    return pool.request("GET", f"/api/v1/jobs/{batch}.0/files/out").content == data * 2


def works_through_a_proxy(pool, *, by_flag):
    scheme, _, port = pool.url.split(":")
    address = f"{servers.PROXIED_HOST}:{port}"
    with servers.proxy(int(port), "lab:pass word") as proxy:
        url = proxy.url.replace("//", "//lab:pass%20word@")
        flags, variables = (["--proxy", url], {}) if by_flag else ([], {f"{scheme}_proxy": url})
        flags += ["--portal", f"{scheme}://{address}", "--token", pool.join_token]
        agent = start_agent(pool, "proxied", *flags, **variables)
        assert runs_a_job(pool, "proxied")
        assert f"Connected to {scheme}://{address}" in agent.output()
        assert "No link" not in agent.output()
        agent.stop()
    return {line.replace(address, "PORTAL") for line in proxy.requests}


def doctor(pool, *flags, state="doctor", **variables):
    """Each check's verdict and words, by its name."""
    (pool.root / "plain.conf").write_text(PLAIN)
    command = [pool.bin / "roost-agent", "doctor", "--json", "--config", "plain.conf"]
    done = subprocess.run(
        [*command, "--state", f"{state}.state", *flags],
        cwd=pool.root,
        env=pool.environment | variables,
        capture_output=True,
        text=True,
    )
    assert not done.stderr
    found = {each["check"]: (each["ok"], each["detail"]) for each in json.loads(done.stdout)}
    assert done.returncode == any(ok is False for ok, _ in found.values())
    return found


def joining_faults(pool, portal, token, state="none", verdict=False, **options):
    """The doctor's checks of the network, in this process."""

    async def examine():
        folder = StateFolder(pool.root / f"{state}.state", read_only=True)
        found = examine_joining(folder, Options(folder.path, portal, token, **options))
        return {name: detail async for name, ok, detail in found if ok is verdict}

    with ThreadPoolExecutor(1) as thread:  # Playwright may own this thread's event loop
        return thread.submit(asyncio.run, examine()).result()


def faults(findings):
    return {check: words for check, (ok, words) in findings.items() if ok is False}
