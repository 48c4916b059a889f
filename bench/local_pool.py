"""A portal and agents on this machine, for a benchmark."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import requests

from roost import Client

_SCRIPTS = Path(sysconfig.get_path("scripts"))


class LocalPool:
    """Keeps everything, the client's own files too, under `scratch`."""

    def __init__(self, scratch: Path, cleanups: ExitStack) -> None:
        self.scratch, self._cleanups = scratch, cleanups
        self.agents: list[psutil.Process] = []
        for variable in [variable for variable in os.environ if variable.startswith("ROOST_")]:
            del os.environ[variable]  # or it could reach the portal that they name
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed Roost has its bytecode
        os.environ["ROOST_DATA"] = str(scratch / "data")
        for kind in ("CONFIG", "CACHE", "DATA"):
            os.environ[f"XDG_{kind}_HOME"] = str(scratch / kind.lower().replace("data", "share"))
        log = scratch / "portal.log"
        command = ["roost", "up", "--port", "0", "--no-agent"]
        self.portal = self._start(command, log, lambda: "Ctrl+C" in log.read_text())
        self.url = (scratch / "data" / "address").read_text().strip()
        self.client = cleanups.enter_context(Client())

    def roost(self, *arguments: str) -> str:
        """Runs the command in `scratch`, and returns its standard output."""
        command = [str(_SCRIPTS / "roost"), *arguments]
        done = subprocess.run(command, cwd=self.scratch, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"roost {arguments[0]} exited {done.returncode}: {done.stderr}")
        return done.stdout

    def manage(self, *arguments: str) -> str:
        return self.roost("manage", *arguments).split()[-1]

    def signed_in(self) -> requests.Session:
        """With the cookie of the client's user, for pages."""
        session = requests.Session()
        session.get(self.manage("sign_in_link", self.client.whoami())).raise_for_status()
        return session

    def api_session(self) -> requests.Session:
        session = requests.Session()
        token = self.manage("api_token", self.client.whoami())
        session.headers["Authorization"] = f"Bearer {token}"
        return session

    def add_agent(self, name: str, config: str) -> psutil.Process:
        stem = self.scratch / name
        stem.with_suffix(".conf").write_text(config)
        command = ["roost-agent", "run", "--portal", self.url, "--name", name]
        command += ["--token", self.manage("join_token")]
        command += ["--state", f"{stem}.state", "--config", f"{stem}.conf"]

        def joined() -> bool:
            return any(each.name == name and each.cpus for each in self.client.machines())

        self.agents.append(self._start(command, stem.with_suffix(".log"), joined))
        return self.agents[-1]

    def _start(self, command: list[str], log: Path, ready: Callable[[], bool]) -> psutil.Process:
        with log.open("wb") as output:
            program = [str(_SCRIPTS / command[0]), *command[1:]]
            # As for the peers' daemons: Linux shares the cores out between sessions first.
            process = subprocess.Popen(
                program, stdout=output, stderr=output, start_new_session=True
            )
        self._cleanups.callback(process.wait)
        self._cleanups.callback(process.terminate)
        while not ready():
            if process.poll() is not None:
                sys.exit(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        return psutil.Process(process.pid)


@contextmanager
def local_pool(scratch: Path) -> Iterator[LocalPool]:
    for number in (signal.SIGTERM, signal.SIGHUP):  # or the daemons would outlive the benchmark
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as cleanups:
        yield LocalPool(scratch, cleanups)


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def peak_megabytes(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
