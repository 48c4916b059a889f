"""Runs plain functions on a timer. Each is safe to repeat, and finds its work in the database."""

import logging
import threading

from django.db import connection
from django.utils.module_loading import import_string

log = logging.getLogger(__name__)

# A function's name, and the seconds between its runs.
CHORES: dict[str, float] = {
    "portal.answers.sheets.catch_up": 2,
    "portal.notices.writing.write_due": 2,
    "portal.notices.delivering.send_mail_due": 2,
    "portal.notices.delivering.post_due": 2,
    "portal.accounts.resets.mail_due": 2,
    "portal.leavers.moving.advance_all": 5,
    "portal.audit.trail.prune": 900,
    "portal.jobs.mirror.mirror_due": 3,
    "portal.overview.sampling.sample": 30,
}
_PAUSE_AFTER_A_FAULT = 30
stopping = threading.Event()  # a long chore looks at it between pieces of work


def start() -> None:
    """Each on a thread of its own, so that a dead share delays no mail."""
    stopping.clear()
    for name, seconds in CHORES.items():
        threading.Thread(target=_repeat, args=(name, seconds), name=name, daemon=True).start()


def stop() -> None:
    stopping.set()


def _repeat(name: str, seconds: float) -> None:
    while not stopping.wait(seconds):
        try:
            connection.close_if_unusable_or_obsolete()
            import_string(name)()
        except Exception:
            if not stopping.is_set():
                log.exception("The chore %s failed, and will run again.", name)
                stopping.wait(_PAUSE_AFTER_A_FAULT)
    connection.close()
