"""The running agent: joins the link, the runner and the executions, on one event loop."""

import asyncio
import contextlib
import gc
import logging
import time
import traceback
from collections import deque
from collections.abc import Coroutine, Iterable
from typing import Any

from agent import desk
from agent import events as e
from agent.cache import Cache
from agent.execution import Execution, Facilities
from agent.identity import StateFolder
from agent.installation.upgrade import Upgrader
from agent.journal import Journal
from agent.link import Link
from agent.machine import Machine
from agent.outbox import Outbox
from agent.platforms.base import Platform
from agent.portal import Portal
from agent.runner import PHASES, Attempt, Runner, State
from agent.settings import Configuration
from agent.steward import Jobs, Steward
from agent.threads import in_thread
from agent.watch import Watch
from agent.workspace import Workspace
from roost import protocol
from roost.protocol import Advert, Claim, Ended, Outcome, Progress

log = logging.getLogger(__name__)
TICK_SECONDS = 0.1
START_SECONDS = 0.005  # between looks at whether a process exists yet
CHORE_SECONDS = 2.0
REST_SECONDS = 15.0
TROUBLE_SECONDS = 20.0
FAREWELL_SECONDS = 5.0
SHUTTING_DOWN = "The agent is shutting down."
OUTRANKED = "The machine prefers another job."


