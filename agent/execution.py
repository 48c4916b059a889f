"""Does for one attempt what the runner asks: stage, start, stop, collect."""

import asyncio
import errno
import logging
import math
import os
import stat
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from agent import errands, launches
from agent import events as e
from agent.cache import SMALL_BYTES, Cache, Damaged
from agent.collection import Collection
from agent.logs import LogFile
from agent.machine import Machine
from agent.meter import Meter
from agent.outbox import Outbox
from agent.platforms.base import Container, Exit, Launch, Platform, Sink
from agent.sandbox import Sandbox, ad_text
from agent.threads import in_thread
from agent.workspace import DISK_FULL, Workspace
from roost.protocol import Claim, Ended, Outcome
from roost.transfer import TransferError

log = logging.getLogger(__name__)
# Work within these bounds is quicker done on the event loop than handed to a thread.
FEW_FILES = 16
# A program may ignore a write that fails, and most write their results last.
LAST_WRITES_SECONDS = 60
WAS_FULL = "The machine's disk was full as the job ended, so what it wrote may be cut short."
WAS_FULL_EARLIER = "The machine's disk was full for a while. Check what the job wrote meanwhile."


class InputError(Exception):
    pass


@dataclass
class Facilities:
    platform: Platform
    workspace: Workspace
    cache: Cache
    machine: Machine
    outbox: Outbox
    tell: Callable[[e.Event], None]
    spawn: Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"]
    on_trouble: Callable[[str], None]  # the machine, not the job, is at fault
    grant: Callable[[Claim], launches.Grant] = launches.grant_nothing


