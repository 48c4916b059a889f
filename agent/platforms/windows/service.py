"""The Windows service: `python.exe -I -m agent.platforms.windows.service`."""

import contextlib
import ctypes
import io
import os
import sys
import threading
import time
import traceback
from ctypes import byref, c_void_p
from ctypes.wintypes import DWORD
from pathlib import Path

import msgspec

from agent.errors import AgentError
from agent.platforms.windows import api, places, security
from agent.platforms.windows.controls import CONTROLS, DIAGNOSE
from agent.platforms.windows.structures import SERVICE_STATUS, SERVICE_TABLE_ENTRYW

assert sys.platform == "win32"

SERVICE_WIN32_OWN_PROCESS = 0x10
SERVICE_STOPPED, SERVICE_STOP_PENDING, SERVICE_RUNNING = 1, 3, 4
SERVICE_ACCEPT_STOP, SERVICE_ACCEPT_SHUTDOWN, SERVICE_ACCEPT_PRESHUTDOWN = 0x1, 0x4, 0x100
SERVICE_CONTROL_STOP, SERVICE_CONTROL_INTERROGATE = 1, 4
SERVICE_CONTROL_SHUTDOWN, SERVICE_CONTROL_PRESHUTDOWN = 5, 15
ERROR_CALL_NOT_IMPLEMENTED, ERROR_SERVICE_SPECIFIC_ERROR = 120, 1066
ERROR_FAILED_SERVICE_CONTROLLER_CONNECT = 1063
# Jobs' grace, which must leave time to report. An installer waits 30 s, and a shutdown 10 or 5.
GRACE_SECONDS = {
    SERVICE_CONTROL_STOP: 15,
    SERVICE_CONTROL_PRESHUTDOWN: 4,
    SERVICE_CONTROL_SHUTDOWN: 1,
}
WAIT_HINT_MS = 30_000
MAX_LOG_BYTES = 5 * 2**20

_Main = ctypes.WINFUNCTYPE(None, DWORD, c_void_p)
_Handler = ctypes.WINFUNCTYPE(DWORD, DWORD, DWORD, c_void_p, c_void_p)


class LogFile(io.TextIOBase):
    """Standard output and error of a process that has none. It keeps one older file."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):  # a full disk, or a viewer that holds the file
            with self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
                is_full = file.tell() > MAX_LOG_BYTES
            if is_full:
                self._path.replace(self._path.with_suffix(".old.log"))
        return len(text)


class Service:
    def __init__(self) -> None:
        self._status_handle: int | None = None
        self._handler = _Handler(self._on_control)  # Windows calls it until the process ends
        self._checkpoint = 0
        self._lock, self._stopped = threading.Lock(), False

    def main(self, *_: object) -> None:
        name = places.SERVICE_NAME
        self._status_handle = api.RegisterServiceCtrlHandlerExW(name, self._handler, None)
        self._report(SERVICE_RUNNING)
        try:
            code = _run_agent()
        except BaseException:
            traceback.print_exc()
            os._exit(1)  # Windows restarts a service that ends without a word
        self._report(SERVICE_STOPPED, code)

    def _report(self, state: int, code: int = 0) -> None:
        status = SERVICE_STATUS(SERVICE_WIN32_OWN_PROCESS, state)
        if state == SERVICE_RUNNING:
            status.dwControlsAccepted = (
                SERVICE_ACCEPT_STOP | SERVICE_ACCEPT_SHUTDOWN | SERVICE_ACCEPT_PRESHUTDOWN
            )
        elif state == SERVICE_STOP_PENDING:
            self._checkpoint += 1
            status.dwCheckPoint, status.dwWaitHint = self._checkpoint, WAIT_HINT_MS
        elif code:
            status.dwWin32ExitCode = ERROR_SERVICE_SPECIFIC_ERROR
            status.dwServiceSpecificExitCode = code
        with self._lock:
            if not self._stopped:  # a report after that one can crash the process
                self._stopped = state == SERVICE_STOPPED
                api.SetServiceStatus(self._status_handle, byref(status))

    def _on_control(self, control: int, *_: object) -> int:
        if control in GRACE_SECONDS:
            self._report(SERVICE_STOP_PENDING)
            threading.Thread(target=_stop, args=[GRACE_SECONDS[control]], daemon=True).start()
        elif control == DIAGNOSE:
            threading.Thread(target=_diagnose, daemon=True).start()
        elif control != SERVICE_CONTROL_INTERROGATE:
            return ERROR_CALL_NOT_IMPLEMENTED
        return 0


def _run_agent() -> int:
    try:
        security.make_own_folder(places.HOME)
    except (AgentError, OSError):
        return 3  # a stranger's folder: neither its settings nor a log file there can be trusted
    sys.stdout = sys.stderr = LogFile(places.LOG)
    from agent import cli

    config = ["--config", str(places.CONFIG)] if places.CONFIG.exists() else []
    return cli.main(["run", "--state", str(places.STATE), *config])


def _stop(grace_seconds: float) -> None:
    """The first request gives jobs their grace, and any later one kills them."""
    while True:
        CONTROLS.request_stop()
        time.sleep(grace_seconds)


def _diagnose() -> None:
    if diagnose := CONTROLS.diagnose:
        fresh = places.DIAGNOSIS.with_suffix(".new")
        fresh.write_bytes(msgspec.json.encode(diagnose()))
        fresh.replace(places.DIAGNOSIS)


def main() -> int:
    entry = _Main(Service().main)
    own = SERVICE_TABLE_ENTRYW(places.SERVICE_NAME, ctypes.cast(entry, c_void_p))
    table = (SERVICE_TABLE_ENTRYW * 2)(own)  # an empty entry ends it
    try:
        api.StartServiceCtrlDispatcherW(table)
    except OSError as error:
        if error.winerror != ERROR_FAILED_SERVICE_CONTROLLER_CONNECT:
            raise
        print(
            f'Windows starts this program itself. Use "sc start {places.SERVICE_NAME}", '
            'or "roost-agent run" in a terminal.',
            file=sys.stderr,
        )
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
