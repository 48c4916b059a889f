"""The follower: one background process for each user, which writes outputs and user logs.

What it follows, and how far it has come, is in files: see `shelf`. So it may be killed at any
moment, and the next one goes on from there.
"""

from contextlib import suppress

from . import places


def resume() -> None:
    """Starts the follower if it has work and is not running. It is quick, and never fails."""
    with suppress(OSError):
        home = places.home()
        if places.may_have_work(home) and not places.is_running(home):
            from . import shelf, starting

            if any(each.has_work() for each in shelf.all_in(home)):
                starting.start(home)
