"""Asking the installed service, from another process."""

import contextlib
import sys
import time
from collections.abc import Iterator
from ctypes import byref, create_string_buffer
from ctypes.wintypes import DWORD

import msgspec

from agent.platforms.base import Diagnosis
from agent.platforms.windows import api, places
from agent.platforms.windows.controls import DIAGNOSE
from agent.platforms.windows.structures import SERVICE_FAILURE_ACTIONSW, SERVICE_STATUS

assert sys.platform == "win32"

SC_MANAGER_CONNECT = 0x1
SERVICE_QUERY_CONFIG, SERVICE_USER_DEFINED_CONTROL = 0x1, 0x100
SERVICE_CONFIG_FAILURE_ACTIONS, SC_ACTION_RESTART = 2, 1
PATIENCE_SECONDS = 180


@contextlib.contextmanager
def _service(access: int) -> Iterator[int]:
    with contextlib.ExitStack() as stack:
        manager = api.OpenSCManagerW(None, None, SC_MANAGER_CONNECT)
        stack.callback(api.CloseServiceHandle, manager)
        service = api.OpenServiceW(manager, places.SERVICE_NAME, access)
        stack.callback(api.CloseServiceHandle, service)
        yield service


def restarts_after_a_crash() -> bool | None:
    """None: there is no such service, or the system will not say."""
    buffer = create_string_buffer(8192)
    try:
        with _service(SERVICE_QUERY_CONFIG) as service:
            kind = SERVICE_CONFIG_FAILURE_ACTIONS
            api.QueryServiceConfig2W(service, kind, buffer, len(buffer), byref(DWORD()))
    except OSError:
        return None
    found = SERVICE_FAILURE_ACTIONSW.from_buffer(buffer)
    return bool(found.cActions and found.lpsaActions[0] == SC_ACTION_RESTART)


def diagnose() -> list[Diagnosis] | None:
    """Has the service try its own rights, which even an administrator lacks. None: it is not up."""
    try:
        places.DIAGNOSIS.unlink(missing_ok=True)
        with _service(SERVICE_USER_DEFINED_CONTROL) as service:
            api.ControlService(service, DIAGNOSE, byref(SERVICE_STATUS()))
    except OSError:
        return None
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            return msgspec.json.decode(places.DIAGNOSIS.read_bytes(), type=list[Diagnosis])
        time.sleep(0.1)
    return [Diagnosis("service", False, f"It did not finish its checks. See {places.LOG}.")]
