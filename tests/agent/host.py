"""The Linux platform with no agent around it, which makes for quick tests."""

import asyncio
import os
import shutil
import tempfile
import uuid
from pathlib import Path
from unittest import mock

import psutil
import pytest

from agent.platforms.base import Image, Isolation, Launch, Sink
from agent.platforms.linux import cgroups
from agent.platforms.linux.system import Linux

MODES = ["cgroup v1", "cgroup v2", "accounts", "plain"]
DEADLINE_SECONDS = 60


class Run:
    def __init__(self, container, sandbox):
        self.container, self.sandbox, self.exit = container, sandbox, None
        self.log = sandbox.with_suffix(".log")

    @property
    def output(self):
        return self.log.read_text() if self.log.exists() else ""

    def processes(self):
        """Those whose pids are its first line."""
        return [psutil.Process(int(pid)) for pid in self.output.splitlines()[0].split()]

    def ended(self, exit):
        self.exit = exit
        self.container.close()


def _cgroups_of(mode, agent_id):
    for homes, version in cgroups.choices():
        if version.kind == mode:
            return cgroups.Cgroups(f"roost-{agent_id}", homes, version)
    return None


class Host:
    """Its event loop runs only during `call` and `until`."""

    def __init__(self, mode, **isolation):
        self.id = f"test-{uuid.uuid4().hex}"
        groups = cgroups.find(self.id) if mode == "best" else _cgroups_of(mode, self.id)
        if mode.startswith("cgroup") and not groups:
            pytest.skip(f"needs a {mode} that this account may write")
        # Not under pytest's tmp_path, which a job's own uid cannot enter.
        self.root = Path(tempfile.mkdtemp(prefix="roost host, тест-")).resolve()
        self.root.chmod(0o755)
        self.cgroups, self._runner = groups, asyncio.Runner()
        settings = Isolation(mode != "plain", range(70000, 100000), True, **isolation)
        with mock.patch.object(cgroups, "find", return_value=groups):
            self.platform = self.call(Linux, self.id, settings)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.call(self.platform.close)
        self._runner.close()
        shutil.rmtree(self.root)
        assert not (self.cgroups and any(map(os.path.exists, self.cgroups.all_jobs.places)))

    def call(self, function, *arguments):
        async def called():
            result = function(*arguments)
            return await result if asyncio.iscoroutine(result) else result

        return self._runner.run(called())

    def until(self, condition):
        async def waited():
            async with asyncio.timeout(DEADLINE_SECONDS):
                while not (result := condition()):
                    await asyncio.sleep(0.01)
            return result

        return self.call(waited)

    def start(self, script, limit_mb=None, *, image=None, environment=None, stdin=None, **options):
        """`script` is shell text or an argv; `options` are the image's."""
        sandbox = self.root / uuid.uuid4().hex
        sandbox.mkdir(0o700)
        argv = ["/bin/sh", "-c", script] if isinstance(script, str) else script
        variables = {"PATH": self.platform.job_path, **(environment or {})}
        if image:
            sandbox.with_suffix(".image").mkdir(0o700)
            run = Run(self.platform.container_for_image(str(sandbox), limit_mb, image), sandbox)
            image = Image(image, str(sandbox), str(sandbox.with_suffix(".image")), **options)
        else:
            run = Run(self.platform.container(str(sandbox), limit_mb), sandbox)
        run.container.hand_over(str(sandbox))
        launch = Launch(argv, variables, str(sandbox), Sink(str(run.log)), None, stdin, image)
        self.call(run.container.start, launch, run.ended)
        return run

    def begin(self, script, limit_mb=None, **options):
        """Returns once the job has printed a line."""
        run = self.start(script, limit_mb, **options)
        self.until(lambda: "\n" in run.output or run.exit)
        assert not run.exit, (run.exit, run.output)
        return run

    def run(self, script, limit_mb=None, **options):
        run = self.start(script, limit_mb, **options)
        self.until(lambda: run.exit)
        return run

    def end(self, run):
        self.call(run.container.kill)
        return self.until(lambda: run.exit)

    def sample(self, run):
        return self.platform.measure().get(run.container)


def python(source):
    return ["/usr/bin/python3", "-S", "-c", source]


def stands_still(host, run):
    """Whether a job that prints without pause is silent for the whole life of another job."""
    before = run.output
    host.run("sleep 0.1")
    return run.output == before
