"""Whether someone is at the machine. Windows tells only a process in that person's own session."""

import contextlib
import ctypes
import os
import secrets
import sys
import threading
import time
from ctypes import byref
from ctypes.wintypes import DWORD

from agent.platforms.windows import api, helper, security, starting
from agent.platforms.windows.structures import WTS_SESSION_INFOW

assert sys.platform == "win32"

WTS_ACTIVE = 0
ERROR_NO_TOKEN = 1008
RETRY_SECONDS = 60
# The person may set the event and do nothing else with it.
PERSON_MAY_SET = "(A;;0x2;;;{sid})"

Idle = tuple[float | None, float | None]  # in any session, and at the console; None: unknown


def active_sessions() -> set[int] | None:
    """Those that have a person connected. None: the system does not list its sessions."""
    found, count = ctypes.POINTER(WTS_SESSION_INFOW)(), DWORD()
    try:
        api.WTSEnumerateSessionsW(None, 0, 1, byref(found), byref(count))
    except OSError:
        return None
    active = {each.SessionId for each in found[: count.value] if each.State == WTS_ACTIVE}
    api.WTSFreeMemory(found)
    return active if count.value else None


def in_own_session() -> Idle:
    """For an agent that a person started: it sees that person's input, and nobody else's."""
    own, last = DWORD(), helper.last_input()
    api.ProcessIdToSessionId(os.getpid(), byref(own))
    if not last or not own.value or (active_sessions() or set()) - {own.value}:
        return None, None
    elapsed_ms = (api.GetTickCount64() - last) % 2**32
    idle = 0.0 if elapsed_ms > 2**32 - 60_000 else elapsed_ms / 1000  # input may be dated ahead
    return idle, idle if api.WTSGetActiveConsoleSessionId() == own.value else None


class Lookout:
    """The helper on one person's desktop. A Job Object cannot span sessions, so it has none."""

    def __init__(self, token: api.Handle) -> None:
        name = f"Global\\roost-presence-{secrets.token_hex(16)}"
        entries = PERSON_MAY_SET.format(sid=security.user_of(token))
        with contextlib.ExitStack() as stack:
            with security.descriptor(entries) as made:
                event = api.CreateEventW(byref(security.attributes(made)), False, False, name)
            self._event = stack.enter_context(event)
            arguments = ["presence", name]
            self._process = starting.start_helper(arguments, None, token, r"winsta0\default").handle
            stack.callback(self._end)
            self.close = stack.pop_all().close

    def _end(self) -> None:
        with self._process, contextlib.suppress(OSError):
            api.TerminateProcess(self._process, 0)

    def is_alive(self) -> bool:
        return not api.wait(self._process, 0)

    def saw_input(self) -> bool:
        """Since the last question."""
        return api.wait(self._event, 0)


class Desktops:
    """For the service: a lookout in each session, for as long as a person is connected to it."""

    def __init__(self) -> None:
        self._lookouts: dict[int, Lookout] = {}
        self._next_try: dict[int, float] = {}
        self._lock = threading.Lock()  # the service's checks run on a thread
        self._last_any = self._last_console = time.monotonic() - api.GetTickCount64() / 1000

    def idle(self) -> Idle:
        with self._lock:
            return self._look()

    def _look(self) -> Idle:
        sessions, now = active_sessions(), time.monotonic()
        for session, lookout in list(self._lookouts.items()):
            if session not in (sessions or ()) or not lookout.is_alive():
                self._lookouts.pop(session).close()
        if sessions is None:
            return None, None
        self._next_try = {each: self._next_try.get(each, now) for each in sessions}
        console = api.WTSGetActiveConsoleSessionId()
        inputs = {session: self._input_in(session, now) for session in sessions}
        if any(inputs.values()):
            self._last_any = now
        if inputs.get(console):
            self._last_console = now
        return (
            None if None in inputs.values() else now - self._last_any,
            None if inputs.get(console, False) is None else now - self._last_console,
        )

    def _input_in(self, session: int, now: float) -> bool | None:
        if session in self._lookouts:
            return self._lookouts[session].saw_input()
        if now < self._next_try[session]:
            return None
        try:
            with api.new_handle(api.WTSQueryUserToken, session) as token:
                self._lookouts[session] = Lookout(token)
        except OSError as error:
            if error.winerror == ERROR_NO_TOKEN:  # it shows the sign-in screen
                return False
        self._next_try[session] = now + RETRY_SECONDS
        return True if session in self._lookouts else None  # someone has just come

    def close(self) -> None:
        while self._lookouts:
            self._lookouts.popitem()[1].close()
