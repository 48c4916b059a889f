import io
import os
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest

from roost import shims
from tests.e2e.harness import Pool
from tests.shims.htcondor.record import MACHINE, USER


class Done(NamedTuple):
    code: int
    out: str
    err: str


class Terminal:
    """Runs the commands in this process, in a folder of its own, as one user of a real portal."""

    def __init__(self, pool, token, patch):
        self.pool, self.token, self._patch = pool, token, patch
        self.folder = pool.folder()
        for name in os.environ.keys() - pool.environment.keys():
            patch.delenv(name)
        for name, value in pool.client_environment(token).items():
            patch.setenv(name, value)
        patch.chdir(self.folder)

    def run(self, words, stdin=""):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8") for _ in range(2))
        self._patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with redirect_stdout(out), redirect_stderr(err):
            code = shims.main(words[0], list(map(str, words[1:])))
        return Done(code, *(each.detach().getvalue().decode() for each in (out, err)))

    def __call__(self, *words, stdin="", code=0):
        done = self.run(words, stdin)
        assert done.code == code, done
        return done.err if code else done.out

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755 if text.startswith("#!") else 0o644)

    def submit(self, text, *flags):
        """Returns the batch."""
        return int(self("condor_submit", "-terse", *flags, stdin=text).partition(".")[0])

    def until(self, expected, *words):
        self.pool.wait_until(lambda: self(*words) == expected, f"{expected!r} from {words}")


@pytest.fixture(scope="module")
def site(pool_template):
    """A portal with one machine of 4 cores, and a user who is no admin."""
    with Pool(pool_template) as pool:
        pool.start_portal()
        # Dask's and Parsl's workers run this Python, which another uid may not be able to read.
        accounts = "SWITCH_ACCOUNTS = false\nTRUST_ALL_USERS = true"
        pool.add_agent(MACHINE, f"NUM_CPUS = 4\nMEMORY = 4096\n{accounts}")
        pool.user_token = pool.add_user(USER)
        yield pool


@pytest.fixture
def condor(site, monkeypatch):
    terminal = Terminal(site, site.user_token, monkeypatch)
    yield terminal
    terminal.run(["condor_rm", "-all"])
    terminal.run(["condor_rm", "-forcex", "-all"])
    terminal.until("", "condor_q", "-af", "ProcId")
