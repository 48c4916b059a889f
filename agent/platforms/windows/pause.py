"""What the Start menu's shortcut runs: `pythonw.exe -I -m agent.platforms.windows.pause`."""

import ctypes
import sys

from agent import desk
from agent.errors import AgentError

assert sys.platform == "win32"

MB_YESNO, MB_ICONERROR, MB_ICONINFORMATION, MB_SETFOREGROUND = 0x4, 0x10, 0x40, 0x10000
IDNO = 7


def _show(text: str, style: int) -> int:
    return int(ctypes.windll.user32.MessageBoxW(None, text, "Roost", style | MB_SETFOREGROUND))


def main() -> int:
    try:
        if _show(f"{desk.pause()}\n\nKeep it paused?", MB_YESNO | MB_ICONINFORMATION) == IDNO:
            desk.resume()
    except AgentError as error:
        _show(str(error), MB_ICONERROR)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
