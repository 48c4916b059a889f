"""Housekeeping on Celery: beat names each chore when it is due, and a worker runs it."""

import logging
import time
from datetime import UTC, datetime
from typing import Any

from celery import Celery, beat, schedules, signals
from django.conf import settings
from redis import Redis, RedisError

from portal import housekeeping

from . import locks, relay

log = logging.getLogger(__name__)
_QUEUE = "roost-chores"
_MAX_QUEUED = 200
_TIMEOUTS: dict[str, Any] = {"socket_timeout": 10, "socket_connect_timeout": 5}
_resting_until: dict[str, float] = {}


def _steady_now() -> datetime:
    """A wall clock that is set back would stop all chores for as long."""
    return datetime.fromtimestamp(time.monotonic(), UTC)


app = Celery("roost", broker=settings.ROOST_REDIS_URL, fixups=[])
app.conf.update(
    task_default_queue=_QUEUE,
    task_ignore_result=True,
    task_publish_retry=False,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    broker_transport_options={**_TIMEOUTS, "socket_keepalive": True, "interval_max": 4},
    worker_enable_remote_control=False,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    beat_schedule={
        name: {
            "task": "chore",
            "args": [name],
            "schedule": schedules.schedule(seconds, nowfun=_steady_now),
        }
        for name, seconds in housekeeping.CHORES.items()
    },
)


def _run(name: str) -> None:
    if name not in housekeeping.CHORES or time.monotonic() < _resting_until.get(name, 0):
        return
    if pause := housekeeping.run(name, locks.chore(name)):
        _resting_until[name] = time.monotonic() + pause


app.task(_run, name="chore")
signals.setup_logging.connect(lambda **_: None, weak=False)  # Django's settings stay in force
signals.worker_shutting_down.connect(lambda **_: housekeeping.stopping.set(), weak=False)


class _Scheduler(beat.Scheduler):  # type: ignore[misc]
    """Keeps no file, and piles nothing up for a worker that is away."""

    producer = None  # each message takes a connection from the pool, so a new Redis is found
    _redis = Redis.from_url(settings.ROOST_REDIS_URL, **_TIMEOUTS)
    _is_down = False

    def apply_entry(self, entry: Any, producer: None = None) -> None:
        try:
            if self._redis.llen(_QUEUE) < _MAX_QUEUED:
                self.apply_async(entry, advance=False)
            self._is_down = False
        except (RedisError, beat.SchedulingError) as error:
            if not self._is_down:
                log.warning("Housekeeping waits until Redis is back: %s", error)
            self._is_down = True


def run_beat() -> None:
    app.Beat(scheduler=_Scheduler, max_interval=1, quiet=True, redirect_stdouts=False).run()


def run_worker() -> None:
    """A thread for each chore, so that a dead share delays no mail, and some to spare."""
    relay.start(listening=False)
    worker = app.Worker(
        pool_cls="threads",
        concurrency=len(housekeeping.CHORES) + 2,
        # With these, a worker is known to stop taking tasks after Redis restarts.
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
        quiet=True,
        redirect_stdouts=False,
    )
    worker.start()
