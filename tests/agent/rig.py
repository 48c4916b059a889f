"""Real agents, and the claims that a test hands them through the fake portal."""

import os
import shutil
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from roost import protocol as p
from tests.agent.fake_portal import TOKEN, FakePortal
from tests.e2e.processes import Process, is_gone, wait_until

SIZE = "NUM_CPUS = 4\nMEMORY = 4096\nDISK = 10GB\nCONTAINER_RUNTIMES =\n"
PLAIN = "SWITCH_ACCOUNTS = false\nUSE_CGROUPS = false\n"
MODES = {"plain": PLAIN, "accounts": "USE_CGROUPS = false\n", "confined": ""}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to switch accounts")
# Orphans in sessions of their own: one that ignores signals, one without the job's environment.
ESCAPEES = """
(setsid sh -c 'trap "" TERM; exec sleep 600' & echo $! >>pids)
(setsid env -i sleep 600 & echo $! >>pids)
sleep 600 & echo $$ $! $(cat pids)
"""


class Rig:
    def __init__(self):
        # Not under pytest's tmp_path, which a job's own uid cannot enter.
        self.root = Path(tempfile.mkdtemp(prefix="roost-agent-test-")).resolve()
        self.root.chmod(0o755)
        self.execute, self.state = self.root / "execute", self.root / "state"
        self.portal = FakePortal()
        self.agents = []
        self.python = [sys.executable]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for agent in self.agents:
            agent.clean_up()
        self.portal.stop()
        logs = "\n".join(agent.output() for agent in self.agents)
        shutil.rmtree(self.root)
        print(logs)
        assert "Traceback" not in logs

    def launch(self, config="", *, name="m", token=TOKEN, state=None, url=None, **variables):
        file = self.root / f"{len(self.agents)}.conf"
        file.write_text(f"{SIZE}EXECUTE = {self.execute}\n{config}")
        command = [*self.python, "-m", "agent", "run", "--portal", url or self.portal.url]
        command += ["--name", name, "--state", state or self.state, "--config", file]
        command += ["--token", token] if token else []
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ROOST_")}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start compiles the agent anew
        environment |= {"no_proxy": "127.0.0.1", **variables}
        self.agent = Process(f"agent-{len(self.agents)}", command, environment, self.root)
        self.agents.append(self.agent)
        self.agent.start()
        return self.agent

    def start(self, config="", **options):
        return self.reconnected(lambda: self.launch(config, **options))

    def reconnected(self, action):
        """Does something, and waits for the new session that follows from it."""
        before = len(self.portal.heard(p.Hello))
        result = action()
        self.wait(lambda: len(self.portal.heard(p.Hello)) > before, "a Hello")
        return result

    def wait(self, condition, what="the condition"):
        def checked():
            assert not self.agent.has_died, self.agent.output()
            return condition()

        return wait_until(checked, what)

    @property
    def advert(self):
        kinds = (p.Hello, p.Advert)
        last = [each for each in self.portal.messages if isinstance(each, kinds)][-1]
        return last.advert if isinstance(last, p.Hello) else last

    def file(self, path, content, executable=False):
        data = content.encode() if isinstance(content, str) else content
        return p.InputFile(path, self.portal.store(data), len(data), executable)

    def claim(self, script=None, files=None, **fields):
        """A claim that runs a shell script."""
        files = {**({} if script is None else {"job": f"#!/bin/sh\n{script}\n"}), **(files or {})}
        usual = {
            "attempt": uuid.uuid4().hex,
            "batch": 1,
            "proc": 0,
            "owner": "alice",
            "slot": 1,
            "slot_name": "slot1_1",
            "cpus": 1,
            "memory_mb": 128,
            "disk_kb": 1024,
            "executable": "job",
            "job_ad": {},
            "inputs": [self.file(path, content) for path, content in files.items()],
        }
        return p.Claim(**(usual | fields))

    def offer(self, script=None, files=None, **fields):
        claim = self.claim(script, files, **fields)
        self.portal.offer(claim)
        return claim

    def end_of(self, claim):
        return self.wait(lambda: self.portal.ended.get(claim.attempt), "the attempt's end")

    def run(self, script=None, files=None, **fields):
        return self.end_of(self.offer(script, files, **fields))

    def begin(self, script, files=None, **fields):
        """Returns once the script has printed a line."""
        claim = self.offer(script, files, **fields)
        self.wait(lambda: self.live_log(claim).endswith(b"\n"), "the job's first line")
        return claim

    def live_log(self, claim, stream="stdout"):
        text = bytearray()
        for log in self.portal.heard(p.Log):
            if (log.attempt, log.stream) == (claim.attempt, stream):
                assert log.offset <= len(text), "The log has a gap."
                text[log.offset : log.offset + len(log.data)] = log.data
        return bytes(text)

    def printed_processes(self, claim):
        return [psutil.Process(int(pid)) for pid in self.live_log(claim).split()]

    def stdout(self, ended):
        return self.portal.read(ended.stdout).decode()

    def outputs(self, report):
        files = report.files if isinstance(report, p.Checkpoint) else report.outputs
        return {file.path: self.portal.read(file.content) for file in files}

    def mailbox(self):
        """A folder where any job may read and write."""
        folder = Path(tempfile.mkdtemp(dir=self.root))
        folder.chmod(0o777)
        return folder

    def sandboxes(self):
        return list(self.execute.glob("*/dir_*"))


def until(path):
    """Shell text that waits for a file."""
    return f"while [ ! -e {path} ]; do sleep 0.02; done"


def all_gone(pids):
    found = (psutil.Process(int(pid)) for pid in pids if psutil.pid_exists(int(pid)))
    return all(map(is_gone, found))
