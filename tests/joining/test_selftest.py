"""The self-test can fail: each fault of a platform is found, and only some keep jobs away."""

import asyncio
import errno
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent import selftest
from agent.platforms.base import Exit, Senses, StartFailure
from agent.workspace import Workspace


class Pretence:
    """A platform and its container at once, whose job is a timer that appends to the log."""

    job_path, ticking_command = "", ["tick"]

    def __init__(self, fault):
        self.fault, self.state = fault, "running"

    def make_own_folder(self, path, passable=False):
        path.mkdir(exist_ok=True)

    def container(self, sandbox, memory):
        if self.fault == "no container":
            raise OSError(errno.EACCES, "no account is free")
        ignore = dict.fromkeys(["hand_over", "close"], lambda *_: None)
        moves = {"suspend": "suspended", "resume": "running", "kill": "dead"}
        acts = {name: lambda name=name: self.move(name, moves[name]) for name in moves}
        return SimpleNamespace(start=self.start, **ignore, **acts)

    def __getattr__(self, name):
        return lambda *_: None

    def move(self, name, state):
        self.state = self.state if self.fault == name else state

    def start(self, launch, on_exit):
        loop = asyncio.get_running_loop()

        def tick():
            if self.state == "dead":
                return on_exit(Exit(signal=9))
            if self.state == "running":
                with Path(launch.stdout.path).open("a") as log:
                    log.write("\n")
            return loop.call_later(0.001, tick)

        failure = Exit(failure=StartFailure("account", errno.EPERM))
        loop.call_soon(*((on_exit, failure) if self.fault == "start" else (tick,)))

    def sense(self):
        return Senses(0, 0, keyboard_idle=None if self.fault == "headless" else 5.0)


@pytest.mark.parametrize(
    ("fault", "failed", "unfit"),
    [
        (None, [], None),
        ("headless", [], None),
        ("suspend", ["suspend"], None),
        ("resume", ["suspend"], None),
        ("kill", ["kill"], "outlived its kill"),
        ("start", ["start"], "JOB_UID_RANGE"),
        ("no container", ["start"], "no account is free"),
    ],
)
def test_a_fault_is_found_and_advertised(tmp_path, monkeypatch, fault, failed, unfit):
    if fault in ("resume", "kill"):
        monkeypatch.setattr(selftest, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(selftest, "SETTLE_SECONDS", 0.2 if fault == "suspend" else 20)
    platform = Pretence(fault)
    proofs = asyncio.run(selftest.prove_locally(platform, Workspace(tmp_path / "w", platform)))
    assert [proof.name for proof in proofs if proof.ok is False] == failed
    why = selftest.why_unfit(proofs)
    assert unfit in why if unfit else why is None
    ad = selftest.attributes(proofs)
    assert ad["SelfTestPassed"] is (not failed)
    assert ad["SelfTestIdleSensing"] == ("unavailable" if fault == "headless" else "passed")
