"""All the simulated machines together, and the audit of what became of their jobs."""

import asyncio
import time
from collections.abc import Callable

from roost.protocol import Advert

from .machines import Ledger, Machine
from .site import Site

PATIENCE_SECONDS = 300
CLAIM_SECONDS = 10  # less than a heartbeat, which would mend what the audit is there to find
_ENROLLING_AT_ONCE = 8


async def until(condition: Callable[[], object], what: str) -> float:
    """Returns how long it took."""
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > PATIENCE_SECONDS:
            raise TimeoutError(f"Waited {PATIENCE_SECONDS} s for {what}.")
        await asyncio.sleep(0.1)
    return time.monotonic() - began


class Fleet:
    def __init__(self, site: Site, model: Advert, machines: int, cores: int, ledger: Ledger):
        self.site, self.ledger, self.cores = site, ledger, machines * cores
        self.machines = [
            Machine(site.url, f"node-{number:05}", model, cores, ledger)
            for number in range(machines)
        ]
        self._tasks: list[asyncio.Task[None]] = []

    async def join(self) -> None:
        token = await asyncio.to_thread(self.site.join_token, len(self.machines))
        waiting = iter(self.machines)

        async def enrol_some() -> None:
            for machine in waiting:
                await machine.enrol(token)
                self._tasks.append(asyncio.create_task(machine.run()))

        await asyncio.gather(*(enrol_some() for _ in range(_ENROLLING_AT_ONCE)))
        await until(self.is_connected, "every machine to connect")

    async def leave(self) -> None:
        for task in self._tasks:
            task.cancel()
        for outcome in await asyncio.gather(*self._tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    def is_connected(self) -> bool:
        return all(machine.socket for machine in self.machines)

    def running(self) -> int:
        return sum(len(machine.running) for machine in self.machines)

    def cut_every_link(self) -> None:
        for machine in self.machines:
            if machine.socket:
                machine.socket.transport.abort()

    async def all_anew(self, cause: Callable[[], None]) -> float:
        """Seconds from `cause` until every machine has a new session."""
        before = [(machine, machine.socket) for machine in self.machines]
        cause()
        return await until(
            lambda: all(machine.socket not in (None, old) for machine, old in before),
            "every machine to connect again",
        )

    async def freeze(self) -> None:
        """Lets no more jobs end, and waits until nothing is under way."""
        self.ledger.is_frozen = True
        await until(
            lambda: self.running() >= self.cores and not any(m.results for m in self.machines),
            "every result to be acknowledged, and every core to have a job",
        )

    def thaw(self) -> None:
        self.ledger.is_frozen = False
        for machine in self.machines:
            machine.look_at_all()

    async def audit(self) -> dict[str, int]:
        """Counts each kind of fault."""
        await self.freeze()
        ledger = self.ledger
        one_sided, give_up = await self._one_sided(), time.monotonic() + CLAIM_SECONDS
        while one_sided and time.monotonic() < give_up:  # a claim may be on its way
            await asyncio.sleep(0.2)
            one_sided &= await self._one_sided()
        silent = "SELECT COUNT(*) FROM jobs_attempt WHERE message LIKE '% was silent for %'"
        ((lapsed,),) = await self._ask(silent)
        ((kept,),) = await self._ask("SELECT COUNT(*) FROM jobs_job WHERE state = 'completed'")
        return {
            "Attempts lost to a lapsed lease": lapsed,
            "Jobs that the portal stopped": ledger.stopped,
            "Jobs started twice": ledger.starts.total() - len(ledger.starts),
            "Running jobs that only one side knows": len(one_sided),
            "Results acknowledged and not kept, or the reverse": abs(kept - ledger.acknowledged),
        }

    async def _one_sided(self) -> set[str]:
        live = await self._ask("SELECT id FROM jobs_attempt WHERE ended IS NULL")
        held = {attempt for machine in self.machines for attempt in machine.running}
        return held ^ {str(key) for (key,) in live}

    async def _ask(self, statement: str) -> list[tuple[int]]:
        return await asyncio.to_thread(self.site.query, statement)
