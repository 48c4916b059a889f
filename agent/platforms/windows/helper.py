"""Two errands that must be done from a job's console or a person's desktop.

    helper.py interrupt EVENT PID...  asks the programs of a job to leave
    helper.py presence EVENT_NAME     sets that event whenever the person gives input

It runs under their accounts and should stay small, so it imports nothing of the agent's.
"""

import ctypes
import sys
import time
from ctypes.wintypes import BOOL, DWORD, HANDLE, HWND, LPARAM

assert sys.platform == "win32"

WM_CLOSE, EVENT_MODIFY_STATE = 0x10, 0x2
POLL_SECONDS = 1.0


def last_input() -> int:
    """The tick count at this session's last input; 0 where that is not known."""
    info = (DWORD * 2)(8, 0)  # LASTINPUTINFO
    return int(info[1]) if ctypes.windll.user32.GetLastInputInfo(info) else 0


def watch_presence(event_name: str) -> int:
    """It never keeps the event open, so the event goes when the agent does, and then this ends."""
    kernel32, seen = ctypes.WinDLL("kernel32"), 0
    kernel32.OpenEventW.restype = HANDLE
    while now := last_input():
        if not (event := HANDLE(kernel32.OpenEventW(EVENT_MODIFY_STATE, False, event_name))):
            break
        if now != seen:
            kernel32.SetEvent(event)
            seen = now
        kernel32.CloseHandle(event)
        time.sleep(POLL_SECONDS)
    return 1


def interrupt(pids: list[int], event: int) -> int:
    """Closes the job's windows, and sends Ctrl+C (0) or Ctrl+Break (1) to its console."""
    kernel32, user32 = ctypes.windll.kernel32, ctypes.windll.user32
    kernel32.GetConsoleWindow.restype = HWND
    attached = any(kernel32.AttachConsole(pid) for pid in pids)
    console = kernel32.GetConsoleWindow()  # closing it would cut the grace to five seconds

    def close(window: int, _: int) -> bool:
        pid = DWORD()
        user32.GetWindowThreadProcessId(HWND(window), ctypes.byref(pid))
        if pid.value in pids and window != console:
            user32.PostMessageW(HWND(window), WM_CLOSE, None, None)
        return True

    user32.EnumWindows(ctypes.WINFUNCTYPE(BOOL, HWND, LPARAM)(close), None)
    # The event also ends this process, which has nothing more to do.
    return 0 if attached and kernel32.GenerateConsoleCtrlEvent(event, 0) else 1


if __name__ == "__main__":
    if sys.argv[1] == "presence":
        sys.exit(watch_presence(sys.argv[2]))
    sys.exit(interrupt([int(pid) for pid in sys.argv[3:]], int(sys.argv[2])))
