"""`--exit-when-idle`: a node that is lent to the pool gives itself back."""

import asyncio
import logging
import time
from typing import Protocol

from agent.link import Link

log = logging.getLogger(__name__)
# While the portal is out of reach, having no job does not show that there is none to be had.
PATIENCE_SECONDS = 300.0


class Worker(Protocol):
    link: Link

    def held(self) -> list[str]: ...
    def stop(self) -> None: ...


async def stop_when_idle(worker: Worker, seconds: float) -> None:
    """A result that the portal has not acknowledged counts as work."""
    busy = unlinked = time.monotonic()
    while True:
        await asyncio.sleep(min(max(seconds / 4, 0.05), 1))
        now = time.monotonic()
        busy = now if worker.held() else max(busy, worker.link.last_claim)
        unlinked = unlinked if worker.link.connected else now
        linked_and_idle = now - max(busy, unlinked) >= max(seconds, 0.5)  # time for a first claim
        if linked_and_idle or now - busy >= seconds + PATIENCE_SECONDS:
            log.info("No job for %g s. Leaving the pool.", seconds)
            worker.stop()
            return
