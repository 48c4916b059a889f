"""Acts on the self-test: its results go into the ad, and an unfit machine takes no jobs."""

import asyncio
import logging

from agent import selftest
from agent.errors import AgentError
from agent.machine import Machine
from agent.platforms.base import Platform
from agent.portal import Portal
from agent.selftest import Proof
from agent.service import Service
from agent.workspace import Workspace

log = logging.getLogger(__name__)
RETRY_SECONDS = 60.0
CAUSE = "self-test"


class Fitness:
    def __init__(
        self, machine: Machine, platform: Platform, workspace: Workspace, portal: Portal
    ) -> None:
        self._machine, self._platform, self._workspace = machine, platform, workspace
        self._portal, self._identity = portal, portal.state.identity
        self._local: list[Proof] = []
        self._transfer = Proof("transfer", self._identity.transfer_proven or None)

    async def prove_locally(self) -> None:
        """At each start, beside the search for interpreters, so that it adds little time."""
        proofs, fault = await asyncio.gather(
            selftest.prove_locally(self._platform, self._workspace), self._probe()
        )
        self._platform.rest()
        unfit = selftest.why_unfit(proofs)
        if fault and not unfit:
            raise fault
        for proof in proofs:
            if proof.ok is False and proof not in self._local:
                log.warning("Self-test: %s%s", proof.detail, " Taking no jobs." if unfit else "")
        self._local = proofs
        if unfit and not self._platform.obstacle():  # for which the service pauses by itself
            self._machine.pauses[CAUSE] = unfit
        self._advertise()

    async def _probe(self) -> AgentError | None:
        try:
            await self._machine.probe()
        except AgentError as error:
            return error
        except OSError as error:
            return AgentError(f"A test job could not be set up: {error}.")
        return None

    async def prove_transfer(self) -> None:
        """Until it has passed once. A whole pool's restart would otherwise load the portal."""
        await self._portal.located()
        proof = await selftest.prove_transfer(self._portal, self._portal.state.path)
        if proof.ok:
            self._identity.transfer_proven = True
            self._portal.state.try_to_save()
        elif proof != self._transfer:
            log.warning("Self-test: %s", proof.detail)
        self._transfer = proof
        self._advertise()

    async def keep_proving(self, service: Service) -> None:
        """So that a machine whose fault is mended needs no restart."""
        while selftest.why_unfit(self._local) or not self._transfer.ok:
            await asyncio.sleep(RETRY_SECONDS)
            if selftest.why_unfit(self._local):
                try:
                    await self.prove_locally()
                except AgentError as error:
                    service.pause(CAUSE, str(error))
                else:
                    said = self._platform.obstacle()
                    service.pause(CAUSE, None if said else selftest.why_unfit(self._local))
            if not self._transfer.ok:
                await self.prove_transfer()
            service.link.readvertise()

    def _advertise(self) -> None:
        self._machine.add_facts(selftest.attributes([*self._local, self._transfer]))