class Execution:
    def __init__(self, claim: Claim, site: Facilities) -> None:
        self.claim, self._site, self.attempt = claim, site, claim.attempt
        self.sandbox: Sandbox | None = None
        self.meter = Meter(claim)
        self.logs = (
            LogFile(site.workspace.logs, claim.attempt, "stdout"),
            LogFile(site.workspace.logs, claim.attempt, "stderr"),
        )
        self.running = False
        self._grant = site.grant(claim)
        self._files = claim.inputs + claim.restored
        self._checkpoints = 0
        self._killed = False
        self._began = math.inf
        self._waiting: asyncio.Task[None] | None = None

    def stage(self) -> None:
        site, claim = self._site, self.claim
        path = site.workspace.sandbox_path(self.attempt)
        try:
            self.sandbox = Sandbox(path, self._container(path))
            site.workspace.make_sandbox(path, claim.owner)
            if claim.image:
                os.mkdir(launches.image_notes(path), 0o700)
        except OSError as error:
            self._give_back(f"It cannot set up a sandbox: {error}.")
            return
        site.cache.pin(self._files)
        if self._filled_at_once(self.sandbox):
            site.cache.unpin(self._files)
            site.tell(e.Ready(self.attempt))
        else:
            site.spawn(self._stage_slowly(self.sandbox))

    def _container(self, sandbox: str) -> Container:
        platform, claim = self._site.platform, self.claim
        limit = claim.memory_mb if claim.memory_is_limit else None
        if claim.image:
            return platform.container_for_image(sandbox, limit, claim.image.name)
        return platform.container_for(claim.owner, sandbox, limit)

    def _machine_ad(self) -> str:
        return self._site.machine.slot_ad_text(self.claim) + ad_text(self._grant.attributes)

    def _fill(self, sandbox: Sandbox, machine_ad: str) -> None:
        sandbox.fill(self.claim, machine_ad, self._site.cache, self._site.platform)

    def _filled_at_once(self, sandbox: Sandbox) -> bool:
        files = self._files
        if self.claim.urls or len(files) + len(self.claim.directories) > FEW_FILES:
            return False
        if self._site.cache.lacking(files) or sum(file.size for file in files) > SMALL_BYTES:
            return False
        try:
            self._fill(sandbox, self._machine_ad())
        except (OSError, ValueError, Damaged):
            return False  # the slow way meets the same fault, and deals with it
        return True

    async def _stage_slowly(self, sandbox: Sandbox) -> None:
        try:
            try:
                await self._fill_from_portal(sandbox)
            finally:
                self._site.cache.unpin(self._files)
            if self.claim.urls:
                await self._unless_killed(self._fetch_urls(sandbox))
        except (TransferError, OSError, InputError, ValueError) as error:
            self._staging_failed(error)
        else:
            self._site.tell(e.Ready(self.attempt))

    async def _fill_from_portal(self, sandbox: Sandbox) -> None:
        cache, refetched = self._site.cache, set[str]()
        while await self._unless_killed(cache.fetch(self._files)):
            try:
                await in_thread(self._fill, sandbox, self._machine_ad())
                return
            except Damaged as damage:
                if damage.sha256 in refetched:
                    raise InputError("The machine's disk keeps damaging an input.") from None
                log.warning("The cached file %s is damaged, and is fetched again.", damage.sha256)
                refetched.add(damage.sha256)
                cache.forget(damage.sha256)

    async def _unless_killed(self, work: Coroutine[Any, Any, None]) -> bool:
        task = self._waiting = asyncio.create_task(work)
        if self._killed:
            task.cancel()
        await asyncio.wait([task])
        self._waiting = None
        if not task.cancelled():
            task.result()
        return not self._killed

    async def _fetch_urls(self, sandbox: Sandbox) -> None:
        site = self._site
        if not (site.machine.fetches_urls and site.machine.python):
            raise InputError("This machine does not fetch URLs. Its ALLOW_URL_INPUTS is not true.")
        variables = launches.download_environment(self.claim, sandbox.path)
        launch = Launch([], variables, sandbox.path, Sink(f"{self.logs[0].path}.urls"), None)
        urls, python = self.claim.urls, site.machine.python
        if fault := await errands.fetch_urls(urls, python, sandbox.container, sandbox.path, launch):
            raise InputError(fault)
        await in_thread(sandbox.adopt, [url.path for url in urls], self.claim, site.platform)

    def _staging_failed(self, error: Exception) -> None:
        cause = error.__cause__ if isinstance(error, TransferError) else error
        if isinstance(cause, OSError) and cause.errno in (*DISK_FULL, errno.EIO, errno.EROFS):
            self._give_back(f"It cannot store a job's inputs: {cause.strerror}.")
            return
        detail = str(error)
        if isinstance(error, OSError):
            detail = f'"{os.path.basename(error.filename or "")}": {error.strerror}.'
        elif isinstance(error, TransferError):  # the portal knows content only by its hash
            for file in self._files:
                detail = detail.replace(f" {file.sha256} ", f' "{file.path}" ')
        self._finish(Outcome.INPUT_FAILED, f"The job's inputs could not be staged. {detail}")

    def _give_back(self, trouble: str) -> None:
        self._site.on_trouble(trouble)
        self._finish(Outcome.GIVEN_BACK, trouble)

    def _finish(self, outcome: Outcome, message: str) -> None:
        self._site.tell(e.Finished(self.attempt, e.Ending(outcome, message)))

    def start(self) -> None:
        assert self.sandbox
        site, logs = self._site, (self.logs[0].path, self.logs[1].path)
        again = self._checkpoints > 0
        if self.claim.restored and not again:
            for each in self.logs:
                if any(file.path == each.saved_as for file in self.claim.restored):
                    each.go_on_from(self.sandbox.path)
        launch = launches.for_job(
            self.claim,
            self._grant,
            self.sandbox.path,
            logs,
            site.platform,
            site.machine.python,
            again,
        )
        self.running = True
        self.meter.started(now := time.monotonic())
        self._began = min(self._began, now)
        self.sandbox.container.start(launch, self._exited)

    def _exited(self, exit: Exit) -> None:
        assert self.sandbox
        self.running = False
        self.meter.stopped(time.monotonic(), exit)
        if exit.failure:
            why = launches.explain(exit.failure, self.claim, self.sandbox.path, self._site.platform)
            full = exit.failure.errno in DISK_FULL and not self.claim.in_place
            if full or exit.failure.step in ("container", "account"):
                self._give_back(why)
            else:
                self._finish(Outcome.START_FAILED, why)
        elif exit.lost:
            self._finish(Outcome.EVICTED, "The process that watched over the job was killed.")
        elif exit.crowded_out:
            self._finish(Outcome.EVICTED, "The machine ran short of memory.")
        elif exit.out_of_memory:
            self._finish(*self.meter.out_of_memory())
        elif self._ended_on_a_full_disk():
            self._finish(Outcome.EVICTED, WAS_FULL)
        else:
            ending = e.Ending(Outcome.EXITED, exit.remark, exit.code, exit.signal)
            self._site.tell(e.Finished(self.attempt, ending))

    def _ended_on_a_full_disk(self) -> bool:
        workspace = self._site.workspace
        workspace.free_bytes()
        return workspace.last_full >= max(self._began, time.monotonic() - LAST_WRITES_SECONDS)

    def interrupt(self, signal_name: str) -> None:
        if self.sandbox and self.running:
            self.sandbox.container.interrupt(signal_name)

    def suspend(self) -> None:
        if self.sandbox and self.running:
            self.sandbox.container.suspend()

    def resume(self) -> None:
        if self.sandbox and self.running:
            self.sandbox.container.resume()

    def kill(self) -> None:
        self._killed = True
        if self._waiting:
            self._waiting.cancel()
        elif self.sandbox and self.running:
            self.sandbox.container.kill()

    def _collection(self) -> Collection:
        return Collection(self.claim, self.sandbox, self.logs, self._site.workspace)

    async def save_checkpoint(self) -> None:
        if fault := await self._send_checkpoint():
            if fault.outcome is Outcome.EVICTED:  # so that it asks for room for the copy too
                self.meter.saw_disk(2 * await in_thread(self.disk_bytes))
            self._site.tell(e.Finished(self.attempt, fault))
        else:
            self._site.tell(e.Ready(self.attempt))

    async def _send_checkpoint(self) -> e.Ending | None:
        self._checkpoints += 1
        checkpoint = await in_thread(self._collection().checkpoint, self._checkpoints)
        if isinstance(checkpoint, e.Ending):
            return checkpoint
        self._site.outbox.deliver(checkpoint)
        return None

    def collect(self, order: e.Collect) -> None:
        collection = self._collection()
        if order.ending.message == WAS_FULL:  # kept with this attempt, in case they are whole
            order = replace(order, outputs=True)
        elif order.outputs and self._site.workspace.last_full >= self._began:
            collection.notices.append(WAS_FULL_EARLIER)
        logs = self.logs[0].size() + self.logs[1].size()
        top = None if order.checkpoint or self.claim.image else self._few_small_files(logs)
        if top is None:
            self._site.spawn(self._collect_slowly(collection, order))
            return
        assert self.sandbox
        order = self._with_last_size(order, logs + sum(found.st_size for _, found in top))
        ended = collection.ended(order, self.meter, top)
        self._site.workspace.recycle(self.sandbox.path, self.claim.owner, [name for name, _ in top])
        self._done(ended)

    def _with_last_size(self, order: e.Collect, size_bytes: int) -> e.Collect:
        """A job that ends between two checks is held to its limit like any other."""
        self.meter.saw_disk(size_bytes)
        over = self.claim.disk_is_limit and self.meter.disk_excess_kb() > 0
        if not (over and order.ending.outcome is Outcome.EXITED):
            return order
        outcome, message = self.meter.out_of_disk()
        ending = replace(order.ending, outcome=outcome, message=message)
        return replace(order, ending=ending, outputs=False)

    def _few_small_files(self, log_bytes: int) -> list[tuple[str, os.stat_result]] | None:
        """The sandbox's entries, if they and the logs are no more than that."""
        if not self.sandbox:
            return None
        top, size = [], log_bytes
        try:
            for entry in self.sandbox.entries():
                top.append(entry)
                size += entry[1].st_size
                if len(top) > FEW_FILES or size > SMALL_BYTES or stat.S_ISDIR(entry[1].st_mode):
                    return None
        except OSError:
            return None
        return top

    async def _collect_slowly(self, collection: Collection, order: e.Collect) -> None:
        if order.checkpoint and (fault := await self._send_checkpoint()):
            collection.notices.append(fault.message)

        def gather() -> Ended:
            ended = collection.ended(self._with_last_size(order, self.disk_bytes()), self.meter)
            if self.sandbox:
                self._site.workspace.remove(self.sandbox.path)
                if self.claim.image:
                    self._site.workspace.remove(launches.image_notes(self.sandbox.path))
            return ended

        self._done(await in_thread(gather))

    def _done(self, ended: Ended) -> None:
        self._site.outbox.deliver(ended)
        for each in self.logs:
            each.remove()
        if self.sandbox:
            self.sandbox.container.close()
        self._site.tell(e.Collected(self.attempt))

    def disk_bytes(self) -> int:
        logs = self.logs[0].size() + self.logs[1].size()
        if not self.sandbox:
            return logs
        return logs + self.sandbox.disk_bytes() + self.sandbox.container.hidden_disk_bytes()
