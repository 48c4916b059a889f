"""Who is acting on this thread, by which way and from where. It needs no settings."""

import getpass
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Origin:
    via: str  # "page", "api", "command", "agent" or "portal"
    address: str = ""
    actor: Callable[[], str] = str  # asked late: the API learns its caller inside the view
    recorded: bool = False
    used_admin_rights: bool = False


_current: ContextVar[Origin | None] = ContextVar("origin", default=None)


def current() -> Origin:
    return _current.get() or Origin("portal")


@contextmanager
def acting(origin: Origin) -> Iterator[Origin]:
    token = _current.set(origin)
    try:
        yield origin
    finally:
        _current.reset(token)


def of_command() -> Origin:
    """Its actor is the system's account, in a form that no user's name can have."""
    return Origin("command", actor=_system_account)


def _system_account() -> str:
    try:
        return f"os:{os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):  # a container may run under a uid that has no name
        return "os:unknown"


@contextmanager
def as_user(name: str) -> Iterator[None]:
    """For somebody who has shown a link or a password, and has no session yet."""
    source = current()
    earlier, source.actor = source.actor, lambda: name
    try:
        yield
    finally:
        source.actor = earlier
