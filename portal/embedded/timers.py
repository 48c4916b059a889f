"""What an embedded portal does by the clock."""

import asyncio
import logging
from collections.abc import Callable

from django.conf import settings
from django.db import DatabaseError

from portal.db import in_thread
from portal.pool import actions
from portal.refusals import Refusal

log = logging.getLogger(__name__)
RENEWAL_SECONDS = 1.0  # a look costs a few small reads
SWEEP_SECONDS = 60.0


async def renew(refresh: Callable[[], None]) -> None:
    known = ""
    while True:
        await asyncio.sleep(RENEWAL_SECONDS)
        try:
            await asyncio.to_thread(refresh)
            known = ""
        except Refusal as refusal:
            if refusal.message != known:
                log.warning("Still serving the earlier certificate. %s", known := refusal.message)


async def dismiss_lent_machines() -> None:
    lease = settings.ROOST_LEASE_SECONDS
    await asyncio.sleep(lease)  # while the portal was down, their silence was not their own
    while True:
        try:
            await in_thread(actions.depart_silent, lease)
        except DatabaseError as error:
            log.warning("Could not look for lent machines that have gone: %s", error)
        await asyncio.sleep(min(lease, SWEEP_SECONDS))
