"""The file names that Windows cannot hold."""

import re

# Most programs stop at 260 characters, and the sandbox's own path takes some of them.
LONG_PATH = 200

_FORBIDDEN = re.compile(r'[<>:"|?*\\\x00-\x1f]')
_DEVICE = re.compile(
    r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(?:COM|LPT)[1-9¹²³]) *(?:\.|\Z)", re.IGNORECASE
)


def objection(name: str) -> str | None:
    """Why Windows refuses this name of a file or directory, or None if it takes it."""
    if forbidden := _FORBIDDEN.search(name):
        return f"Windows allows no '{forbidden[0]}' in a name"
    if device := _DEVICE.match(name):
        return f"Windows keeps the name {device[1].upper()} for a device"
    if name.endswith((".", " ")):
        return "Windows drops a dot or space at the end of a name"
    return None