def _passed_through_the_agent(error: BaseException) -> bool:
    modules = (frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(name.partition(".")[0] in ("agent", "roost") for name in modules)


class Service:
    def __init__(
        self,
        state: StateFolder,
        portal: Portal,
        platform: Platform,
        workspace: Workspace,
        machine: Machine,
        journal: Journal,
        configuration: Configuration,
    ) -> None:
        settings = machine.settings
        self._loop = asyncio.get_running_loop()
        self._platform, self._workspace, self._machine = platform, workspace, machine
        self._cache = Cache(state.cache, settings.cache_mb * 2**20, portal.download)
        self._runner = Runner(self._objection, self._max_grace)
        self._outbox = Outbox(
            journal, workspace, portal.upload, self._spawn, self._runner.is_stocked
        )
        self.link = Link(portal, self._outbox, self)
        self._site = Facilities(
            *(platform, workspace, self._cache, machine, self._outbox),
            tell=self._tell,
            spawn=self._spawn,
            on_trouble=self._on_trouble,
            grant=machine.grant,
        )
        self._watch = Watch(self._site, self._phase_of)
        self._executions: dict[str, Execution] = {}
        jobs = Jobs(self._runner.attempts, self._executions)
        self._steward = Steward(configuration, self._site, jobs, self.link.readvertise)
        self._upgrader = Upgrader(self, portal, state.path)
        self._starter: asyncio.TimerHandle | None = None
        self._events: deque[e.Event] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._ticker: asyncio.TimerHandle | None = None
        self._last_busy = self._last_trouble = time.monotonic()
        self._stopping = asyncio.Event()
        self._fault: BaseException | None = None

    async def run(self, unsent: list[Ended]) -> None:
        gc.set_threshold(5000)  # above what a group of claims allocates, and frees by itself
        self._platform.on_stop_request(self._stop_requested)
        self._loop.set_exception_handler(self._on_loop_error)
        for report in unsent:
            self._outbox.deliver(report)
        try:
            self._check_host()
            await self._steward.start()
            self._spawn(self.link.run())
            self._spawn(self._do_chores())
            self._spawn(self._upgrader.run())
            await self._stopping.wait()
            await self._wind_down()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._fault:
            raise self._fault

    def stop(self) -> None:
        self._stopping.set()

    def _stop_requested(self) -> None:
        """The second request cuts the jobs' grace short."""
        if self._stopping.is_set():
            self._evict_all(SHUTTING_DOWN, force=True)
        self._stopping.set()

    async def _wind_down(self) -> None:
        self.pause("shutdown", SHUTTING_DOWN)
        self._evict_all(SHUTTING_DOWN, force=self._fault is not None)
        with contextlib.suppress(TimeoutError):
            # After a fault, an attempt may never get to its end.
            async with asyncio.timeout(FAREWELL_SECONDS if self._fault else None):
                while self._runner.attempts:
                    await asyncio.sleep(0.02)
            async with asyncio.timeout(FAREWELL_SECONDS):
                await asyncio.sleep(0)  # for the advert
                while self.link.connected and self.held():
                    await asyncio.sleep(0.02)

    def _evict_all(self, why: str, force: bool = False) -> None:
        for attempt in list(self._runner.attempts):
            self._tell(e.Halt(attempt, Outcome.EVICTED, why, force))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._task_done)
        return task

    def _task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _on_loop_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if not ("handle" in context and error):
            loop.default_exception_handler(context)
        elif _passed_through_the_agent(error):
            self._fail(error)
        else:  # as when a proxy hangs up on websockets. It costs a connection, and no job.
            log.debug("A library's callback failed.", exc_info=error)

    def _fail(self, error: BaseException) -> None:
        self._fault = self._fault or error
        self._stopping.set()

    def advert(self) -> Advert:
        self._machine.upgrades = self._upgrader.status()
        return self._steward.advert()

    def allows_upgrades(self) -> bool:
        return self._machine.settings.allow_upgrades

    def _objection(self, claim: Claim, holders: Iterable[Claim]) -> str | None:
        if objection := self._machine.objection(claim, holders):
            self._steward.correct_portal()
        return objection

    def _max_grace(self, attempt: Attempt) -> float:
        return self._steward.case(attempt).max_grace()

    def _phase_of(self, attempt: str) -> e.Phase:
        return PHASES.get(self._runner.attempts[attempt].state, "running")

    def held(self) -> list[str]:
        return list({*self._runner.attempts, *self._outbox.journal.attempts()})

    def cached(self) -> list[str]:
        return self._cache.large_keys()

    def take(self, claims: list[Claim]) -> None:
        for claim in claims:
            names = claim.attempt + "".join([file.sha256 for file in claim.inputs + claim.restored])
            if not (names.isascii() and names.isalnum()):  # they become parts of paths
                log.warning("Ignored a claim with a malformed id or hash.")
            elif claim.attempt not in self._outbox.journal:
                self._tell(e.Claimed(claim))
        self._ticker = self._ticker or self._loop.call_later(TICK_SECONDS, self._tick)

    def obey(self, message: protocol.Stop | protocol.Evict | protocol.Configure) -> None:
        match message:
            case protocol.Stop():
                for attempt in message.attempts:
                    self._tell(e.Halt(attempt, Outcome.STOPPED))
            case protocol.Evict():
                for attempt in message.attempts:
                    self._tell(e.Retire(attempt, OUTRANKED))
                self._steward.enforce()
            case protocol.Configure():
                self._steward.obey(message)
                self._upgrader.follow(message.upgrade)

    def _tell(self, event: e.Event) -> None:
        """An event that arises while another is dealt with waits for its turn."""
        self._events.append(event)
        if len(self._events) > 1:
            return
        try:
            while self._events:
                for instruction in self._runner.handle(self._events[0], time.monotonic()):
                    self._carry_out(instruction)
                self._events.popleft()
        finally:
            self._events.clear()
        if self._runner.pace.pending or self._runner.next_start() is not None:
            self._await_starts()

    def _await_starts(self) -> None:
        if self._starter:
            self._starter.cancel()
        delay = START_SECONDS
        if not self._runner.pace.pending:
            delay = (self._runner.next_start() or 0) - time.monotonic()
        self._starter = self._loop.call_later(delay, self._count_starts)

    def _count_starts(self) -> None:
        for attempt in list(self._runner.pace.pending):
            execution = self._executions.get(attempt)
            if not (execution and execution.sandbox and execution.sandbox.container.is_starting()):
                self._tell(e.Began(attempt))
        self._tell(e.Tick())

    def _carry_out(self, order: e.Instruction) -> None:
        match order:
            case e.Stage(claim):
                self._executions[claim.attempt] = Execution(claim, self._site)
                self._executions[claim.attempt].stage()
            case e.Start(attempt):
                self._executions[attempt].start()
            case e.Collect(attempt):
                self._executions.pop(attempt).collect(order)
            case e.Interrupt(attempt, signal):
                self._executions[attempt].interrupt(signal)
            case e.Freeze(attempt):
                self._executions[attempt].suspend()
            case e.Thaw(attempt):
                self._executions[attempt].resume()
            case e.Kill(attempt):
                self._executions[attempt].kill()
            case e.SaveCheckpoint(attempt):
                self._spawn(self._executions[attempt].save_checkpoint())
            case e.Decline(attempt, ending):
                message = ending.message[:4000]
                self._outbox.deliver(
                    Ended(attempt=attempt, outcome=ending.outcome, message=message)
                )
            case e.Announce(attempt, phase):
                self._outbox.post(Progress(attempt=attempt, state=phase))

    def _tick(self) -> None:
        self._last_busy = time.monotonic()
        busy = bool(self._runner.attempts)
        self._ticker = self._loop.call_later(TICK_SECONDS, self._tick) if busy else None
        self._tell(e.Tick())
        self._watch.look(self._executions.values(), self._last_busy)

    def pause(self, cause: str, why: str | None) -> None:
        pauses = self._machine.pauses
        if pauses.get(cause) == why:
            return
        if why:
            log.warning("Taking no jobs. %s", why)
            pauses[cause] = why
        else:
            del pauses[cause]
            log.info("Still taking no jobs." if pauses else "Taking jobs again.")
        self.link.readvertise()

    def _on_trouble(self, what: str) -> None:
        self._last_trouble = time.monotonic()
        self._cache.trim(0)
        self.pause("trouble", what)

    def _check_disk(self) -> None:
        if self._machine.short_of_disk():
            self._cache.trim(0)
        reserve = self._machine.settings.reserved_disk_mb
        why = f"The disk of {self._workspace.path} has less than {reserve} MB free."
        self.pause("disk", why if self._machine.short_of_disk() else None)

    def _check_host(self) -> None:
        settings = self._machine.settings
        self._check_disk()
        self.pause("platform", self._platform.obstacle())
        paused = settings.local_pause and desk.paused_seconds(settings.job_uids) > 0
        self.pause("owner", "Its owner has paused it." if paused else None)
        self._steward.set_owner_paused(paused)
        attempts = self._runner.attempts.values()
        self._platform.stay_awake(any(each.state is not State.SUSPENDED for each in attempts))

    async def _do_chores(self) -> None:
        while True:
            await asyncio.sleep(CHORE_SECONDS)
            now, idle = time.monotonic(), not self._runner.attempts
            self._check_host()
            if now - self._last_trouble > TROUBLE_SECONDS:
                self.pause("trouble", None)
            if idle and not self._outbox.journal.attempts():
                self._outbox.journal.compact()
            if idle and now - self._last_busy > REST_SECONDS:
                self._platform.rest()
            for path in self._workspace.litter(spares=idle):
                await in_thread(self._workspace.remove, path)
