"""The agent that `roost up` keeps running beside the portal."""

import ctypes
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from django.db import DatabaseError, connection

import portal
from portal.accounts.queries import first_admin
from portal.data_folder import DataFolder
from portal.pool import actions
from portal.pool.models import Machine, Standing

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.5
LAST_RETRY_SECONDS = 30.0
STOP_SECONDS = 20.0  # longer than a job's usual grace, so that the agent can report it
_PR_SET_PDEATHSIG = 1


class LocalAgent:
    def __init__(self, folder: DataFolder, url: str, umask: int) -> None:
        self._state = folder.path / "agent"
        self._config = folder.path / "agent.conf"
        self._url = url
        self._umask = umask
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="local agent", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, impatient: Callable[[], bool]) -> None:
        """Asks the agent to stop, and kills it if it takes too long or `impatient` says so."""
        with self._starting:
            self._stopping.set()
        if self._process is None:
            return
        self._process.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        while self._thread.is_alive():
            if impatient() or time.monotonic() > deadline:
                self._process.kill()
            self._thread.join(0.1)

    def _supervise(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                if not self._spawn():
                    return
                assert self._process is not None
                cause = f"exited with status {self._process.wait()}"
            except (OSError, DatabaseError) as error:
                cause = f"could not start: {error}"
            if self._stopping.is_set():
                return
            if time.monotonic() - began > LAST_RETRY_SECONDS:
                pause = FIRST_RETRY_SECONDS
            log.warning("The local agent %s. Trying again in %g s.", cause, pause)
            self._stopping.wait(pause)
            pause = min(pause * 2, LAST_RETRY_SECONDS)

    def _spawn(self) -> bool:
        with self._starting:
            token = None if self._stopping.is_set() else self._join_token()
            if token is None:
                return False
            # Not the host's own name, which stays free for an agent that is started by hand.
            name = f"{socket.gethostname()[:90]}-portal"
            command = [sys.executable, "-m", "agent", "run", "--portal", self._url]
            command += ["--state", str(self._state), "--name", name]
            if self._config.exists():
                command += ["--config", str(self._config)]
            self._process = subprocess.Popen(
                command,
                # `-m` looks here first, so no other folder named "agent" is mistaken for ours.
                cwd=Path(portal.__file__).parent.parent,
                env=self._environment(token),
                stdin=subprocess.DEVNULL,
                umask=self._umask,
                start_new_session=True,  # Ctrl+C reaches the portal alone, which stops it in order
                preexec_fn=_ending_with_this_thread(),
            )
            return True

    def _join_token(self) -> str | None:
        """A fresh token for one use, which an enrolled agent ignores. None once it is revoked."""
        try:
            own = Machine.objects.filter(is_portals_own=True).order_by("pk").last()
            if own is None:  # any state is from another database, which alone knew its credential
                shutil.rmtree(self._state, ignore_errors=True)
            elif own.standing == Standing.REVOKED and self._state.exists():
                log.warning(
                    "The local agent was revoked. To enrol it again, delete %s and restart.",
                    self._state,
                )
                return None
            owner = first_admin()
            assert owner is not None  # the last admin's account cannot be closed
            return actions.create_join_token(owner, max_uses=1, for_portals_own=True)[1]
        finally:
            connection.close()

    def _environment(self, token: str) -> dict[str, str]:
        """The portal's, less its settings and their secrets. No proxy can reach a local port."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith("ROOST_")}
        direct = [urlsplit(self._url).hostname, kept.get("no_proxy") or kept.get("NO_PROXY")]
        return {**kept, "no_proxy": ",".join(filter(None, direct)), "ROOST_JOIN_TOKEN": token}


class MovedAgent(LocalAgent):
    """After a move to production it keeps its place in the pool, and has no way to enrol."""

    def _join_token(self) -> str | None:
        return "" if self._state.exists() else None


def _ending_with_this_thread() -> Callable[[], None] | None:
    """Has Linux send the child SIGTERM when its parent goes, even by SIGKILL."""
    if sys.platform != "linux":
        return None
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
        if os.getppid() != parent:  # it went before the request took effect
            os._exit(1)

    return in_child
