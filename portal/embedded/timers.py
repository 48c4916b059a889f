"""What an embedded portal does by the clock."""

import asyncio
import logging
from collections.abc import Callable

from portal.refusals import Refusal

log = logging.getLogger(__name__)
RENEWAL_SECONDS = 1.0  # a look costs a few small reads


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
