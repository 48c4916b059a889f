"""Takes lent machines off the list once they have been silent for a lease."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from django.conf import settings
from django.db import Error

from portal.pool import actions
from portal.refusals import Refusal

log = logging.getLogger(__name__)
SWEEP_SECONDS = 60.0


async def dismiss_lent_machines(write: Callable[[Callable[[], None]], Awaitable[None]]) -> None:
    lease = settings.ROOST_LEASE_SECONDS
    await asyncio.sleep(lease)  # while no dispatcher listened, their silence was not their own
    while True:
        try:
            await write(partial(actions.depart_silent, lease))
        except (Error, Refusal) as error:
            log.warning("Could not look for lent machines that have gone: %s", error)
        await asyncio.sleep(min(lease, SWEEP_SECONDS))
