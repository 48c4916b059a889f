"""Small real jobs, for checks of what this Windows does to them."""

import contextlib
import json
import os
import secrets
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from agent.platforms.base import Exit, Launch, Platform, Sink
from agent.platforms.windows import removal, security
from agent.platforms.windows.jobs import Job

assert sys.platform == "win32"

PATIENCE_SECONDS = 20


class Failed(Exception):
    pass


def python(source: str, *arguments: str) -> list[str]:
    return [sys.executable, "-I", "-S", "-u", "-c", source, *arguments]


class Trial:
    def __init__(self, platform: Platform, folder: Path, memory_limit_mb: int | None) -> None:
        name = secrets.token_hex(4)
        self.sandbox, self.private = folder / f"a job & {name}", folder / "private"
        self._output, self._search_path = self.private / name, platform.job_path
        job = platform.container(str(self.sandbox), memory_limit_mb)
        assert isinstance(job, Job)
        self.job = job

    @contextlib.contextmanager
    def running(self, argv: list[str]) -> Iterator[Future[Exit]]:
        sink, folder = Sink(str(self._output), append=False), str(self.sandbox)
        launch = Launch(argv, {"PATH": self._search_path}, folder, sink, None)
        with ThreadPoolExecutor(1) as threads:
            ended = threads.submit(self.job.run, launch)
            try:
                yield ended
            finally:
                if not wait([ended], PATIENCE_SECONDS).done:
                    self.job.kill()

    def run(self, argv: list[str]) -> Exit:
        with self.running(argv) as ended:
            pass
        if failure := ended.result().failure:
            raise Failed(failure.detail)
        return ended.result()

    def output(self) -> str:
        return self._output.read_text("utf-8", "replace").strip() if self._output.exists() else ""

    def answer(self, argv: list[str]) -> Any:
        """The JSON that the job prints."""
        exit = self.run(argv)
        try:
            return json.loads(self.output())
        except ValueError:
            said = f'printed "{self.output()[-300:]}"' if self.output() else "printed nothing"
            raise Failed(f"A test job {said}, and exited with {exit.code}.") from None

    def wait_for_output(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.output() and time.monotonic() < deadline:
            time.sleep(0.02)


class Bench:
    """A folder laid out like the agent's own: sandboxes, and a private part."""

    def __init__(self, platform: Platform) -> None:
        self.platform = platform
        self.folder = platform.scratch_folder / f"check-{secrets.token_hex(4)}"
        security.make_own_folder(self.folder, security.PASSABLE)
        security.make_own_folder(self.folder / "private")

    @contextlib.contextmanager
    def trial(self, memory_limit_mb: int | None = None) -> Iterator[Trial]:
        trial = Trial(self.platform, self.folder, memory_limit_mb)
        with contextlib.closing(trial.job):
            os.mkdir(trial.sandbox)
            trial.job.hand_over(str(trial.sandbox))
            yield trial

    def close(self) -> None:
        removal.remove_tree(str(self.folder))
