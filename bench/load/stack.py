"""The production stack on loopback, as `scripts/stack` starts it, and what its processes use."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil
import psycopg2

from roost.protocol import Advert

from .site import Site

_CHECKOUT = Path(__file__).resolve().parents[2]
_SCRIPTS = Path(sysconfig.get_path("scripts"))
_ROLES = ("dispatcher", "web", "postgres", "nginx")


class Stack:
    def __init__(self, root: Path, cleanups: ExitStack, lease_seconds: float) -> None:
        self._root, self._log = root, root / "stack.log"
        for variable in [variable for variable in os.environ if variable.startswith("ROOST_")]:
            del os.environ[variable]  # or it could reach the portal that they name
        for kind in ("CONFIG", "CACHE", "DATA"):
            os.environ[f"XDG_{kind}_HOME"] = str(root / f"xdg-{kind.lower()}")
        os.environ["ROOST_LEASE_SECONDS"] = str(lease_seconds)
        command = [sys.executable, "-m", "deploy.local", "--data", str(root), "--port", "0"]
        process = self._start(command, self._log, cleanups)
        while "Ctrl+C" not in self._log.read_text():
            _pause(process, self._log)
        exported = shlex.split((root / "environment").read_text())[1::2]
        self._variables = dict(each.split("=", 1) for each in exported)
        url, token = self._variables["ROOST_URL"], self._variables["ROOST_TOKEN"]
        self.site = Site(url, token, self.query, root)

    def _start(self, command: list[str], log: Path, cleanups: ExitStack) -> subprocess.Popen[bytes]:
        with log.open("wb") as output:
            process = subprocess.Popen(command, cwd=_CHECKOUT, stdout=output, stderr=output)
        cleanups.callback(process.wait)
        cleanups.callback(process.terminate)
        return process

    def query(self, statement: str) -> list[Any]:
        with closing(psycopg2.connect(self._variables["ROOST_DATABASE_URL"])) as connection:
            connection.autocommit = True
            with connection.cursor() as cursor:
                cursor.execute(statement)
                return cursor.fetchall() if cursor.description else []

    def real_advert(self) -> Advert:
        """Of a real agent, which joins for a moment and then stays offline."""
        stem = self._root / "model"
        stem.with_suffix(".conf").write_text("CONTAINER_RUNTIMES =\n")
        command = [str(_SCRIPTS / "roost-agent"), "run", "--portal", self.site.url]
        command += ["--name", "model", "--token", self.site.join_token(1)]
        command += ["--state", f"{stem}.state", "--config", f"{stem}.conf"]
        with ExitStack() as cleanups:
            agent = self._start(command, stem.with_suffix(".log"), cleanups)
            while not (found := self.query("SELECT advert FROM pool_machine WHERE advert <> ''")):
                _pause(agent, stem.with_suffix(".log"))
        return msgspec.json.decode(found[0][0], type=Advert)

    def members(self) -> dict[str, psutil.Process]:
        named = re.findall(r"^ *(\S+) .*process (\d+)", self._log.read_text(), re.MULTILINE)
        return {name: psutil.Process(int(pid)) for name, pid in dict(named).items()}

    def kill_active_dispatcher(self) -> None:
        """It is the one that holds the machines' connections."""
        both = (each for name, each in self.members().items() if name.startswith("dispatcher"))
        max(both, key=psutil.Process.num_fds).kill()

    def cpu_seconds(self) -> Counter[str]:
        spent: Any = Counter({**dict.fromkeys(_ROLES, 0), "generator": time.process_time()})
        for name, member in self.members().items():
            role = name.partition("-")[0]
            for process in (member, *member.children()):
                with suppress(psutil.NoSuchProcess):
                    spent[role if role in _ROLES else "rest"] += sum(process.cpu_times()[:4])
        return Counter(spent)

    def megabytes(self, role: str) -> float:
        """Resident, of the largest process in that role."""
        members = (each for name, each in self.members().items() if name.startswith(role))
        return max(each.memory_info().rss for each in members) / 1e6

    def faults(self) -> list[str]:
        """Broken invariants of the database, and tracebacks in the logs."""
        command = [str(_SCRIPTS / "roost"), "manage", "check_invariants"]
        done = subprocess.run(
            command, env=os.environ | self._variables, capture_output=True, text=True
        )
        logs = [each.read_text(errors="replace") for each in (self._root / "logs").iterdir()]
        found = [text[text.index("Traceback") :][:3000] for text in logs if "Traceback" in text]
        return [*found, *([(done.stdout + done.stderr)[:3000]] if done.returncode else [])]


def _pause(process: subprocess.Popen[bytes], log: Path) -> None:
    if process.poll() is not None:
        sys.exit(log.read_text())
    time.sleep(0.2)


@contextmanager
def production_stack(lease_seconds: float) -> Iterator[Stack]:
    with ExitStack() as cleanups:
        root = Path(cleanups.enter_context(tempfile.TemporaryDirectory(prefix="roost-scale-")))
        root.chmod(0o711)  # under root, PostgreSQL runs as another account
        yield Stack(root, cleanups, lease_seconds)
