"""A full pool with a long queue and open pages: steady, soaked, cut off, and taken over."""

import asyncio
import gc
from argparse import Namespace
from contextlib import AsyncExitStack

from scoring import Sheet, Verdict

from .fleet import Fleet, until
from .gauges import Gauges, percentile
from .machines import Ledger
from .site import Site
from .stack import Stack
from .viewers import Viewers

PAGE_MS = 500
_INTERVAL_SECONDS = 120
_SETTLING_SECONDS = 15
_SPARE_SECONDS = 600


def _populate(site: Site, asked: Namespace) -> list[str]:
    """Submits enough that the queue stays as long as asked. Returns a cookie for each page."""
    users = [f"user{number}" for number in range(asked.users)]
    for user in users:
        site.add_user(user)
    cores, seconds = asked.machines * asked.cores, asked.seconds + 60 * asked.minutes
    jobs = asked.waiting + cores * (1 + (seconds + _SPARE_SECONDS) / asked.job_seconds)
    for number in range(asked.batches):
        site.submit(users[number % len(users)], int(jobs / asked.batches) + 1)
    # An admin's page is the dearest, since it has every batch.
    viewers = (users[n // 2 % len(users)] if n % 2 else "admin" for n in range(asked.pages))
    return [site.cookie(user) for user in viewers]


async def run(stack: Stack, asked: Namespace, sheet: Sheet) -> None:
    site, model = stack.site, stack.real_advert()
    fleet = Fleet(site, model, asked.machines, asked.cores, Ledger(asked.job_seconds))
    viewers, cookies = Viewers(site.url, asked.reload_seconds), _populate(site, asked)
    gauges = Gauges(stack, fleet, viewers)

    async def read(stretch: str, after: float = 0) -> list[float]:
        await asyncio.sleep(after)
        return await asyncio.to_thread(gauges.read, stretch)

    async with AsyncExitStack() as last:
        last.push_async_callback(fleet.leave)
        last.push_async_callback(viewers.close)
        await fleet.join()
        await until(lambda: fleet.running() >= 0.99 * fleet.cores, "the pool to fill")
        fleet.ledger.is_filling = False
        gc.freeze()  # a collection here would count as the portal's time
        await read("join and fill")
        for cookie in cookies:
            viewers.open(cookie)
        await read("open pages", _SETTLING_SECONDS)
        if "steady" in asked.parts:
            _judge(sheet, "steady", await read("steady", asked.seconds))
        if "soak" in asked.parts:
            loads, intervals = [], max(1, round(60 * asked.minutes / _INTERVAL_SECONDS))
            for number in range(1, intervals + 1):
                loads += await read(f"soak {number}", 60 * asked.minutes / intervals)
            _judge(sheet, "soak", loads)
        causes = {"reconnect": fleet.cut_every_link, "takeover": stack.kill_active_dispatcher}
        for part in (part for part in causes if part in asked.parts):
            sheet.add(f"Every machine is back, {part}", "s", await fleet.all_anew(causes[part]))
            await read(part)
            await read("afterwards", _SETTLING_SECONDS)
        counts = await fleet.audit() | {"Page requests that failed": len(viewers.faults)}
    sheet.add("Jobs started", "", len(fleet.ledger.starts))
    sheet.add("Agents' sessions", "", fleet.ledger.sessions)
    sheet.add("Time between a page's live updates, p99", "s", percentile(viewers.silences, 0.99))
    sheet.verdicts += [Verdict(name, count, "", "at most", 0) for name, count in counts.items()]
    print(*set(viewers.faults), sep="\n")


def _judge(sheet: Sheet, part: str, loads: list[float]) -> None:
    sheet.add(f"Queue page, {part}", "ms", *loads)
    p99 = percentile(loads, 0.99)
    sheet.verdicts.append(Verdict(f"Queue page's p99, {part}", p99, "ms", "at most", PAGE_MS))
