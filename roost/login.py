"""The portal and token that this account's CLI uses when the environment names none."""

import json
import os
import tempfile
from pathlib import Path

import platformdirs


def path() -> Path:
    return platformdirs.user_config_path("roost", appauthor=False) / "login.json"


def save(url: str, token: str) -> None:
    """Replaces the stored login in one step, with a file that only this account can read."""
    target = path()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=target.parent)
    with open(descriptor, "w", encoding="utf-8") as file:
        json.dump({"url": url.rstrip("/"), "token": token}, file)
    os.replace(temporary, target)


def load() -> tuple[str, str] | None:
    """The stored URL and token. A damaged file counts as none, so that logging in mends it."""
    try:
        stored = json.loads(path().read_bytes())
    except (OSError, ValueError):
        return None
    match stored:
        case {"url": str(url), "token": str(token)}:
            return url, token
    return None
