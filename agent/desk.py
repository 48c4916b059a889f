"""The pause that a person at the machine asks for, with no admin rights.

It is an empty file in a folder that such people can write. Its name holds the length, and its date
the start, so the agent never opens a file that a stranger made.
"""

import argparse
import contextlib
import os
import re
import secrets
import sys
import time
from collections.abc import Container, Iterator
from pathlib import Path

from agent.errors import AgentError

FOLDER_VARIABLE = "ROOST_DESK"
DEFAULT_MINUTES = 60
MAX_MINUTES = 24 * 60
CLOCK_SLACK_SECONDS = 120  # a note from further in the future would pause the machine for too long
_NOTE = re.compile(r"roost-pause-([0-9]{1,5})-[0-9a-f]{16}")


def folders() -> list[Path]:
    if chosen := os.environ.get(FOLDER_VARIABLE):
        return [Path(chosen)]
    if sys.platform == "win32":
        from agent.platforms.windows import places

        return [places.DESK, places.USERS_DESK]
    return [Path("/dev/shm")]  # open to all, and the same for a service with a private /tmp


def _notes() -> Iterator[tuple[os.DirEntry[str], int]]:
    for folder in folders():
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if match := _NOTE.fullmatch(entry.name):
                    yield entry, min(int(match[1]), MAX_MINUTES * 60)


def paused_seconds(job_uids: Container[int] = ()) -> float:
    """How much longer the pause lasts, or 0. A job's note does not count."""
    longest = 0.0
    for entry, seconds in _notes():
        with contextlib.suppress(OSError):
            found = entry.stat(follow_symlinks=False)
            age = time.time() - found.st_mtime
            if found.st_uid not in job_uids and age > -CLOCK_SLACK_SECONDS:
                longest = max(longest, seconds - age)
    return longest


def pause(minutes: float = DEFAULT_MINUTES) -> str:
    """Replaces an earlier pause, and returns what to tell the person."""
    earlier, seconds = list(_notes()), max(round(minutes * 60), 1)
    name, written, fault = f"roost-pause-{seconds}-{secrets.token_hex(8)}", False, ""
    for folder in folders():
        try:
            (folder / name).touch(exist_ok=False)
            written = True
        except OSError as error:
            fault = fault or f"Cannot write to {folder}: {error.strerror}."
    if not written:
        raise AgentError(f"{fault} Has the Roost agent been started on this machine?")
    _remove(earlier)
    return f"Roost is paused on this machine until {_in(paused_seconds())}."


def resume() -> str:
    _remove(list(_notes()))
    if left := paused_seconds():
        raise AgentError(
            f"Another account has paused this machine until {_in(left)}. "
            "That account or an administrator can end the pause."
        )
    return "Roost may use this machine again."


def _remove(notes: list[tuple[os.DirEntry[str], int]]) -> None:
    for entry, _ in notes:
        with contextlib.suppress(OSError):
            os.unlink(entry.path)


def _in(seconds: float) -> str:
    return time.strftime("%H:%M", time.localtime(time.time() + seconds))


def _minutes(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (minutes := float(text)) <= MAX_MINUTES:
            return minutes
    raise argparse.ArgumentTypeError(f'"{text}" is not a number above 0 and up to {MAX_MINUTES}')


def _act(options: argparse.Namespace) -> int:
    try:
        print(pause(options.minutes) if "minutes" in options else resume())
    except AgentError as error:
        print(f"roost-agent: {error}", file=sys.stderr)
        return 2
    return 0


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "Keep jobs off this machine for an hour. It needs no admin rights."
    command = commands.add_parser("pause", help=summary, description=summary)
    command.add_argument("--minutes", type=_minutes, default=DEFAULT_MINUTES, help="default: 60")
    command.set_defaults(act=_act)
    summary = "End a pause early."
    commands.add_parser("resume", help=summary, description=summary).set_defaults(act=_act)
