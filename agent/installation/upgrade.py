"""Follows the portal's order to upgrade: fetch, try out, drain, and run the installer."""

import asyncio
import hashlib
import logging
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec
import requests

from agent import installation
from agent.errors import AgentError
from agent.installation import base
from agent.link import Link
from agent.portal import Portal, pauses
from agent.route import TIMEOUT_SECONDS, root_cause
from agent.threads import in_thread
from roost import __version__
from roost.addresses import is_loopback
from roost.protocol import Download, Upgradability, Upgrade
from roost.versions import release

log = logging.getLogger(__name__)
DRAIN_POLL_SECONDS = 0.5
_CHUNK_BYTES = 2**18


class Host(Protocol):
    link: Link

    def held(self) -> list[str]: ...
    def pause(self, cause: str, why: str | None) -> None: ...
    def allows_upgrades(self) -> bool: ...


class _Failure(msgspec.Struct):
    order: str = ""
    why: str = ""


class Upgrader:
    def __init__(self, host: Host, portal: Portal, state: Path) -> None:
        self._host, self._portal = host, portal
        self._folder, self._note = state / "upgrade", state / "upgrade.json"
        self._installer = base.installer()
        if self._installer and state != installation.native().state.resolve():
            self._installer = ""  # a second agent, which someone runs by hand
        self._order: Upgrade | None = None
        self._ordered = asyncio.Event()
        self._failure = _Failure()
        with suppress(OSError, msgspec.DecodeError):
            self._failure = msgspec.json.decode(self._note.read_bytes(), type=_Failure)

    def status(self) -> Upgradability:
        return Upgradability(
            installer=self._installer,
            obstacle=self._obstacle(),
            failed=self._failure.order,
            failure=self._failure.why[:4000],
        )

    def _obstacle(self) -> str:
        if not self._installer:
            return "It is not the installed service. Replace its bundle or package, and restart it."
        if not self._host.allows_upgrades():
            return "Its own settings file does not say ALLOW_UPGRADES = true."
        if not (self._portal.url.startswith("https:") or is_loopback(self._portal.url)):
            return "It takes no programs over plain HTTP. Serve the portal over HTTPS."
        return ""

    def follow(self, order: Upgrade | None) -> None:
        self._order = order if order and release(order.version) > release(__version__) else None
        self._ordered.set()

    def _stands(self, order: Upgrade) -> bool:
        """The portal may call it off, and the local file may change, at any time."""
        if order == self._order and (obstacle := self._obstacle()):
            raise AgentError(obstacle)
        return order == self._order

    async def run(self) -> None:
        while await self._ordered.wait():
            self._ordered.clear()
            if self._folder.exists():
                await in_thread(shutil.rmtree, self._folder, True)
            order = self._order
            if order and order.id != self._failure.order:
                try:
                    await self._upgrade(order)
                except (AgentError, OSError) as error:
                    log.warning("The upgrade to %s failed. %s", order.version, error)
                    self._failure = _Failure(order.id, str(error))
                    self._host.link.readvertise()
                self._host.pause("upgrade", None)
                self._ordered.set()

    async def _upgrade(self, order: Upgrade) -> None:
        system = installation.native()
        package, unpacked = self._folder / f"roost.{self._installer}", self._folder / "trial"
        bundle = self._folder / f"roost.{system.bundle}"
        for target, wanted in {bundle: order.bundle, package: order.installer}.items():
            if not await self._fetch(order, wanted, target):
                return
        unpacked.mkdir(exist_ok=True)
        python = await in_thread(system.unpack, bundle, unpacked)
        trial = (python, "-I", "-B", "-m", "agent.installation.trial", order.version, system.config)
        await in_thread(lambda: base.run(*trial, what="start the new agent"))
        self._host.pause("upgrade", f"It is draining, to be upgraded to {order.version}.")
        while self._stands(order):
            await asyncio.sleep(DRAIN_POLL_SECONDS)  # first, for claims that are on their way
            if self._stands(order) and not self._host.held():
                await self._install(order, system, package, unpacked)

    async def _install(
        self, order: Upgrade, system: base.System, package: Path, unpacked: Path
    ) -> None:
        # For this same version to read, should the installer stop it and then bring it back.
        undone = f"The installer ran, and the agent is still {__version__}. {system.upgrade_log}"
        self._note.write_bytes(msgspec.json.encode(_Failure(order.id, undone)))
        self._host.pause("upgrade", f"It is installing {order.version}.")
        await in_thread(system.upgrade, package, unpacked)
        raise AgentError(undone)

    async def _fetch(self, order: Upgrade, wanted: Download, target: Path) -> bool:
        waits = pauses()
        while self._stands(order):
            try:
                await in_thread(self._download, wanted, target)
                return self._stands(order)
            except requests.RequestException as error:
                log.warning("The installer will be fetched again: %s.", root_cause(error))
            await asyncio.sleep(next(waits))
        return False

    def _download(self, wanted: Download, target: Path) -> None:
        url, digest = f"{self._portal.url}/{wanted.path.lstrip('/')}", hashlib.sha256()
        target.parent.mkdir(exist_ok=True)
        with (
            self._portal.session() as session,
            session.get(url, stream=True, timeout=TIMEOUT_SECONDS, allow_redirects=False) as answer,
            target.open("wb") as file,
        ):
            if answer.status_code >= 500 or answer.status_code == 429:
                answer.raise_for_status()
            if answer.status_code != 200:
                raise AgentError(
                    f"{url} answered {answer.status_code}. Build the installers again."
                )
            for chunk in answer.iter_content(_CHUNK_BYTES):
                digest.update(chunk)
                file.write(chunk)
                if file.tell() > wanted.size:
                    break
        if digest.hexdigest() != wanted.sha256:
            raise AgentError(f"{url} does not have the SHA-256 that the order names.")
