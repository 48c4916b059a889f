"""Runs plain functions on a timer. Each is safe to repeat, and finds its work in the database."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.utils.module_loading import import_string

from portal import chore_faults
from portal.data_folder import DataFolder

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
    "portal.storage.clock.tick": 30,
    "portal.space.retention.advance": 60,
    "portal.space.collector.finish_deletions": 3,
    "portal.space.collector.collect": 120,
    "portal.space.damage.follow_up": 60,
    "portal.housekeeping.leave_a_mark": 10,
}
_PAUSE_AFTER_A_FAULT = 30
_PAUSE_FOR_THE_DATABASE = 5
_MARK = "housekeeping_ran"  # a value in the data folder
_ALWAYS = nullcontext(True)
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
        stopping.wait(run(name))
    connection.close()


def run(name: str, turn: AbstractContextManager[bool] = _ALWAYS) -> float:
    """Once, if `turn` grants it. Returns the seconds for which it should then rest."""
    try:
        connection.close_if_unusable_or_obsolete()
        with turn as granted:
            if granted:
                import_string(name)()
                chore_faults.worked(name)
    except (OperationalError, InterfaceError) as error:
        log.warning("The chore %s waits for the database: %s", name, " ".join(str(error).split()))
        chore_faults.failed(name, error)
        return _PAUSE_FOR_THE_DATABASE
    except Exception as error:
        if not stopping.is_set():
            log.exception("The chore %s failed, and will run again.", name)
            chore_faults.failed(name, error)
        return _PAUSE_AFTER_A_FAULT
    return 0


@contextmanager
def in_pieces() -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """A fault within `with piece():` waits until the end, so that one user's stops no other's."""
    faults: list[Exception] = []

    @contextmanager
    def piece() -> Iterator[None]:
        try:
            yield
        except (OperationalError, InterfaceError):
            raise
        except Exception as error:
            faults.append(error)

    yield piece
    if faults:
        raise faults[0]


def leave_a_mark() -> None:
    DataFolder(settings.ROOST_DATA).store(_MARK, str(int(time.time())))


def silent_seconds() -> float | None:
    """None if it has never run."""
    mark = DataFolder(settings.ROOST_DATA).recall(_MARK)
    return max(0, time.time() - int(mark)) if mark.isdecimal() else None
