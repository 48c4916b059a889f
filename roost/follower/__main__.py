"""The follower's process: `python -m roost.follower HOME`. It runs a thread for each shelf."""

import logging
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from roost import locks

from . import places, shelf, starting

_LOOK_SECONDS, _LOCK_SECONDS, _SURVEY_SECONDS = 0.05, 2, 10


def main(home: Path) -> None:
    with suppress(TimeoutError, FileNotFoundError):
        has_work = True
        while has_work:
            with ExitStack() as held:
                try:  # a command that looks for a follower takes the lock for a moment
                    held.enter_context(locks.holding(home / places.LOCK, _LOCK_SECONDS))
                finally:
                    starting.has_started(home)
                _keep_log(home)
                starting.start_at_sign_in(home, True)
                _serve(home)
                starting.start_at_sign_in(home, places.may_have_work(home))
            # A command that added work just now saw the lock held, and started no follower.
            has_work = any(each.has_work() for each in shelf.all_in(home))


def _keep_log(home: Path) -> None:
    logging.basicConfig(
        filename=home / places.LOG,
        encoding="utf-8",
        level=logging.INFO,
        format="%(asctime)s [%(process)d] %(message)s",
    )


def _serve(home: Path) -> None:
    from .rounds import Rounds  # slow to load, and of no use to a second follower

    logging.info("Started.")
    threads: dict[Path, threading.Thread] = {}
    survey_at = 0.0
    while True:
        threads = {folder: thread for folder, thread in threads.items() if thread.is_alive()}
        if surveys := not threads or time.monotonic() >= survey_at:
            survey_at = time.monotonic() + _SURVEY_SECONDS
        for each in shelf.all_in(home):
            is_due = each.folder not in threads and (surveys or places.names(each.asks))
            if is_due and each.has_work():
                threads[each.folder] = threading.Thread(target=Rounds(each).run, daemon=True)
                threads[each.folder].start()
        if not threads:
            logging.info("Nothing is left to follow.")
            return
        time.sleep(_LOOK_SECONDS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
